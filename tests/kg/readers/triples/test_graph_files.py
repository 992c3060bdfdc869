"""Edge lists, headers, OpenKE and Neo4j files, and the documents that resemble them."""

import gzip

import networkx as nx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kg.errors import InputError
from kg.exports.graphs import to_networkx, write_triples
from kg.graph_file import load_graph, save_graph
from kg.readers.table_detection import detect_table_kind
from pipelines.build import build

TRIPLES = [
    ("fox", "hunts", "hare"),
    ("hare", "eats", "clover"),
    ("owl", "hunts", "vole"),
    ("vole", "eats", "clover"),
    ("fox", "hunts", "vole"),
    ("hare", "eats", "grass"),
]
NODE_IDS = {"clover": "0", "fox": "1", "grass": "2", "hare": "3", "owl": "4", "vole": "5"}
RELATION_IDS = {"hunts": "0", "eats": "1"}
WEIGHTS = [0.5, 1.5, 2.25, 4.0, 8.0, 0.125]
COUNTS = [3, 1, 3, 1, 1, 3]


def format_rows(template):
    """Format one line per triple. Upper-case fields are integer ids; n is an integer weight."""
    return "".join(
        template.format(
            h=h, r=r, t=t, w=weight, n=count, H=NODE_IDS[h], R=RELATION_IDS[r], T=NODE_IDS[t]
        )
        + "\n"
        for (h, r, t), weight, count in zip(TRIPLES, WEIGHTS, COUNTS, strict=True)
    )


def list_edges(graph):
    weights = [[weight] for weight in graph.weights.tolist()] or [[]] * len(graph.edges)
    return sorted(
        (graph.ids[head], graph.relations[relation], graph.ids[tail], *weight)
        for (head, relation, tail), weight in zip(graph.edges, weights, strict=True)
    )


def list_expected(template):
    rows = map(str.split, format_rows(template).splitlines())
    return sorted((*row[:3], *map(float, row[3:])) for row in rows)


def write_files(directory, files):
    for name, text in files.items():
        content = text.encode()
        (directory / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    return directory


def build_file(directory, name, text):
    return build(write_files(directory, {name: text}) / name)


PLAIN, LABELLED = "{h} edge {t}", "{h} {r} {t}"
SNAP = '# Directed graph: "example", small\n# Nodes: 6 Edges: 6\n# FromNodeId\tToNodeId\n'


@pytest.mark.parametrize(
    ("name", "preamble", "row", "expected"),
    [
        ("g.tsv", "", "{h}\t{t}", PLAIN),
        ("g.txt", "", "{h}  {t} ", PLAIN),
        ("g.txt", "Food web\n\n", "{h}\t{t}", PLAIN),
        ("web.txt.gz", SNAP, "{H}\t{T}", "{H} edge {T}"),
        ("web.txt", SNAP, "{H}\t{T}\n# next", "{H} edge {T}"),
        ("g.txt", "", "{H} {T} 108204096{n}", "{H} edge {T}"),
        ("g.txt", "6 6\n", "{H} {T}", "{H} edge {T}"),
        ("g.txt", "", "{H} {T} 1", "{H} edge {T} 1"),
        ("g.tsv", "", "{h}\t{r}\t{t}\t.", LABELLED),
        ("g.csv", "col1,col2,col3\n", "{h},{r},{t}", LABELLED),
        ("train.csv", "drug,effect,disease\n", "{h},{r},{t}", LABELLED),
        ("g.csv", "from,to,weight,status\n", "{h},{t},{w},checked", PLAIN + " {w}"),
        ("g.dat", "", "{H} {T}", "{H} edge {T}"),
        ("out.web", "% sym unweighted\n% 6 6 6\n", "{H}\t{T}", "{H} edge {T}"),
        ("out.web", "% asym positive\n", "{H} {T}\t{n} 1300", "{H} edge {T} {n}"),
        ("g.edgelist", "", "{h} {t} {{}}", PLAIN),
        ("g.txt", "", "{h} {t} {{'relation': '{r}', 'weight': {w}}}", LABELLED + " {w}"),
        ("g.edges", "", "{H} {T} {n}", "{H} edge {T} {n}"),
        ("g.txt", "# source target weight\n", "{H} {T} {n}", "{H} edge {T} {n}"),
        ("g.txt", "", "{H} {T} {w}", "{H} edge {T} {w}"),
        ("g.csv", "", "{h},{t},{n}", PLAIN + " {n}"),
        ("g.tsv", "", "{h}\t{r}\t{t}\t{w}", LABELLED + " {w}"),
        ("g.tsv", "", "{H}\t{R}\t{T}\t{w}", "{H} {R} {T} {w}"),
        ("g.tsv", "", "{H}\t{R}\t{T}", "{H} {R} {T}"),
        ("g.txt", "", "{H} {r} {T}", "{H} {r} {T}"),
        ("g.tsv", "", "{h}\t{r}\t{n}", "{h} {r} {n}"),
        ("g.tsv", "", "{h}\t{t}\t{r}", LABELLED),
        ("g.tsv", "", "#{h}\t{r}\t#{t}", "#{h} {r} #{t}"),
        ("train2id.txt", "6\n", "{H} {T} {R}", "{H} {R} {T}"),
        ("renamed.txt", "6\n", "{H} {T} {R}", "{H} {R} {T}"),
        (
            "g.mtx",
            "%%MatrixMarket matrix coordinate real general\n%\n6 6 6\n",
            "{H} {T} {w}",
            "{H} edge {T} {w}",
        ),
        ("g.csv", "Source,Target,Weight\n", "{h},{t},{w}", PLAIN + " {w}"),
        (
            "g.csv",
            "Source,Target,Type,Id,Label,Weight\n",
            "{h},{t},Directed,{H},,{n}",
            PLAIN + " {n}",
        ),
        ("g.csv", "Source,Target,Type,Label\n", "{h},{t},Undirected,{r}", LABELLED),
        ("g.csv", "Quelle;Ziel;Gewicht\n", "{h};{t};{n},5", PLAIN + " {n}.5"),
        ("g.csv", "头实体,尾实体,关系\n", "{h},{t},{r}", LABELLED),
        ("g.csv", "objet,prédicat,sujet\n", "{t},{r},{h}", LABELLED),
        ("g.tsv", "source\tmetaedge\ttarget\n", "{h}\t{r}\t{t}", LABELLED),
        ("g.tsv", "source\thow\ttarget\n", "{h}\t{r}\t{t}", LABELLED),
        ("g.tsv", "source\ttarget\thow\n", "{h}\t{t}\t{r}", LABELLED),
        ("g.csv", "predator,interaction,prey\n", "{h},{r},{t}", LABELLED),
        ("g.csv", "predator,prey\n", "{H},{T}", "{H} edge {T}"),
        ("g.csv", "predator,prey\n", "Q{H},Q{T}", "Q{H} edge Q{T}"),
        ("g.csv", "Species B,Species A\n", "{t},{h}", PLAIN),
        ("g.csv", "node1,node2\n", "{h},{t}", PLAIN),
        ("g.csv", "u,v\n", "{H},{T}", "{H} edge {T}"),
        ("g.txt", "protein1 protein2 combined_score\n", "{h} {t} {n}", PLAIN + " {n}"),
        ("g.csv", ",0,1,2\n", "{H}{T},{h},{r},{t}", LABELLED),
        ("g.csv", ":START_ID,:END_ID,:TYPE\n", "{h},{t},{r}", LABELLED),
        ("EATS.csv", ":END_ID,weight:float,a:START_ID\n", "{t},{w},{h}", "{h} EATS {t} {w}"),
        ("g.jsonl", "", '{{"source":"{h}","target":"{t}","weight":{w}}}', PLAIN + " {w}"),
    ],
)
def test_build_reads_edge_file(tmp_path, name, preamble, row, expected):
    graph = build_file(tmp_path, name, preamble + format_rows(row))
    assert list_edges(graph) == list_expected(expected)


@pytest.mark.parametrize(
    "text",
    [
        "s t\nt a\na b\n",
        "u,v\nx,y\n",
        "node1,node2\nnode3,node4\n",
        "source,target,5\nsource,a,2\na,target,2\n",
        "source,feeds,target\npump,feeds,valve\n",
        "fox,type,animal\nfox,hunts,hare\nowl,hunts,hare\n",
        "root,n1\nn1,n2\nn2,n3\nn3,n4\nn4,n5\n",
        "ann,bob\ncy,di\ned,flo\ned,gus\ngus,flo\n",
        "sun,shines_on,earth\n" + format_rows("{h},{r},{t}"),
        "0,1\n1,2\n",
        "0,1,2\n2,1,3\n",
    ],
)
def test_build_keeps_a_first_edge_that_resembles_a_header(tmp_path, text):
    assert len(build_file(tmp_path, "g.csv", text).edges) == text.count("\n")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("g.csv", "hunter,quarry\n" + format_rows("{h},{t}"), "'quarry' is a header or an edge"),
        ("g.txt", format_rows("{H} {T} {n}"), "what column 3 holds"),
        ("g.csv", "source,target,foo\n" + format_rows("{h},{t},{n}"), "column 'foo'"),
        ("g.csv", "source,target,a,b\n" + format_rows("{h},{t},{r},x{r}"), "column 'a'"),
        ("g.csv", format_rows("{h},{r},{t},{R}"), "column 4"),
        ("g.csv", format_rows("{h},{r},{t},201{n}"), "column 4"),
        ("g.csv", "source,target,weight\na,b,1\nb,c,inf\n", "row 3: the weight 'inf'"),
        ("g.csv", "source;target;weight\na;b;1,234\n", "decimals or thousands"),
        ("g.csv", "target,weight\n" + format_rows("{t},{w}"), "no 'head' column"),
        ("g.csv", "source,target\n", "the table is empty"),
        ("g.tsv", SNAP + format_rows("{H}\t{T}") + "7\n", "row 10: the 'tail' cell is empty"),
        ("train2id.txt", "7\n" + format_rows("{H} {T} {R}"), "declares 7 rows, but 6"),
        ("g.mtx", "%%MatrixMarket matrix array real general\n1 2\n3\n4\n", "coordinate format"),
    ],
)
def test_build_rejects_ambiguous_or_damaged_edge_file(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        build_file(tmp_path, name, text)


@pytest.mark.parametrize(
    "text",
    [
        "Welcome to class\n",
        "Step by Step\n",
        "第1章 今天讲第2节，先看例子\n",
        "Linear algebra\nQuantum physics\nOrganic chemistry\n",
        "Chapter 1\nChapter 2\nChapter 3\n",
        "1. Sets\n2. Maps\n3. Limits\n",
        "Roses are red\nViolets smell sweet\nSpring comes early\n",
        "First, we add the terms, then stop.\nNext, we take the limit, and stop.\n",
        "0:01\tHello\n0:05\tWelcome\n0:09\tHello\n",
        "limit\tThe value that a sequence gets ever closer to\nset\tA collection.\n",
        "dog\tHund\ncat\tKatze\n",
        "Ann\tHello there\nBob\tHi Ann\nAnn\tShall we start\n",
        "We go from source to target\n",
        "Turtle looks like this:\n@prefix ex: <http://example.org/> .\nex:a ex:b ex:c .\n",
        "# Heading\n\n% of students\n",
    ],
)
def test_detect_table_kind_returns_none_for_a_lecture(tmp_path, text):
    assert detect_table_kind(write_files(tmp_path, {"lesson.txt": text}) / "lesson.txt") is None


@pytest.mark.parametrize("name", ["edges.txt", "karate.txt"])
def test_build_skips_an_edge_list_among_lectures(tmp_path, name):
    files = {"1.md": "# Paths\nA **path** is a walk.", "2.md": "# Trees\nA **tree** has a path."}
    graph = build(write_files(tmp_path, files | {name: format_rows("{H} {T}")}))
    assert graph.names[graph.get_node_slice("lecture")] == ["Paths", "Trees"]


def test_build_finds_the_only_edge_list_of_a_directory(tmp_path):
    files = {"web.txt": format_rows("{H} {T}"), "README.md": "A food web."}
    assert list_edges(build(write_files(tmp_path, files))) == list_expected("{H} edge {T}")
    with pytest.raises(InputError, match="may be another graph"):
        build(write_files(tmp_path, {"other.txt": "1 2\n"}))


def test_build_gives_held_out_files_the_column_order_of_training(tmp_path):
    files = {"train.tsv": format_rows("{h}\t{t}\t{r}"), "test.tsv": "owl\thare\thunts\n"}
    assert build(write_files(tmp_path, files)).relations == ["eats", "hunts"]


@pytest.mark.parametrize(
    ("name", "text", "ids"),
    [
        ("out.x", "% bip unweighted\n1 1\n1 2\n", ["left:1", "right:1", "right:2"]),
        ("g.csv", "userId,movieId,rating\n1,1,4\n1,2,5\n", ["movie:1", "movie:2", "user:1"]),
        ("g.csv", "user_id,friend_id\n1,2\n2,3\n", ["1", "2", "3"]),
    ],
)
def test_build_separates_the_id_spaces_of_a_bipartite_graph(tmp_path, name, text, ids):
    assert build_file(tmp_path, name, text).ids == ids


def test_build_reads_an_openke_directory(tmp_path):
    files = {
        "entity2id.txt": "7\nred deer\t6\n" + "".join(f"{n}\t{i}\n" for n, i in NODE_IDS.items()),
        "relation2id.txt": "2\nhunts\t0\neats\t1\n",
        "train2id.txt": "6\n" + format_rows("{H} {T} {R}"),
        "valid2id.txt": "1\n5 2 1\n",
        "test2id.txt": "1\n4 3 0\n",
        "1-n.txt": "1\n4 3 0\n",
    }
    graph = build(write_files(tmp_path, files))
    held_out = [("vole", "eats", "grass"), ("owl", "hunts", "hare")]
    assert list_edges(graph) == sorted(TRIPLES + held_out)
    assert sorted(graph.splits) == [0] * 6 + [1, 2]
    assert "red deer" in graph.ids
    with pytest.raises(InputError, match="row 2: the tail '9' is no id in entity2id"):
        build(write_files(tmp_path, {"test2id.txt": "1\n4 9 0\n"}))


def test_build_reads_a_neo4j_directory(tmp_path):
    files = {
        "movies.csv": "movieId:ID(Movie),title,year:int,:LABEL\n1,Up,2009,Film;Comedy\n",
        "people_header.csv": "id:ID(Person),name:string,description\n",
        "people-part1.csv": '1,Ann,"Acts\n# often"\n',
        "people-part2.csv": "2,Bob,\n",
        "roles.csv": ":START_ID(Person),role,:END_ID(Movie),:TYPE\n1,Ellie,1,ACTED_IN\n",
        "KNOWS.csv": ":START_ID(Person),:END_ID(Person),since:int\n2,1,1999\n",
    }
    graph = build(write_files(tmp_path, files))
    assert list_edges(graph) == [
        ("Person:1", "ACTED_IN", "Movie:1"),
        ("Person:2", "KNOWS", "Person:1"),
    ]
    assert graph.types == {"Film": range(1), "Person": range(1, 3)}
    assert graph.get_documents() == ["Up", "Ann. Acts\n# often", "Bob"]
    assert build(sorted(tmp_path.iterdir())).fingerprint == graph.fingerprint


@pytest.mark.parametrize(("column", "types"), [("kind", ["Animal", "Plant"]), ("zone", ["entity"])])
def test_read_entities_uses_or_reports_a_column(tmp_path, column, types):
    entities = f"id,{column}\nhare,Animal\ngrass,Plant\n"
    graph = build(write_files(tmp_path, {"train.csv": "hare,eats,grass\n", "nodes.csv": entities}))
    assert list(graph.types) == types
    assert ("ignored 'zone'" in "".join(graph.notes)) == (column == "zone")


def test_build_sums_repeated_weights_within_the_last_split(tmp_path):
    files = {"train.csv": "from,to,weight\na,b,1\na,b,2\nb,a,\nb,c,8\n", "test.csv": "b,c,0.5\n"}
    assert list_edges(build(write_files(tmp_path, files))) == [
        ("a", "edge", "b", 3),
        ("b", "edge", "a", 1),
        ("b", "edge", "c", 0.5),
    ]


@settings(max_examples=15, derandomize=True, deadline=None)
@given(
    st.dictionaries(
        st.tuples(st.integers(0, 9), st.integers(0, 9)),
        st.floats(-1e6, 1e6, width=32) | st.integers(0, 9),
        min_size=1,
    )
)
def test_build_preserves_weights_in_graph_file_and_exports(tmp_path_factory, weights):
    directory, exported = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("triples")
    source = nx.DiGraph([(*ends, {"weight": weight}) for ends, weight in weights.items()])
    nx.write_edgelist(source, directory / "g.txt")
    save_graph(build(directory / "g.txt"), directory / "g.h5")
    graph = load_graph(directory / "g.h5")
    write_triples(graph, exported)
    expected = sorted((str(h), "edge", str(t), weight) for (h, t), weight in weights.items())
    assert list_edges(graph) == list_edges(build(exported)) == expected
    graphml_edges = to_networkx(graph).edges(data="weight")
    assert sorted((h, "edge", t, weight) for h, t, weight in graphml_edges) == expected
