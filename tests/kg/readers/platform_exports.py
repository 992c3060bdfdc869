"""Builders of Moodle, Common Cartridge and Blackboard exports, as dicts of path to content."""

import json
from html import escape

from tests.kg.readers.exports import read_catalogue, write_bundle


def read_files(directory, files):
    return read_catalogue(write_bundle(directory / "export", files))


def join_text(catalogue):
    return "\n".join(catalogue.lectures.texts)


def build_fields(**fields):
    return "".join(f"<{name}>{escape(str(value))}</{name}>" for name, value in fields.items())


def build_vtt(text):
    return f"WEBVTT\n\n00:00.000 --> 00:04.000\n{text}\n"


def build_availability(*conditions, op="&", show=False):
    flags = {"showc": [show] * len(conditions)} if op in ("&", "!|") else {"show": show}
    return json.dumps({"op": op, "c": conditions, **flags})


class MoodleBackup:
    def __init__(self, language=""):
        self.files = {"course/course.xml": f"<course>{build_fields(lang=language)}</course>"}
        self.activities, self.file_records = [], []
        self.add_section(1)

    def add_section(self, id_, **fields):
        content = build_fields(number=id_, name=f"Week {id_}", **fields)
        self.files[f"sections/section_{id_}/section.xml"] = (
            f'<section id="{id_}">{content}</section>'
        )

    def add_activity(self, kind, body="", section=1, **settings):
        """Return the new activity's id, which is also its instance and context id."""
        id_ = len(self.activities) + 1
        entry = build_fields(moduleid=id_, sectionid=section, modulename=kind, title=f"Item {id_}")
        self.activities.append(f"<activity>{entry}</activity>")
        directory = f"activities/{kind}_{id_}"
        self.files[f"{directory}/module.xml"] = f"<module>{build_fields(**settings)}</module>"
        self.files[f"{directory}/{kind}.xml"] = (
            f'<activity contextid="{id_}"><{kind} id="{id_}">{body}</{kind}></activity>'
        )
        return id_

    def add_page(self, content, **settings):
        return self.add_activity("page", build_fields(content=content), **settings)

    def add_file(self, context_id, area, name, content, **fields):
        digest = f"ab{len(self.file_records)}"
        record = build_fields(
            contenthash=digest, contextid=context_id, filearea=area, filename=name, **fields
        )
        self.file_records.append(f"<file>{record}</file>")
        self.files[f"files/ab/{digest}"] = content

    def build(self):
        contents = f"<contents><activities>{''.join(self.activities)}</activities></contents>"
        return self.files | {
            "moodle_backup.xml": f"<backup><information>{contents}</information></backup>",
            "files.xml": f"<files>{''.join(self.file_records)}</files>",
        }


def build_item(id_, children="", attributes="", title=None):
    return (
        f'<item identifier="i{id_}" identifierref="{id_}" {attributes}>'
        f"<title>{title or id_}</title>{children}</item>"
    )


def build_resource(id_, path, attributes=""):
    return f'<resource identifier="{id_}" type="webcontent" href="{path}" {attributes}/>'


def build_manifest(items, resources):
    return (
        '<manifest identifier="c" xmlns:d2l="http://desire2learn.com/xsd/d2lcp_v2p0" '
        'xmlns:bb="http://www.blackboard.com/content-packaging/">'
        f"<organizations><organization>{items}</organization></organizations>"
        f"<resources>{''.join(resources)}</resources></manifest>"
    )


def build_blackboard_content(text="", handler="document", is_available=True, files=""):
    return (
        f"<CONTENT><BODY>{build_fields(TEXT=text)}</BODY>"
        f'<FLAGS><ISAVAILABLE value="{str(is_available).lower()}"/></FLAGS>'
        f'<CONTENTHANDLER value="resource/x-bb-{handler}"/><FILES>{files}</FILES></CONTENT>'
    )


def build_blackboard_archive(items, records):
    resources = [f'<resource identifier="{id_}" bb:file="{id_}.dat"/>' for id_ in records]
    files = {f"{id_}.dat": record for id_, record in records.items()}
    return files | {"imsmanifest.xml": build_manifest(items, resources)}
