import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kg.construction.tagging import ConceptMatcher
from kg.errors import InputError
from kg.graph import CONCEPT, TAGGED, OntologySelection
from kg.mining.corpus import Lecture
from kg.mining.ranking import ranked_concepts
from pipelines.build import build

ML_TEXT = """Welcome to the course. In the next video there is a quiz. Take the quiz this week.
A loss function is a measure of how wrong the predictions of a model are. We minimise the loss
function, and compare loss functions on a data set. The dataset is small. Each of the data sets has
a label. The rule that follows the slope downhill is called gradient descent. With gradient descent,
the loss function falls. A support vector machine (SVM) draws a wide margin. The SVM has a kernel,
and we train the support vector machine on a set of data. The set of data needs regularisation.
The strength of regularization is a choice. See the next video, and the quiz in the next video."""
ML_TEXT = ML_TEXT.replace("\n", " ")
BIOLOGY_TEXT = (
    "The membrane is a thin layer that surrounds every living cell. A protein crosses the "
    "membrane. The ribosome builds a protein, and each ribosome lies near the membrane."
)


def mine_concepts(*texts, max_count=20, has_ontology=False):
    courses = [[Lecture("", text)] for text in texts]
    return {
        concept.name: concept
        for concept in ranked_concepts(courses, max_count, OntologySelection(has_ontology))
    }


def get_spellings(concepts, spelling):
    (concept,) = (candidate for candidate in concepts.values() if spelling in candidate.spellings)
    return set(concept.spellings)


def get_concept_names(graph):
    return graph.names[graph.get_node_slice(CONCEPT)]


def format_lectures_csv(course_id, text):
    return f'id,course,title,text\n{course_id}1,{course_id},One,"{text}"\n'


@pytest.mark.parametrize("has_ontology", [False, True])
def test_ranked_concepts_finds_terms_and_skips_boilerplate(has_ontology):
    concepts = mine_concepts(ML_TEXT, has_ontology=has_ontology)
    assert {"loss function", "gradient descent"} <= set(list(concepts)[:4])
    assert not {"quiz", "video", "next video", "course", "week"} & concepts.keys()


def test_ranked_concepts_skips_phrases_that_are_always_nested():
    assert not {"loss", "descent", "vector machine"} & mine_concepts(ML_TEXT, max_count=100).keys()


def test_ranked_concepts_merges_variants():
    concepts = mine_concepts(ML_TEXT)
    assert get_spellings(concepts, "dataset") == {"data set", "data sets", "dataset", "set of data"}
    assert get_spellings(concepts, "SVM") == {"support vector machine", "SVM"}
    assert get_spellings(concepts, "regularization") == {"regularization", "regularisation"}


@pytest.mark.parametrize("has_ontology", [False, True])
def test_ranked_concepts_ignores_acronym_that_is_usually_a_word(has_ontology):
    text = (
        "The mean average precision (MAP) is high. We report the mean average precision. "
        "Draw a map of the city. The map has roads, and the map has rivers."
    )
    assert mine_concepts(text, has_ontology=has_ontology)["mean average precision"].aliases == []


def test_ranked_concepts_extracts_definitions():
    concepts = mine_concepts(ML_TEXT)
    assert concepts["loss function"].definition == (
        "A loss function is a measure of how wrong the predictions of a model are."
    )
    assert concepts["gradient descent"].definition == (
        "The rule that follows the slope downhill is called gradient descent."
    )
    assert concepts["support vector machine"].definition == ""


def test_ranked_concepts_includes_antecedent_of_anaphoric_definition():
    text = "We begin here. Water moves through a membrane. This is called osmosis. Then we rest."
    assert mine_concepts(text)["osmosis"].definition == (
        "Water moves through a membrane. This is called osmosis."
    )


@pytest.mark.parametrize(
    "remark", ["Entropy is a very hard thing to think about.", "Entropy is a number of what sort?"]
)
def test_ranked_concepts_rejects_remarks_and_questions_as_definitions(remark):
    concepts = mine_concepts(
        f"{remark} We find the entropy of a gas, and then the entropy of a solid."
    )
    assert concepts["entropy"].definition == ""


def test_ranked_concepts_extracts_definition_from_unpunctuated_speech():
    filler = "okay so um you know we are going to look at this and then we will see " * 4
    concepts = mine_concepts(
        f"{filler}we keep the largest value in each window and that's called max pooling "
        f"{filler}so with max pooling we lose some of it {filler}"
    )
    definition = next(iter(concepts.values())).definition
    assert "the largest value in each window and that's called max pooling" in definition
    assert len(definition.split()) < 45


def test_ranked_concepts_ranks_marked_terms_higher():
    text = "We saw the axon and the dendrite. Then we cut the dendrite and the axon."
    for term in ("axon", "dendrite"):
        assert ranked_concepts([[Lecture("", text, [term])]])[0].name == term


@pytest.mark.parametrize(
    ("definition", "rest", "names", "boilerplate"),
    [
        (
            "加速度是指速度对时间的变化率。",
            "同学们好，欢迎观看视频。物体的加速度与质量有关。我们测量質量和加速度。下节课的视频有测验。",
            {"加速度", "质量"},
            "视频",
        ),
        (
            "Una base de datos es una colección organizada de registros relacionados.",
            " En el siguiente vídeo veremos las bases de datos. El vídeo muestra una consulta. "
            "Escribimos la consulta para la base de datos.",
            {"base de datos", "consulta"},
            "vídeo",
        ),
        (
            "L'algorithme est une suite finie d'instructions qui résout un problème.",
            " Dans la prochaine vidéo, nous verrons les algorithmes de la vidéo et un algorithme.",
            {"algorithme"},
            "vidéo",
        ),
        (
            "Eine Ableitung ist die Steigung einer Funktion an einem Punkt.",
            " Im nächsten Video sehen wir die Ableitungen. Das Video zeigt die Ableitung.",
            {"Ableitung"},
            "Video",
        ),
    ],
)
def test_ranked_concepts_supports_other_languages(definition, rest, names, boilerplate):
    concepts = mine_concepts(definition + rest)
    assert names <= concepts.keys()
    assert next(iter(concepts.values())).definition == definition
    assert boilerplate not in concepts


def test_ranked_concepts_supports_language_without_grammar():
    concepts = mine_concepts(
        "Fotosynteza jest procesem, w którym rośliny wytwarzają cukier. Fotosynteza zachodzi w "
        "liściach i jest ważna, ale nie jest szybka. To chlorofil sprawia, że fotosynteza trwa."
    )
    assert [name.lower() for name in concepts] == ["fotosynteza"]


def test_ranked_concepts_interleaves_courses_and_merges_shared_concepts():
    def generate_text(term, sentence_count):
        return " ".join(
            f"We study the {term} and the graph in room {n}." for n in range(sentence_count)
        )

    concepts = mine_concepts(
        generate_text("matroid", 5000), generate_text("lattice", 600).replace("graph", "graphs")
    )
    assert {"matroid", "lattice"} <= concepts.keys()
    assert get_spellings(concepts, "graph") == {"graph", "graphs"}


def test_ranked_concepts_on_chinese_is_silent_and_imports_no_heavy_library():
    script = (
        "import sys; from kg.mining.ranking import Lecture, ranked_concepts\n"
        "assert ranked_concepts([[Lecture('矩阵', '矩阵是一个由数字排成的矩形阵列。')]])\n"
        "assert not {'jieba', 'torch'} & sys.modules.keys()"
    )
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (process.returncode, process.stdout, process.stderr) == (0, "", "")


FRAGMENTS = [
    *ML_TEXT.split(),
    "(",
    ")",
    "\n",
    "C++",
    "矩阵",
    "是",
    "l'eau",
    "x_1",
    "İ",
    "-",
    "\x1f",
]


@given(
    st.lists(st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=4)).map(" ".join), max_size=3)
)
def test_ranked_concepts_returns_distinct_matchable_concepts_for_any_text(texts):
    concepts = ranked_concepts([[Lecture("", text) for text in texts]], 10)
    assert len({concept.name.casefold() for concept in concepts}) == len(concepts) <= 10
    for concept in concepts:
        assert ConceptMatcher([concept.spellings]).count_mentions(texts).sum()


def test_build_mines_by_default_and_reports_it(write_source, kg, tmp_path):
    directory = write_source(lectures_csv=format_lectures_csv("ml", ML_TEXT))
    graph = build(directory)
    index = get_concept_names(graph).index("loss function")
    assert graph.texts[index].startswith("A loss function is")
    assert graph.weights[(graph.edges[:, 1] == TAGGED) & (graph.edges[:, 2] == index)].tolist() == [
        4
    ]
    assert "mined 2 concepts" in kg("build", directory, "--mine", 2, "-o", tmp_path / "graph.h5")
    assert get_concept_names(build(directory, mine=0)) == []


def test_build_does_not_mine_when_concepts_are_listed(write_source):
    directory = write_source(
        lectures_csv=format_lectures_csv("ml", ML_TEXT), concepts_csv="name\nkernel\n"
    )
    assert get_concept_names(build(directory)) == ["kernel"]
    with pytest.raises(InputError, match="mine=5 is for lectures that come with no concepts"):
        build(directory, mine=5)


def test_build_resolves_labels_against_mined_concepts(write_source):
    labels = "prerequisite,concept\nloss function,gradient descent\n"
    graph = build(
        write_source(lectures_csv=format_lectures_csv("ml", ML_TEXT), prerequisites_csv=labels)
    )
    ((first, second, _),) = graph.curriculum.prerequisites
    assert (graph.names[first], graph.names[second]) == ("loss function", "gradient descent")


@pytest.mark.parametrize("tags", ["", "lecture,concept\nbio1,Loss Functions\n"])
def test_build_mines_only_sources_without_concepts(write_source, tmp_path, tags):
    biology_directory = tmp_path / "biology"
    biology_directory.mkdir()
    (biology_directory / "lectures.csv").write_text(format_lectures_csv("bio", BIOLOGY_TEXT))
    (biology_directory / "concepts.csv").write_text("name\nribosome\nLoss Functions\ndescent\n")
    if tags:
        (biology_directory / "tags.csv").write_text(tags)
    graph = build(
        [biology_directory, write_source(lectures_csv=format_lectures_csv("ml", ML_TEXT))]
    )
    names = get_concept_names(graph)
    assert {"ribosome", "Loss Functions", "gradient descent"} <= set(names)
    assert not {"membrane", "loss function"} & set(names)
    tagged = graph.edges[
        (graph.edges[:, 1] == TAGGED) & (graph.edges[:, 0] == graph.ids.index("ml1"))
    ]
    assert {"Loss Functions", "gradient descent"} <= {names[index] for index in tagged[:, 2]}


def test_build_mines_real_captions(real_data):
    graph = build(real_data / "exports" / "subtitles" / "huggingface-course.tar.gz")
    assert {"tokenizer", "attention mask", "masked language modeling"} <= set(
        get_concept_names(graph)
    )
