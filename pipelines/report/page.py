"""Rendering of the report as one HTML file with inline scripts, styles and data."""

import base64
import hashlib
import html
import json
from collections.abc import Mapping, Sequence
from importlib import metadata, resources
from string import Template

# Concatenated, in this order, into one script. The router, which renders the first view, is last.
_SCRIPTS = (
    *("elements", "extensions", "charts", "gestures", "scatter"),
    *("map", "findings", "concept", "course", "lecture", "search"),
)


def render_page(
    data: Mapping[str, object],
    *,
    scripts: Sequence[str] = (),
    styles: Sequence[str] = (),
    is_served: bool = False,
) -> str:
    """Return the HTML. Its Content-Security-Policy allows two scripts, by hash, and no request.

    `scripts` and `styles` are the file names of further assets; see ``assets/extensions.js``.
    `is_served` allows requests to the page's own origin.
    """
    script_names = [*(f"{name}.js" for name in _SCRIPTS), *scripts, "router.js"]
    script = "\n".join(['"use strict";', *map(_read_asset, script_names)])
    library = resources.files("plotly").joinpath("package_data/plotly.min.js").read_text("utf-8")
    hashes = " ".join(f"'sha256-{_hash_script(text)}'" for text in (script, library))
    policy = (
        f"default-src 'none'; script-src {hashes}; style-src 'unsafe-inline'; img-src data:; "
        "base-uri 'none'; form-action 'none'"
    )
    if is_served:
        policy, data = f"{policy}; connect-src 'self'", {**data, "served": True}
    serialized = json.dumps(data, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    return Template(_read_asset("page.html")).substitute(
        policy=policy,
        style="\n".join(map(_read_asset, ["page.css", *styles])),
        data=serialized.replace("<", r"\u003c"),  # so that no string can close the script element
        script=script,
        library=library,
        licence=html.escape(_read_license("plotly")),
    )


def _read_asset(name: str) -> str:
    return resources.files(__package__).joinpath("assets", name).read_text("utf-8")


def _hash_script(script: str) -> str:
    return base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()


def _read_license(package: str) -> str:
    files = metadata.files(package) or ()
    return "\n".join(file.read_text("utf-8") for file in files if file.name == "LICENSE.txt")
