"""The text of Markdown, reStructuredText, HTML and notebooks."""

import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kg.readers.documents.prose import UnreadableError
from kg.readers.documents.visibility import is_withheld_label
from pipelines.build import build
from tests.kg.readers.document_text import (
    PROPERTY_SETTINGS,
    assert_only_sentences,
    fill_templates,
    read_content,
)

# Each block gives its VISIBLE sentences and nothing else.
MARKDOWN_BLOCKS = [
    "::::: challenge\nVISIBLE\n\n::::::: solution\nSECRET\n:::\nVISIBLE\n:::::",
    "::: {.callout-tip collapse='true'}\n## Solution\nSECRET\n:::",
    '::: {.callout-note title="Show the answer"}\nSECRET\n:::',
    '::: {.callout-note collapse="true"}\n## VISIBLE\nVISIBLE\n:::',
    "::: {#sol-line}\nSECRET\n:::",
    "::: instructor\n```\n:::\n```\nSECRET\n:::",
    "::: notes\nSECRET\n:::",
    "::: {.content-hidden}\nSECRET\n:::",
    '::: {.content-hidden when-format="pdf"}\nVISIBLE\n:::',
    '::: {.content-visible when-profile="instructor"}\nSECRET\n:::',
    '::: {.content-hidden unless-meta="solutions"}\nSECRET\n:::',
    "::: {.example}\nVISIBLE\n\n::: {.solution}\nVISIBLE\n:::\n:::",
    "> VISIBLE\n>\n> > ## Sorting\n> > SECRET\n> {: .solution}\n{: .challenge}",
    "~~~\nSECRET\n~~~\n{: .python .solution}\n\nVISIBLE\n{: .note}",
    "{: .solution }\n> SECRET",
    "> [!NOTE]\n> VISIBLE\n\n> [!success]- Answer\n> SECRET",
    "(label)=\n## VISIBLE {#id .unnumbered}\n\n% SECRET\n\n+++",
    "```{toctree}\n:maxdepth: 2\nSECRET\n```\n\n:::{toctree}\nSECRET\n:::",
    "````{exercise} VISIBLE\n:label: a\n\nVISIBLE\n```{solution} a\nSECRET\n```\n````",
    "```{solution-start} a\n```\nSECRET\n```{solution-end}\n```\nVISIBLE",
    "::: {solution-start} a\n:class: dropdown\n:::\nSECRET\n::: {solution-end}\n:::\nVISIBLE",
    "```{admonition} Solution to exercise 2\n:class: dropdown\nSECRET\n```",
    ":::{dropdown} VISIBLE\n:open:\nVISIBLE\n:::",
    "```{figure} a.png\n---\nname: a\n---\nVISIBLE\n```",
    "```{code-cell} python\n:tags: [remove-cell]\nSECRET\n```",
    "```{eval-rst}\n.. note:: VISIBLE\n\n.. solution::\n\n   SECRET\n```",
    "{ref}`VISIBLE <target>`{cite:p}`SECRET`",
    '??? solution\n\n    SECRET\n\n\n    SECRET\n\n!!! note "VISIBLE"\n    VISIBLE',
    '???+ success "Lösung"\n    SECRET\nVISIBLE',
    '=== "VISIBLE"\n\n    VISIBLE\n\n    ??? tip "Answer"\n        SECRET',
    "/// details | Solution\nSECRET\n///",
    ":::tip[VISIBLE]\nVISIBLE\n:::\n\n:::note Answer\nSECRET\n:::",
    "import Tabs from '@theme/Tabs';\n\n{/* SECRET\n\nSECRET */}\n\nVISIBLE",
    '<Question\n  choices={[\n\n {text: "SECRET }", correct: true}]}\n/>',
    "<Solution>\n\nSECRET\n\n</Solution>",
    "<span style={{display: 'none'}}>SECRET</span>VISIBLE",
    "{% comment %}\nSECRET\n\nSECRET\n{% endcomment %}\n{% include links.md %}",
    "{% if site.instructor %}SECRET{% else %}VISIBLE{% endif %}",
    "[VISIBLE]({{ page.root }}/a.html){:target='_blank'} ![](a.png){width=50%}",
    '{{< details "Solution" >}}\nSECRET\n{{< /details >}}\n{{< youtube id >}}',
    "{{% notice tip %}}\nVISIBLE\n{{% /notice %}}",
    "{{#include a.md}}\n\n```rust\n{{#include a.rs:1}}\n```",
    "```{r setup, include=FALSE}\nSECRET\n```\n\n```{r a-solution}\nSECRET\n```",
    "```{r}\n#| echo: false\n#| fig-cap: |\n#|   VISIBLE\nSECRET\n```",
    "```{python}\n#| label: a\nVISIBLE\n### BEGIN SOLUTION\nSECRET\n### END SOLUTION\n```",
    "VISIBLE[^1] [SECRET]{.answer}\n\n[^1]: VISIBLE",
    "<details>\n<summary><b>Click to reveal the solution</b></summary>\n\nSECRET\n\n</details>",
    "<details><summary>VISIBLE</summary>\n\nVISIBLE\n\n</details>",
    "## Solution to exercise 1\nSECRET\n### More\nSECRET\n## VISIBLE",
    "<!-- SECRET -->",
    "* SECRET\n{:toc}",
    "<br>\n::: solution\n<p>SECRET</p>\n:::\nVISIBLE",
    "{% highlight python %}\nVISIBLE\n\n{% endhighlight %}",
    "<!-- BEGIN SOLUTION -->\nSECRET\n<!-- END SOLUTION -->",
    '+++ {"tags": ["solution"]}\nSECRET\n\n+++',
    "::: challenge\nVISIBLE\n\n**Solution:**\n\nSECRET\n:::",
    "::::{tabs}\n  :::{tab} VISIBLE\n    *VISIBLE*\n\n    ```{solution}\n    SECRET\n    ```\n"
    "  :::\n::::",
    "VISIBLE\n???\nSECRET\n\n---",
    "VISIBLE\n:label:`SECRET`",
]
RESTRUCTUREDTEXT_BLOCKS = [
    "VISIBLE",
    ".. SECRET\n   SECRET",
    ".. _label:\n\n.. toctree::\n   :maxdepth: 2\n\n   SECRET",
    ".. contents:: SECRET\n\n.. include:: SECRET.rst\n\n.. index:: SECRET",
    ".. exercise:: VISIBLE\n\n   VISIBLE\n\n   .. solution::\n\n      SECRET",
    ".. only:: instructor\n\n   SECRET\n\n.. only:: not instructor\n\n   VISIBLE",
    ".. only:: html\n\n   VISIBLE\n\n.. ifconfig:: show_solutions\n\n   SECRET",
    ".. admonition:: Answer\n   :class: toggle\n\n   SECRET",
    ".. container:: solution\n\n   SECRET\n\n.. note:: VISIBLE",
    ".. rst-class:: solution\n\nSECRET\n\nVISIBLE",
    ".. class:: instructor-only\n\nSECRET",
    ".. code-block:: python\n   :linenos:\n\n   VISIBLE",
    ".. seealso:: :ref:`VISIBLE <target>`",
    ".. dropdown:: Solution\n\n   SECRET",
    ".. raw:: html\n\n   <details><summary>Answer</summary>\n\nSECRET\n\n"
    ".. raw:: html\n\n   </details>",
    ".. figure:: a.png\n\n   VISIBLE",
    ".. list-table::\n\n   * - VISIBLE\n     - VISIBLE",
    ".. todo:: SECRET",
    ".. mchoice:: a\n   :feedback_a: SECRET\n      SECRET\n\n   VISIBLE",
]
HTML_BLOCKS = [
    "<p>VISIBLE</p>",
    '<div id="solution-2"><p>SECRET</p></div>',
    '<section id="solutions"><h2>VISIBLE</h2></section>',
    '<p class="d-none">SECRET</p><p class="d-none d-md-block">VISIBLE</p>',
    "<style>.key p {display: none} .key .on {display: block}</style>"
    '<div class="key"><p><b>SECRET</b></p><p class="on">VISIBLE</p></div>',
    '<style>@media print {.a {display: none}}</style><p class="a">VISIBLE</p>',
    '<style>.slide {display: none}</style><div class="slide">VISIBLE</div>',
    '<div style="visibility:hidden">SECRET<p style="visibility:visible">VISIBLE</p>SECRET</div>',
    '<div class="admonition"><p class="admonition-title">Solution</p>SECRET</div>',
    '<a data-toggle="collapse" href="#c">Ver solución</a><div id="c">SECRET</div>',
    '<aside class="notes">SECRET</aside><div hidden="until-found">VISIBLE</div>',
    "<script>if (a<b) {SECRET}</script>",
]
NOTEBOOK_CELLS = [
    [("markdown", "VISIBLE", {})],
    [("markdown", "```\nVISIBLE", {"tags": ["hide-input"]})],
    [("markdown", "SECRET", {"tags": ["instructor"]})],
    [("markdown", "SECRET", {"nbgrader": {"solution": True}})],
    [("markdown", "VISIBLE\n=== BEGIN MARK SCHEME ===\nSECRET\n=== END MARK SCHEME ===", {})],
    [("markdown", "<!-- BEGIN SOLUTION -->\nSECRET\n<!-- END SOLUTION -->\nVISIBLE", {})],
    [("raw", "# BEGIN SOLUTION", {}), ("markdown", "SECRET", {}), ("raw", "# END SOLUTION", {})],
    [("markdown", "**SOLUTION:** SECRET", {})],
    [("code", "SECRET", {})],
]
BLOCKS = {
    "a.md": MARKDOWN_BLOCKS,
    "a.mdx": MARKDOWN_BLOCKS,
    "a.rst": RESTRUCTUREDTEXT_BLOCKS,
    "a.html": HTML_BLOCKS,
}


@pytest.mark.parametrize(
    ("name", "template"), [(name, block) for name in BLOCKS for block in BLOCKS[name]]
)
def test_read_document_gives_no_marker(name, template):
    blocks, sentences = fill_templates(["VISIBLE", template, "VISIBLE"])
    assert read_content(name, "\n\n".join(blocks)).text.split() == " ".join(sentences).split()


@pytest.mark.parametrize("name", BLOCKS)
@PROPERTY_SETTINGS
@given(data=st.data())
def test_read_document_gives_exactly_the_visible_sentences(name, data):
    templates = data.draw(st.lists(st.sampled_from(BLOCKS[name]), max_size=6, unique=True))
    blocks, sentences = fill_templates(templates)
    assert_only_sentences(read_content(name, "\n\n".join(blocks)).text, sentences)


@PROPERTY_SETTINGS
@given(st.lists(st.sampled_from(NOTEBOOK_CELLS), max_size=6))
def test_read_notebook_gives_exactly_the_visible_sentences(groups):
    cells = [
        {"cell_type": cell_type, "source": source, "metadata": metadata}
        for group in groups
        for cell_type, source, metadata in group
    ]
    (content,), sentences = fill_templates([json.dumps({"cells": cells})])
    assert_only_sentences(read_content("a.ipynb", content).text, sentences)


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.md", "Use the <script> tag.\n\nEnd it with `</script>`.", None),
        ("a.md", "<style> holds rules.\n\nA List<String> grows.", None),
        ("a.md", "It costs $5 or $10.\n\n% is the remainder of {{1, 2}}.", None),
        ("a.md", "If $a<b$ and $x_1*y_1*z>0$.", "If a<b and x_1*y_1*z>0."),
        ("a.md", "{% raw %}Write {{ a.b }}.{% endraw %}", "Write {{ a.b }}."),
        ("a.md", "# Solutions\nSalt.\n## Solution\nWater.", "Solutions\nSalt.\nSolution\nWater."),
        ("a.md", "## Exercise\nAdd.\n## Solution\nSECRET\n## Sets", "Exercise\nAdd.\nSets"),
        ("a.md", "".join("  " * depth + "- a\n" for depth in range(15)), "\n".join("a" * 15)),
        ("a.html", r"<p>If \(a<b\) Then $c<d \le E>f$ or x<y and z</p>", None),
        ("a.md", "Match [^a-z] in (a){b=1}.\n\nexport default risk is high", None),
        ("a.md", "**Example 1.** Add.\n\n**Solution:** Two.", "Example 1. Add.\nSolution: Two."),
        ("a.html", "<p>Use the <script> tag.</p>", None),
        ("a.html", "<html><body>One</body></html><p>Two</p>", "One\nTwo"),
        ("a.html", "2<sup>n+1</sup> H<sub>2</sub>O 1<sup>st</sup>", "2^(n+1) H_2O 1st"),
        ("a.html", "---\na: b\n---\n{% comment %}SECRET{% endcomment %}One {{ a.b }}", "One"),
        ("a.rst", "10\\ :sup:`3` |a|\n\n.. |a| replace:: metres", "10^3 metres"),
    ],
)
def test_read_document_keeps_text_that_resembles_markup(name, content, expected):
    verbatim = content.replace("\n\n", "\n").replace("`", "").replace("<p>", "").replace("</p>", "")
    assert read_content(name, content).text == (expected or verbatim)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.md", "---\n# comment\ndraft: true # for now\n---\nText"),
        ("a.md", "---\ntitle: a: b\npublished: False\n---\nText"),
        ("a.md", "+++\ndraft = true\n+++\nText"),
        ("a.html", "---\npublished: false\n---\nText"),
        ("a.rst", ":status: draft\n\nText"),
        ("a.ipynb", '{"cells": [{"cell_type": "raw", "source": "---\\ndraft: true\\n---"}]}'),
    ],
)
def test_read_document_rejects_hidden_pages(name, content):
    with pytest.raises(UnreadableError, match="hidden from learners"):
        read_content(name, content)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.md", "---\ntitle: >\n  Private\n  keys\ndraft: false\nhide: [toc]\n---\nText"),
        ("a.rst", ":orphan:\n\n.. _a:\n\n============\nPrivate keys\n============\n\nText"),
        ("a.html", "<div hidden><h1>SECRET</h1></div><h1>Private keys</h1>"),
    ],
)
def test_read_document_finds_the_title(name, content):
    assert read_content(name, content).title == "Private keys"


def test_is_withheld_label_tells_labels_from_topics():
    labels = ["💡 Answer 2b", "Voir la réponse", "Lösung anzeigen", "点击查看答案", "Speaker notes"]
    labels += ["Click to see a solution in Java", "Solution - Sorting"]
    topics = ["Solutions of equations", "Answer set programming", "Hint", "Worked example", "Key"]
    assert [text for text in labels + topics if is_withheld_label(text)] == labels


@pytest.mark.parametrize("unit", ["{% a ", "{{< a ", "{/* ", "<A b={", "{: ", "a<b ", "{a}`"])
def test_read_document_is_fast_on_unclosed_markers(unit):
    start = time.process_time()
    assert read_content("a.mdx", unit * 5000 + "\n\nEnd.").text.endswith("End.")
    assert time.process_time() - start < 2


@pytest.mark.parametrize(
    ("name", "source", "expected"),
    [
        ("a.md", "Ask.\n\n::: solution\nOne.\n\n</div>\n\nTwo.\n:::\n\nEnd.", "Ask.\nEnd."),
        ("a.md", "Ask.\n\n::: solution\nOne. </div> Two.\n:::\n\nEnd.", "Ask.\nEnd."),
        ("a.md", "Ask. <div hidden>One.\n\n</div>\n\nEnd.", "Ask.\nEnd."),
        ("a.md", "# Stacks[[stacks]]\n\nEnd.", "Stacks\nEnd."),
        ("a.html", '<p id="depth">Near.</p><p id="depth">Far.</p>', "Near.\nFar."),
    ],
)
def test_build_reads_irregular_markup(tmp_path, name, source, expected):
    (tmp_path / name).write_text(source)
    graph = build(tmp_path / name, mine=0)
    assert graph.texts[0] == expected
