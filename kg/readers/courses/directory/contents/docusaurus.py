"""Docusaurus: the string literals of ``sidebars.js``, or else the generated sidebar."""

import posixpath
import re

from kg.readers.courses.directory.contents.front_matter import DirectoryOrder, read_front_matter
from kg.readers.courses.directory.contents.site import Contents, Entry, Site, get_string, join_path

_TOKEN = re.compile(
    r"//[^\n]*|/\*.*?(?:\*/|\Z)|(?P<bracket>[\[\]{}])"
    r"""|(?:(?P<quote>["'`])(?P<string>(?:\\.|(?!(?P=quote))[^\\\n])*+)(?P=quote)?|(?P<word>\w+))"""
    r"(?P<colon> *:)?",
    re.S,
)
_NUMBER_PREFIX = re.compile(r"(^|/)\d+ *[-_.]+ *(?=\D)")


def read_docusaurus(site: Site, path: str) -> Contents:
    """Read the ``docs`` directory of the site whose configuration is at `path`."""
    root, order = posixpath.dirname(path), DirectoryOrder(site)
    directory = join_path(root, "docs")
    if not site.list_documents(directory):
        directory = join_path(root, "../docs")
    sidebars = site.find_file(root, "sidebars.js", "sidebars.ts", "sidebars.json")
    if sidebars and (entries := _parse_sidebars(site, sidebars, directory, order)):
        origin = f"{sidebars} and {order.describe_origin()}" if order.used_keys else sidebars
        return Contents(origin, root, entries)
    entries = order.list_directory(directory)
    return Contents(f"{path} and {order.describe_origin()}", root, entries)


def _parse_sidebars(site: Site, path: str, directory: str, order: DirectoryOrder) -> list[Entry]:
    paths_by_id = {}
    for document in site.list_documents(directory):
        parent, stem = posixpath.split(posixpath.splitext(document[len(directory) + 1 :])[0])
        name = get_string(read_front_matter(site, document), "id") or stem
        for document_id in (posixpath.join(parent, stem), posixpath.join(parent, name)):
            paths_by_id[document_id] = paths_by_id[_NUMBER_PREFIX.sub(r"\1", document_id)] = (
                document
            )
    stack, key = [Entry()], ""
    for token in _TOKEN.finditer(site.read_text(path)):
        value = token["string"] or token["word"] or ""
        if token["colon"]:
            key = value
            continue
        if token["bracket"] in ("[", "{"):
            site.count_entries(len(stack))
            is_category = len(stack) > 2 and key not in ("items", "link")  # {"Label": [...]}
            stack.append(Entry(key if is_category else ""))
        elif token["bracket"] and len(stack) > 1:
            group = stack.pop()
            stack[-1].children += [group] if group.title or group.path else group.children
        elif token["string"] and key == "label":
            stack[-1].title = value
        elif token["string"] and key == "dirName":
            stack[-1].children += order.list_directory(join_path(directory, value))
        elif token["string"] and key == "id":
            stack[-1].path = paths_by_id.get(value)
        elif token["string"] and not key and value in paths_by_id:
            stack[-1].children.append(Entry(path=paths_by_id[value]))
        key = ""
    return stack[0].children
