"""A small test wiki, as an XML export or behind a local mock of MediaWiki's Action API."""

import json
import re
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit
from xml.sax.saxutils import escape, quoteattr

_REDIRECT = re.compile(r"#\w+ \[\[([^#\]]+)#?([^\]]*)")
_LIST_PREFIXES = {
    "revisions": "rv",
    "linkshere": "lh",
    "categories": "cl",
    "redirects": "rd",
    "langlinks": "ll",
}


def export_xml(pages, language="en", category="Category", file="File", case="first-letter"):
    """Return the XML export of `pages`, which maps titles to wikitext."""
    namespaces = {"": 0, file: 6, "Template": 10, category: 14}
    parts = [
        f'<mediawiki xmlns="http://www.mediawiki.org/xml/export-0.11/" xml:lang="{language}">',
        f"<siteinfo><case>{case}</case><namespaces>",
        *(f'<namespace key="{key}">{name}</namespace>' for name, key in namespaces.items()),
        "</namespaces></siteinfo>",
    ]
    for title, text in pages.items():
        redirect = _REDIRECT.match(text)
        parts.append(
            f"<page><title>{escape(title)}</title>"
            f"<ns>{namespaces.get(title.rpartition(':')[0], 0)}</ns>"
            + (f"<redirect title={quoteattr(redirect[1])} />" if redirect else "")
            + f"<revision><text>{escape(text)}</text></revision></page>"
        )
    return "\n".join([*parts, "</mediawiki>"])


@dataclass
class MockWiki:
    pages: dict
    language: str = "en"
    langlinks: dict = field(default_factory=dict)  # title -> prefix -> title
    interwikis: list = field(default_factory=list)
    variants: dict = field(default_factory=dict)  # titles in another script
    limit: int = 2  # items of a list in one response
    faults: dict = field(default_factory=dict)  # request number -> (status, headers, body)
    requests: list = field(default_factory=list)
    url: str = ""

    def build_response(self, parameters):
        if parameters.get("meta") == "siteinfo":
            site_info = {
                "general": {
                    "lang": self.language,
                    "case": "first-letter",
                    "server": "//" + urlsplit(self.url).netloc,
                    "articlepath": "/wiki/$1",
                },
                "namespaces": {"0": {"id": 0, "name": ""}, "14": {"id": 14, "name": "Category"}},
                "namespacealiases": [{"id": 6, "alias": "Image"}],
                "interwikimap": self.interwikis,
            }
            return {"query": {key: site_info[key] for key in parameters["siprop"].split("|")}}
        titles = parameters["titles"].split("|")
        if len(titles) > 50:
            return {"error": {"code": "toomanyvalues", "info": "The limit is 50."}}
        query, pages = {}, {}
        for title in titles:
            if "converttitles" in parameters and title in self.variants:
                query.setdefault("converted", []).append(
                    {"from": title, "to": self.variants[title]}
                )
                title = self.variants[title]
            seen = set()
            while (
                "redirects" in parameters
                and title not in seen
                and (redirect := self._match_redirect(title))
            ):
                seen.add(title)
                fragment = {"tofragment": redirect[2]} if redirect[2] else {}
                query.setdefault("redirects", []).append(
                    {"from": title, "to": redirect[1], **fragment}
                )
                title = redirect[1]
            if title not in seen:  # a loop of redirects gives no page
                pages[title] = {"ns": 0, "title": title}
                pages[title] |= {} if title in self.pages else {"missing": True}
        continuation = self._add_props(pages, parameters)
        query["pages"] = list(pages.values())
        if continuation:
            return {"continue": {**continuation, "continue": "||"}, "query": query}
        return {"batchcomplete": True, "query": query}

    def _add_props(self, pages, parameters):
        continuation = {}
        existing = [title for title in pages if title in self.pages]
        for prop in filter(None, parameters.get("prop", "").split("|")):
            key = _LIST_PREFIXES.get(prop, "pp") + "continue"
            if "continue" in parameters and key not in parameters:
                continue  # complete in an earlier response
            if prop == "pageprops":
                for title in existing:
                    if "{{disambiguation}}" in self.pages[title]:
                        pages[title]["pageprops"] = {"disambiguation": ""}
                continue
            items = [
                (title, item)
                for title in existing
                for item in self._list_property(prop, title, parameters)
            ]
            # In miser mode a response may hold no item, and still ask to be continued.
            start = int(parameters.get(key, -self.limit if prop == "redirects" else 0))
            for title, item in items[max(start, 0) : start + self.limit]:
                pages[title].setdefault(prop, []).append(item)
            if start + self.limit < len(items):
                continuation[key] = str(start + self.limit)
        return continuation

    def _list_property(self, prop, title, parameters):
        text = self.pages[title]
        if prop == "revisions":
            return [{"slots": {parameters["rvslots"]: {"content": text}}}]
        if prop == "categories":
            names = re.findall(r"\[\[(Category:[^|\]]+)", text)
            names += [] if parameters.get("clshow") == "!hidden" else ["Category:Stubs"]
            return [{"ns": 14, "title": name} for name in names]
        if prop == "langlinks":
            links = self.langlinks.get(title, {}).items()
            return [
                {"lang": lang, "title": to} for lang, to in links if lang == parameters["lllang"]
            ]
        if prop == "redirects":
            return [
                {"ns": 0, "title": other} | ({"fragment": redirect[2]} if redirect[2] else {})
                for other in self.pages
                if (redirect := self._match_redirect(other)) and redirect[1] == title
            ]
        link = re.compile(rf"\[\[(?i:{title[0]}){re.escape(title[1:])}[|#\]]")
        return [
            {"ns": 0, "title": other}
            for other, other_text in self.pages.items()
            if link.search(other_text)
            and not (parameters.get("lhshow") == "!redirect" and self._match_redirect(other))
        ]

    def _match_redirect(self, title):
        return _REDIRECT.match(self.pages.get(title, ""))


@contextmanager
def serve_wiki(wiki):
    """Serve `wiki` on a free loopback port."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_body(urlsplit(self.path).query)

        def do_POST(self):
            self.send_body(self.rfile.read(int(self.headers["Content-Length"])).decode())

        def send_body(self, query):
            parameters = dict(parse_qsl(query))
            fault = wiki.faults.get(len(wiki.requests))
            wiki.requests.append(parameters | {"agent": self.headers["User-Agent"]})
            if len(self.path) > 8192:
                fault = 414, {}, "URI Too Long"
            status, headers, body = fault or (200, {}, wiki.build_response(parameters))
            if status is None:
                return  # the connection drops
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        wiki.url = f"http://127.0.0.1:{server.server_port}/w/api.php"
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield wiki
        finally:
            server.shutdown()
            thread.join()


PAGES = {
    "Speed": "{{Infobox|unit=m/s}}\n'''Speed''', or '''pace''', is [[distance]] over [[time]]."
    "<ref>A book.</ref> See [[Triangles|a triangle]].\n"
    "[[Category:Motion|S]][[Category:Kinematics]]",
    "Pace": "#REDIRECT [[Speed]]",
    "Fast": "#REDIRECT [[Speed]]",
    "Speeds": "#REDIRECT [[Speed]]",
    "Rate of motion": "#REDIRECT [[Speed]]",
    "V (physics)": "#REDIRECT [[Speed]]",
    "Land speed record": "#REDIRECT [[Speed]] {{R from subtopic}}",
    "Triangle": "A '''triangle''' has three sides.\n== Sides ==\nThe [[hypotenuse]] is the longest "
    "[[distance]].\n=== Legs ===\nTwo are legs.\n== Area ==\nHalf of a [[rectangle]].",
    "Triangles": "#REDIRECT [[Triangle]]",
    "Hypotenuse": "#REDIRECT [[Triangle#Sides]]",
    "Distance": "'''Distance''' is length, as of a [[hypotenuse]], gone at some [[pace]].",
    "Car": "A '''car''' has [[speed]], and is [[fast]].",
    "Work": "'''Work''' may be [[Work (physics)]].\n{{disambiguation}}",
    "Work (physics)": "'''Work''' is force times [[distance]].",
    "Mechanical work": "#REDIRECT [[Work (physics)]]",
    "Ping": "#REDIRECT [[Pong]]",
    "Pong": "#REDIRECT [[Ping]]",
}
