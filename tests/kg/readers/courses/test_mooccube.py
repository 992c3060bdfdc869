import json

import pytest

from kg.errors import InputError
from pipelines.build import build
from tests.kg.readers.exports import get_outline, read_catalogue, write_bundle

SET, LIMIT, ACID = "K_集合_数学", "K_极限_数学", "K_酸_化学"


def format_json_lines(*records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def build_view(video, course, day):
    return {"video_id": video, "course_id": course, "local_start_time": f"2019-01-0{day} 10:00:00"}


CONCEPTS = format_json_lines(
    {"id": SET, "name": "集合", "en": "set", "explanation": "一组对象"},
    {"id": LIMIT, "name": "极限"},
    {"id": ACID, "name": "酸"},
    {"id": "K_T_数学_数学", "name": "数学"},
)
CUBE = {
    "entities/concept.json": CONCEPTS,
    "entities/course.json": format_json_lines(
        {
            "id": "C_m",
            "name": "微积分",
            "about": "<p>入门</p>",
            "video_order": ["V_1", "V_2"],
            "display_name": ["一", "二"],
            "chapter": ["01.01.01.01", "02.01.01.01"],
        },
        {"id": "C_c", "name": "化学", "video_order": ["V_2"], "video_name": ["二"]},
    ),
    "entities/video.json": format_json_lines(
        {"id": "V_2", "text": ["极限"]}, {"id": "V_1", "text": ["集合", "的定义"]}
    ),
    "relations/course-concept.json": f"C_m\t{SET}\nC_c\t{ACID}\n",
    "relations/video-concept.json": f"V_1\t{SET}\nV_2\t{LIMIT}\nV_9\t{SET}\n",
    "relations/prerequisite-dependency.json": f"{SET}\t{LIMIT}\n" * 2,
    "additional_information/prerequisite_prediction.json": format_json_lines(
        {"c1": "极限", "c2": "集合", "label": 0, "predict": 1},
        {"c1": "酸", "c2": "集合", "label": -1, "predict": 1},
    ),
    "additional_information/user_video_act.json": format_json_lines(
        {
            "id": "U_7001",
            "activity": [
                build_view("V_2", "C_c", 3),
                build_view("V_1", "C_m", 1),
                build_view("V_2", "C_m", 2),
            ],
        }
    ),
}
MATHS = [("Chapter 1", "一", "集合 的定义"), ("Chapter 2", "二", "极限")]


def test_read_mooccube_release_accepts_cr_and_padded_ids(tmp_path):
    pairs = {"relations/video-concept.json": f"V_1 \t {SET}\rV_2\t{LIMIT}\r"}
    assert read_catalogue(write_bundle(tmp_path / "a", CUBE | pairs)).lecture_tags.tolist() == [
        [0, 2],
        [1, 0],
        [2, 0],
    ]


def test_read_mooccube_release_reads_all_tables(tmp_path):
    source = write_bundle(tmp_path / "MOOCCube.tar.gz", CUBE)
    catalogue = read_catalogue(source)
    assert get_outline(catalogue) == [*MATHS, (None, "二", "极限")]
    assert catalogue.lectures.ids == ["V_1", "C_m/V_2", "C_c/V_2"]
    assert catalogue.concepts.ids == [LIMIT, ACID, SET]
    assert catalogue.curriculum.concept_lists["aliases"][2] == ["set"]
    assert catalogue.lecture_tags.tolist() == [[0, 2], [1, 0], [2, 0]]
    assert catalogue.curriculum.prerequisites.tolist() == [[0, 2, 0], [2, 0, 1]]
    assert catalogue.curriculum.views.lectures.tolist() == [0, 1, 2]
    build(source, tmp_path / "graph.h5")
    assert b"U_7001" not in (tmp_path / "graph.h5").read_bytes()


def test_read_mooccube_release_filters_by_field(tmp_path):
    source = write_bundle(tmp_path / "cube", CUBE)
    catalogue = read_catalogue(source, fields=["Mathematics"])
    assert (get_outline(catalogue), catalogue.concepts.ids) == (MATHS, [LIMIT, SET])
    assert catalogue.curriculum.views.lectures.tolist() == [0, 1]
    with pytest.raises(InputError, match=r"no field 'art'.*化学"):
        read_catalogue(source, fields=["art"])


def test_read_mooccube_release_reads_mooccubex(tmp_path):
    resources = [
        {"titles": ["Chapter 1", None, "一"], "resource_id": "V_1", "chapter": "1.1"},
        {"titles": ["Chapter 1", "作业"], "resource_id": "Ex_1", "chapter": "1.2"},
        {"titles": ["Chapter 2", "节", "二"], "resource_id": "V_2", "chapter": "2.1"},
    ]
    seq = [
        {"video_id": "V_1", "segment": [{"local_start_time": 30}, {"local_start_time": 9}]},
        {"video_id": "V_2", "segment": [{"local_start_time": 20}]},
    ]
    files = {
        "entities/concept.json": CONCEPTS,
        "entities/course.json": format_json_lines(
            {"id": "C_1", "field": ["数学"], "resource": resources}
        ),
        "entities/video.json": format_json_lines(
            {"ccid": "A", "text": ["集合", "的定义"]}, {"ccid": "B", "text": ["极限"]}
        ),
        "relations/video_id-ccid.txt": "V_1\tA\nV_2\tB\nV_3\tB\n",
        "relations/concept-video.txt": f"{LIMIT}\tB\n",
        "relations/user-video.json": format_json_lines({"user_id": "U_1", "seq": seq}),
        "prerequisites/math.json": format_json_lines(
            {"c1": "集合", "c2": "极限", "ground_truth": 1}
        ),
    }
    catalogue = read_catalogue(write_bundle(tmp_path / "x", files), fields=["数学"])
    assert get_outline(catalogue) == MATHS
    assert catalogue.lecture_tags.tolist() == [[1, 0]]
    assert catalogue.curriculum.prerequisites.tolist() == [[1, 0, 1]]
    assert catalogue.curriculum.views.lectures.tolist() == [0, 1, 0]


@pytest.mark.parametrize("line", ['{"id": "V_', '{"name": "no id"}', "[1]"])
def test_read_mooccube_release_reports_a_malformed_row(tmp_path, line):
    files = CUBE | {"entities/video.json": CUBE["entities/video.json"] + line}
    with pytest.raises(InputError, match=r"video\.json, row 3"):
        read_catalogue(write_bundle(tmp_path / "cube", files))


def test_read_mooccube_release_reads_the_real_relations(real_data):
    assert len(read_catalogue(real_data / "exports" / "mooccube").curriculum.prerequisites) == 905


def test_read_mooccube_release_accepts_only_the_relations_directory(write_source):
    directory = write_source(**{"prerequisite-dependency_json": "K_集合_数学\tK_函数_数学\n"})
    catalogue = read_catalogue(directory)
    first, second, label = catalogue.curriculum.prerequisites[0]
    assert (catalogue.concepts.names[first], catalogue.concepts.names[second], label) == (
        "集合",
        "函数",
        1,
    )


def test_read_mooccube_release_accepts_nan_titles(tmp_path):
    course = {"id": "C", "video_order": ["V_1", "V_2"], "display_name": [float("nan"), 1.5]}
    catalogue = read_catalogue(
        write_bundle(tmp_path / "cube", {"entities/course.json": format_json_lines(course)})
    )
    assert catalogue.lectures.names == ["V_1", "1.5"]


def test_read_mooccube_release_joins_rerun_video_ids_by_recording(tmp_path):
    courses = [
        {"id": course_id, "resource": [{"resource_id": video_id} for video_id in video_ids]}
        for course_id, video_ids in (("C_1", ["V_1"]), ("C_2", ["V_2", "V_3"]))
    ]
    views = [
        {"video_id": video_id, "segment": [{"local_start_time": time}]}
        for video_id, time in (("V_102", 1600000009), ("V_103", 1600000000), ("V_9", 1600000001))
    ]
    files = {
        "entities/course.json": format_json_lines(*courses),
        "relations/video_id-ccid.txt": "V_102\tA\nV_1\tA\nV_2\tA\nV_3\tB\nV_103\tB\nV_9\tC\n",
        "relations/user-video.json": format_json_lines({"user_id": "U_1", "seq": views}),
    }
    assert read_catalogue(
        write_bundle(tmp_path / "cube", files)
    ).curriculum.views.lectures.tolist() == [2, 1]


def test_read_mooccube_release_matches_the_real_sample(real_data):
    catalogue = read_catalogue(real_data / "exports" / "mooccube-sample.tar.gz")
    assert (len(catalogue.courses.ids), len(catalogue.curriculum.views)) == (187, 100)
