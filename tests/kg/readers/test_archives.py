import tarfile
import tempfile
import zipfile

import pytest

from kg.errors import InputError
from kg.readers import bundles
from kg.readers.discovery import discover_sources
from pipelines.build import build
from tests.kg.readers.exports import (
    OLX,
    OLX_OUTLINE,
    get_outline,
    join_notes,
    read_catalogue,
    write_bundle,
)

NAMES = ["a.zip", "a.tar", "a.tar.gz", "a.tar.bz2", "a.tar.xz"]


@pytest.mark.parametrize("top", ["", "./", "export/course/"])
@pytest.mark.parametrize("name", NAMES)
def test_open_archive_matches_the_directory(tmp_path, name, top):
    files = {top + path: content for path, content in OLX.items()} | {"__MACOSX/._a.txt": "x"}
    assert get_outline(read_catalogue(write_bundle(tmp_path / name, files))) == OLX_OUTLINE


@pytest.mark.parametrize("name", NAMES)
def test_open_archive_rejects_a_truncated_archive(tmp_path, name):
    path = write_bundle(tmp_path / name, OLX)
    path.write_bytes(path.read_bytes()[: 1024 if name == "a.tar" else -40])
    with pytest.raises(InputError, match="is cut off"):
        read_catalogue(path)


def test_build_reads_tables_in_an_archive(tmp_path):
    assert build(write_bundle(tmp_path / "a.zip", {"kin/train.txt": "a\tr\tb\n"})).ids == ["a", "b"]
    with pytest.raises(InputError, match=r"b\.tar\.gz/x/lectures\.csv, row 2: the 'title' cell"):
        build(write_bundle(tmp_path / "b.tar.gz", {"x/lectures.csv": "id,course,title\na,c,\n"}))


def test_discover_sources_reads_a_directory_of_exports(tmp_path):
    directory = write_bundle(
        tmp_path / "all", {"concepts.csv": "name\nmatrix\n", "data.zip": "no zip"}
    )
    write_bundle(directory / "one.tar.gz", OLX)
    write_bundle(directory / "two", OLX | {"course.xml": OLX["course.xml"].replace("Alg.1", "B")})
    catalogue = read_catalogue(directory)
    assert (len(catalogue.courses), len(catalogue.lectures), len(catalogue.concepts)) == (2, 4, 1)
    assert "data.zip" in join_notes(catalogue)


def test_discover_sources_stays_inside_the_source(tmp_path):
    secret = tmp_path / "secret.html"
    secret.write_text("SECRET")
    files = {path: content for path, content in OLX.items() if path != "html/body.html"}
    directory = write_bundle(tmp_path / "course", files)
    (directory / "html/body.html").symlink_to(secret)
    tar_path = write_bundle(tmp_path / "a.tar", files | {"../written.txt": "x"})
    with tarfile.open(tar_path, "a") as archive:
        archive.add(directory / "html/body.html", "html/body.html")
    traversing = write_bundle(
        tmp_path / "other", files | {"html/h1.xml": '<html filename="../../secret"/>'}
    )
    for source in (directory, tar_path, traversing):
        catalogue = read_catalogue(source)
        assert catalogue.lectures.texts[0] == "Spoken words."
        assert source == traversing or "leading out of the source" in join_notes(catalogue)
    assert not list(tmp_path.parent.rglob("written.txt"))


@pytest.mark.parametrize("name", ["a.zip", "a.tar.gz"])
def test_open_archive_skips_media_and_removes_temporary_files(tmp_path, monkeypatch, name):
    path = write_bundle(
        tmp_path / name, OLX | {"static/a.mp4": b"1" * 2**20, "files/ab": bytes(2**20)}
    )
    scratch = write_bundle(tmp_path / "scratch", {"kept": ""})
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    with discover_sources([path]) as discovered:
        discovered.read_sources()
        assert max(file.stat().st_size for file in scratch.rglob("*")) < 2**16
    assert [file.name for file in scratch.iterdir()] == ["kept"]


def test_discover_sources_enforces_limits(tmp_path, monkeypatch):
    monkeypatch.setattr("kg.io.files.RATIO_CHECK_MIN_BYTES", 2**20)
    for name in ("a.zip", "a.tar.gz"):
        with pytest.raises(InputError, match="unpacks to more than 1 MiB"):
            read_catalogue(write_bundle(tmp_path / name, {"a.txt": "a" * 2**21}))
    with pytest.raises(InputError, match="more than 64 deep"):
        read_catalogue(write_bundle(tmp_path / "b.zip", {"a/" * 70 + "a.txt": "a"}))
    inner = write_bundle(tmp_path / "0.zip", OLX)
    for level in range(1, 4):
        assert get_outline(read_catalogue(inner)) == OLX_OUTLINE
        inner = write_bundle(tmp_path / f"{level}.zip", {"in.zip": inner.read_bytes()})
    with pytest.raises(InputError, match="within 3 others"):
        read_catalogue(inner)
    monkeypatch.setattr(bundles, "MAX_FILES", 5)
    with pytest.raises(InputError, match="more than 5 files"):
        read_catalogue(tmp_path / "0.zip")


@pytest.mark.parametrize("encoding", ["utf-8", "gb18030"])
def test_open_archive_decodes_undeclared_name_encodings(tmp_path, encoding):
    name = "函数的极限".encode(encoding)
    path = write_bundle(tmp_path / "a.zip", {"X" * len(name) + ".txt": "words"})
    path.write_bytes(path.read_bytes().replace(b"X" * len(name), name))
    assert zipfile.is_zipfile(path)
    assert read_catalogue(path).lectures.names == ["函数的极限"]
