import pytest

from kg.construction.tagging import ConceptMatcher


@pytest.mark.parametrize(
    ("names", "text", "expected"),
    [
        (["ring", "set"], "A string resets the RING.", [1, 0]),
        (["tree", "binary tree", "binary search tree"], "Binary search trees are trees", [1, 0, 1]),
        (["tree", "tree top"], "a tree topples", [1, 0]),
        (
            ["matrix", "vertex", "radius", "property", "basis"],
            "matrices vertices radii properties bases",
            [1] * 5,
        ),
        (["center of mass", "quadrants"], "Centers of mass in a quadrant", [1, 1]),
        (["mean", "means", "news", "lens"], "new means, len", [0, 1, 0, 0]),
        (["linear function"], "It is linear. Function calls are not", [0]),
        (["x-axis", "Newton's law"], "the x axis and Newton’s\nlaw", [1, 1]),
        (["C", "C++", "C#", "Node.js"], "C++ and C#, not c; node.js", [0, 1, 1, 1]),
        (["IT", "DNA", "R"], "it is IT; dna; r", [1, 1, 0]),
        (["Work (physics)"], "work work", [2]),
        (["导数", "偏导数", "函数"], "函数的偏导数是一种导数。", [1, 1, 1]),
        (["SQL", "数据库"], "用ＳＱＬ查询数据库，不用MySQL", [1, 1]),
        (["Größe", "производная"], "GRÖSSE: Производная", [1, 1]),
        (["?", "x"], "What? İİİ x", [0, 1]),
        ([], "nothing to find", []),
    ],
)
def test_concept_matcher_counts_whole_word_mentions(names, text, expected):
    assert (
        ConceptMatcher([[name] for name in names]).count_mentions([text]).toarray()[0].tolist()
        == expected
    )


@pytest.mark.parametrize(
    ("names", "text", "expected"),
    [
        (["الدالة"], "والدالة بالدالة للدالة فالدالة كالدالة وللدالة دالة ودالة", [8]),
        (["دالة"], "الدَّالَّةُ والـدالة عدالة", [2]),
        (["عدد", "اللغة"], "عدداً وعدد للغة", [2, 1]),
        (["دالة خطية", "دالة"], "وللدالة الخطية بدالة خطية", [2, 0]),
        (["قاعدة البيانات"], "بقاعدة بيانات وقاعدة البيانات", [2]),
        (["حر", "عد", "روتين", "سور", "الكم"], "بحر بعد وعد بروتين كسور كم والعد", [0, 1, 0, 0, 0]),
        (["صول", "فصول"], "فصول", [0, 1]),
        (["شار", "انرژی"], "فشار", [0, 0]),
        (["פונקציה"], "הפונקציה ובפונקציה כשהפונקציה מהפונקציה לְפוּנְקְצִיָּה", [5]),
        (["ספר", "ערך", "חץ", "מים"], "מספר מערך לחץ שמים מהספר והחץ", [1, 0, 1, 0]),
        (["מסד נתונים", "משוואה ריבועית"], "במסד הנתונים ולמשוואה הריבועית", [1, 1]),
        (["ספק", "הפרש"], "הספק בהפרש", [0, 1]),
        (["함수", "SQL"], "함수는 함수의 함수에서 SQL을", [3, 1]),
    ],
)
def test_concept_matcher_handles_clitics(names, text, expected):
    counts = ConceptMatcher([[name] for name in names]).count_mentions([text])
    assert counts.toarray()[0].tolist() == expected


def test_concept_matcher_counts_aliases():
    matcher = ConceptMatcher([["principal component analysis", "PCA"], ["variance"]])
    texts = ["PCA, or principal component analysis", "", "variance"]
    assert matcher.count_mentions(texts).toarray().tolist() == [[2, 0], [0, 0], [0, 1]]


def test_concept_matcher_finds_a_100_kb_name():
    name = "a b " * 25_000
    counts = ConceptMatcher([[name], ["limit"]]).count_mentions([f"limit {name}"])
    assert counts.toarray().tolist() == [[1, 1]]
