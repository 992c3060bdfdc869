"""Helpers that write small sources and read them into a catalogue."""

import io
import tarfile
import zipfile

from kg.readers.assembly import assemble_catalogue
from kg.readers.discovery import discover_sources


def encode_content(content):
    return content.encode() if isinstance(content, str) else content


def write_bundle(path, files):
    """Write `files` to a directory, or to an archive if `path` has a suffix."""
    if path.suffix in (".zip", ".imscc"):
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in files.items():
                archive.writestr(name, content)
    elif path.suffix:
        compression = {".tar": "", ".mbz": "gz"}.get(path.suffix, path.suffix[1:])
        with tarfile.open(path, f"w:{compression}") as archive:
            for name, content in files.items():
                entry = tarfile.TarInfo(name)
                entry.size = len(encode_content(content))
                archive.addfile(entry, io.BytesIO(encode_content(content)))
    else:
        for name, content in files.items():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_bytes(encode_content(content))
    return path


def read_catalogue(*paths, fields=()):
    with discover_sources(paths) as sources:
        catalogue = assemble_catalogue(sources.read_sources(fields))
    catalogue.diagnostics[:0] = sources.diagnostics
    return catalogue


def get_outline(catalogue):
    """Return the module title, title and text of each lecture."""
    titles = [*catalogue.curriculum.module_titles, None]
    modules = [titles[index] for index in catalogue.curriculum.lecture_module]
    return list(zip(modules, catalogue.lectures.names, catalogue.lectures.texts, strict=True))


def join_notes(catalogue):
    return "\n".join(map(str, catalogue.diagnostics))


def format_srt(*cues):
    return "".join(
        f"{index + 1}\n00:00:{index:02},000 --> 00:00:{index:02},900\n{cue}\n\n"
        for index, cue in enumerate(cues)
    )


OLX = {
    "course.xml": '<course url_name="run" org="U" course="Alg.1"/>',
    "course/run.xml": """<course display_name="Algebra" language="en">
        <chapter url_name="w1"/>
        <chapter display_name="Week 2" url_name="w2">
          <videosequence url_name="old:style" display_name="&quot;Inline&quot;">
            <html><p>A <b>matrix</b> maps.</p><script>SECRET</script></html>
            <video youtube="0.75:slow,1.0:abc"/>
          </videosequence>
          <sequential url_name="by_policy"><html>SECRET</html></sequential>
        </chapter><wiki slug="x"/></course>""",
    "policies/run/policy.json": '{"sequential/by_policy": {"visible_to_staff_only": true}}',
    "chapter/w1.xml": '<chapter display_name="Week 1"><sequential url_name="s1"/></chapter>',
    "sequential/s1.xml": """<sequential display_name="Vectors"><vertical url_name="u1"/>
        <vertical visible_to_staff_only="true" display_name="Key"><html>SECRET</html></vertical>
        <vertical url_name="gone"/></sequential>""",
    "vertical/u1.xml": """<vertical display_name="Unit"><html url_name="h1"/><video url_name="v1"/>
        <problem><solution>SECRET</solution></problem><video display_name="Mute" url_name="v2"/>
        <vertical url_name="u1"/><poll url_name="p"/></vertical>""",
    "html/h1.xml": '<html filename="body"/>',
    "html/body.html": "<h2>Basis</h2><p>One&nbsp;vector<br>or two</p><style>SECRET</style>",
    "html/orphan.html": "SECRET",
    "video/v1.xml": """<video edx_video_id="e1"><transcript language="es" src="es.srt"/>
        <transcript language="en" src="EN.srt"/></video>""",
    "static/es.srt": format_srt("SECRET"),
    "static/en.srt": format_srt("Spoken", "words."),
    "static/subs_abc.srt.sjson": '{"start": [0, 1], "text": ["It&#39;s old", null]}',
    "drafts/vertical/d.xml": "<vertical><html>SECRET</html></vertical>",
}
OLX_OUTLINE = [
    ("Week 1", "Vectors", "Basis\nOne vector\nor two\nSpoken words."),
    ("Week 2", "Inline", "A matrix maps.\nIt's old"),
]
