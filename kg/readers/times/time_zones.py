"""UTC offsets of the time zone designators in timestamps."""

import re
from collections.abc import Collection
from datetime import datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

_ABBREVIATIONS_BY_OFFSET = {
    -10: "HST",
    -9: "AKST HDT",
    -8: "PST AKDT",
    -7: "MST PDT",
    -6: "MDT",
    -5: "EST CDT COT PET",
    -4: "EDT",
    -3.5: "NST",
    -3: "ADT ART BRT",
    -2.5: "NDT",
    0: "Z UT UTC GMT WET",
    1: "BST CET MET MEZ WAT WEST",
    2: "CAT CEST EET MEST MESZ SAST",
    3: "EAT EEST IDT MSK TRT",
    5: "PKT",
    5.75: "NPT",
    7: "ICT WIB",
    8: "AWST HKT MYT PHT SGT WITA",
    9: "JST KST WIT",
    9.5: "ACST",
    10: "AEST",
    10.5: "ACDT",
    11: "AEDT",
    12: "NZST",
    13: "NZDT",
}
# The possible offsets of each abbreviation in hours, the most common first.
OFFSET_HOURS: dict[str, tuple[float, ...]] = {
    name: (hours,) for hours, names in _ABBREVIATIONS_BY_OFFSET.items() for name in names.split()
} | {
    **{"CST": (-6, 8), "IST": (5.5, 1, 2), "AST": (-4, 3), "GST": (4, -2)},
    **{"ET": (-5, -4), "CT": (-6, -5), "MT": (-7, -6), "PT": (-8, -7)},
}
# A daylight saving abbreviation in the same column identifies the standard one.
_DAYLIGHT_ABBREVIATIONS = {"CST": ("CDT", -6), "AST": ("ADT", -4), "IST": ("IDT", 2)}
_UNKNOWN_OFFSET_HOURS = (0, -12, 14)
_MAX_SECONDS = 253_402_300_799  # the last second of the year 9999
_NUMERIC_OFFSET = re.compile(r"([-+])(\d\d?)(?::?(\d\d))?")
_get_iana_names = cache(available_timezones)


def get_offset_hours(
    zone: str, local_seconds: float, column_zones: Collection[str]
) -> tuple[float, ...]:
    """Return every UTC offset that `zone` can denote at `local_seconds`, the most common first.

    An empty `zone` is UTC. `column_zones` holds the designators of the whole column.
    """
    if not zone:
        return (0,)
    if match := _NUMERIC_OFFSET.fullmatch(zone):
        hours = int(match[2]) + int(match[3] or 0) / 60
        return (-hours if match[1] == "-" else hours,)
    if zone in _DAYLIGHT_ABBREVIATIONS and _DAYLIGHT_ABBREVIATIONS[zone][0] in column_zones:
        return (_DAYLIGHT_ABBREVIATIONS[zone][1],)
    if "/" in zone and zone in _get_iana_names():
        local_time = datetime(1970, 1, 1) + timedelta(seconds=min(local_seconds, _MAX_SECONDS))
        return ((ZoneInfo(zone).utcoffset(local_time) or timedelta()) / timedelta(hours=1),)
    return OFFSET_HOURS.get(zone, _UNKNOWN_OFFSET_HOURS)
