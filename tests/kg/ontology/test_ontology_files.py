import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kg.errors import InputError
from kg.graph import OntologySelection
from kg.ontology.closure import compute_ancestor_distances, find_shortest_chain
from kg.ontology.compiler import compile_ontology
from kg.ontology.loading import SUBJECT_DIRECTORY, load_ontology, read_ontology_files
from kg.ontology.parser import parse_subject
from kg.ontology.spellings import build_spelling_index, compute_phrase_key

BEES = """# Beekeeping
## The colony
honey bee; Apis mellifera | 2 | A social insect. |
queen bee; queen | 2 | The fertile female. | Apis mellifera
swarm | 3 | A colony that leaves with its reine. | Queen Bee; honey bee
"""


def compile_texts(custom=None, **builtin):
    parts = (
        [parse_subject(key, text, f"{key}.txt") for key, text in texts.items()]
        for texts in (builtin, custom or {})
    )
    return compile_ontology(*parts)


def list_edges(ontology):
    return {(ontology.ids[first], ontology.ids[second]) for first, second in ontology.edges}


def test_builtin_ontology_is_valid_and_within_its_limits():
    ontology = load_ontology(OntologySelection())  # raises for a cycle, dangling name or duplicate
    assert len(ontology) >= 25_000
    assert len(ontology.subject_keys) >= 70
    assert all(ontology.definitions)
    assert sum(path.stat().st_size for path in SUBJECT_DIRECTORY.iterdir()) < 10_000_000
    meanings = {
        (n.lower(), d.lower()) for n, d in zip(ontology.names, ontology.definitions, strict=True)
    }
    assert len(meanings) == len(ontology)


def test_compile_ontology_resolves_names_aliases_and_references():
    ontology = compile_texts(
        bees=BEES, farm="hive bee = bees:honey bee\npollination | 1 | Moving pollen. | hive bee"
    )
    assert list_edges(ontology) == {
        ("bees:honey bee", "bees:queen bee"),
        ("bees:queen bee", "bees:swarm"),
        ("bees:honey bee", "bees:swarm"),
        ("bees:honey bee", "farm:pollination"),
    }
    assert ontology.get_aliases(0) == ["Apis mellifera", "hive bee"]
    assert ontology.subject_members.toarray().tolist() == [[1, 1], [1, 0], [1, 0], [0, 1]]
    assert ontology.levels.tolist() == [2, 2, 3, 1]


def test_compile_ontology_amends_a_subject_with_the_same_key():
    custom = {"bees": "swarm | 4 | New. | drone\ndrone | 2 | A male. | honey bee"}
    ontology = compile_texts(custom, bees=BEES)
    assert ontology.names == ["honey bee", "queen bee", "swarm", "drone"]
    assert [ontology.names[parent] for parent in ontology.get_parents(2)] == ["drone"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("comb | 2 | Wax cells. | honey bea", r"line 6: .* no concept 'honey bea'.*'honey bee'"),
        ("comb | 2 | Wax cells. | wax:cell", "line 6: there is no subject 'wax'"),
        ("Swarm | 2 | Again. |", "line 6: 'Swarm' is a duplicate of bees.txt, line 5"),
        ("comb | 7 | Wax cells. |", "line 6: the level must be 1 to 6, got '7'"),
        ("comb, 2, Wax cells.", "line 6: expected 'name; alias"),
        ("a | 1 | A. | b\nb | 1 | B. | a", "form the cycle '[ab]' -> '[ab]' -> '[ab]'"),
        ("comb = bees:comb", "refers to itself"),
        (" | 1 | Nameless. |", "a name must have"),
    ],
)
def test_compile_ontology_rejects_an_invalid_line(line, message):
    with pytest.raises(InputError, match=message):
        compile_texts(bees=BEES + line)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_read_ontology_files_reads_a_file_as_windows_saves_it(tmp_path, encoding):
    text = BEES.replace("reine", "reine âgée, déjà fécondée").replace("\n", " \r\n\r\n")
    (tmp_path / "Bees.TXT").write_bytes(text.encode(encoding))
    ontology = load_ontology(read_ontology_files([tmp_path / "Bees.TXT"], has_builtin=False))
    assert ontology.ids == ["bees:honey bee", "bees:queen bee", "bees:swarm"]
    assert ontology.definitions[2].endswith("déjà fécondée.")


def test_load_ontology_restores_the_compiled_form_from_the_cache():
    selection = OntologySelection(False, (("cached.txt", BEES),))
    compiled, restored = (load_ontology.__wrapped__(selection) for _ in range(2))
    assert not restored.edges.flags.writeable  # cached arrays are read-only
    assert (restored.ids, restored.definitions) == (compiled.ids, compiled.definitions)
    assert np.array_equal(restored.spellings.keys, compiled.spellings.keys)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("two data sets", ["data sets"]),
        ("an ion is no anion", ["anion"]),
        ("centres of mass , of mass", ["centres of mass", "mass"]),
        ("data . set", []),
        ("newton's method", ["newton's method"]),
        ("on and on", []),
    ],
)
def test_find_spans_matches_the_longest_spelling(text, expected):
    names = ["dataset", "anion", "center of mass", "mass", "Newton method", "O(n)"]
    words = text.split()
    starts, stops, _ = build_spelling_index([name] for name in names).find_spans(
        words, np.arange(len(words))
    )
    assert [" ".join(words[a:b]) for a, b in zip(starts, stops, strict=True)] == expected


@given(st.lists(st.text("abcé", min_size=1, max_size=5), min_size=1, max_size=6))
def test_compute_phrase_key_ignores_word_boundaries_and_accents(words):
    assert compute_phrase_key(words) == compute_phrase_key(["".join(words).replace("é", "e")])


@given(st.sets(st.tuples(st.integers(0, 8), st.integers(0, 8)).filter(lambda e: e[0] < e[1])))
def test_compute_ancestor_distances_equals_networkx(edges):
    lines = (f"c{n} | 1 | d | " + ";".join(f"c{a}" for a, b in edges if b == n) for n in range(9))
    ontology, graph = compile_texts(test="\n".join(lines)), nx.DiGraph(edges)
    distances = compute_ancestor_distances(ontology, np.arange(9)).toarray()
    expected = np.zeros((9, 9))
    for source, lengths in nx.all_pairs_shortest_path_length(graph):
        expected[list(lengths), source] = list(lengths.values())
    assert np.array_equal(distances, expected)
    assert max(len(find_shortest_chain(ontology, 0, 8)) - 1, 0) == expected[8, 0]
