"""The keys by which Open edX's exports and logs name the same block."""

import re


def format_usage_keys(
    org: str, number: str, run: str, kind: str, name: str
) -> tuple[str, str, str]:
    """Return a block's current key, its legacy key without `run`, and that as an HTML id."""
    parts = org, number, kind, name
    return (
        f"block-v1:{org}+{number}+{run}+type@{kind}+block@{name}",
        "i4x://" + "/".join(parts),
        "i4x-" + "-".join(re.sub(r"[^\w-]", "_", part) for part in parts),
    )
