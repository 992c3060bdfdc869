from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from babel.dates import format_datetime
from hypothesis import given, settings
from hypothesis import strategies as st

from kg.readers.times.timestamps import TimestampError, parse_timestamps

EXPECTED_SECONDS = datetime(2024, 3, 31, 15, 30, tzinfo=UTC).timestamp()


def parse_column(*cells, groups=None, **options):
    return parse_timestamps(pl.Series(cells), np.array(groups or [0] * len(cells)), **options)


def get_order(*cells):
    return np.argsort(parse_column(*cells).seconds, kind="stable").tolist()


@pytest.mark.parametrize(
    "cell",
    [
        "2024-03-31T15:30:00Z",
        "2024-03-31t15:30:00.000z",
        "2024-03-31 21:00:00+05:30",
        "2024-03-31 12:00 \u221203:30",
        "2024-03-31 23:30 UTC+8",
        "2024-03-31 11:30 EDT",
        "2024-03-31 8:30 a.m. (PDT)",
        "2024-03-31 17:30 Europe/Paris",
        "2024-03-31T17:30+02:00[Europe/Paris]",
        "2024-03-31 17:30:00 +0200 CEST",
        "Sun Mar 31 2024 17:30:00 GMT+0200 (Central European Summer Time)",
        "Sun Mar 31 11:30:00 EDT 2024",
        "Sun, 31 Mar 2024 15:30:00 GMT",
        "31/Mar/2024:16:30:00 +0100",
        "11:30 31/03/2024 EDT",
        "March 31st, 2024 at 3:30PM",
        "31.03.2024, 17:30 Uhr MESZ",
        "31 mars 2024 à 21h00 +05:30",
        "31 de marzo de 2024, 3:30 p. m.",
        "31 марта 2024 г., 18:30 MSK",
        "2024年3月31日 下午3:30",
        "2024年3月31日15時30分",
        "2024. 3. 31. 오후 3:30",
        "2024-04-01 1am ACST",
        "20240331T153000Z",
        "2024-091T15:30Z",
        "20240331153000",
        "1711899000",
        "1711899000000",
        "45382,645833333333",
    ],
)
def test_parse_timestamps_reads_each_format(cell):
    assert parse_column(cell).seconds[0] == pytest.approx(EXPECTED_SECONDS, abs=1e-3)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.lists(st.datetimes(datetime(2001, 1, 1), datetime(2060, 1, 1)), min_size=1, max_size=4),
    st.sampled_from(["en", "es", "fr", "de", "pt", "it", "pl", "cs", "ru", "tr", "fi", "el", "ca"]),
    st.sampled_from(["d MMM y, HH:mm:ss", "EEEE, d MMMM y HH:mm:ss", "EEE d MMM yy H.mm.ss"]),
)
def test_parse_timestamps_inverts_localized_formatting(moments, locale, pattern):
    cells = [format_datetime(moment, pattern, locale=locale) for moment in moments]
    expected = [moment.replace(tzinfo=UTC, microsecond=0).timestamp() for moment in moments]
    assert parse_column(*cells).seconds.tolist() == expected


@pytest.mark.parametrize(
    "cells",
    [
        ("23-12-30", "24-01-02", "24-01-15"),
        ("24/01/31", "24/02/01", "24/02/15"),
        ("15/12/23", "14/01/24", "13/02/24"),
        ("31.12.99", "01.01.00", "02.01.00"),
        ("2/1/2024", "1/2/2024", "13/2/2024"),
        ("2024-03-01 10:00 EST", "2024-03-01 08:00 PST", "2024-03-01 12:00 EST"),
        ("2024-11-03 01:50 CDT", "2024-11-03 01:10 CST", "2024-11-03 01:20 CST"),
        ("2024-03-01 10:00 IST", "2024-03-01 10:01 IST", "2024-03-03 10:00 CST"),
        ("1700000000000", "1700000001", "45400"),
        ("1700000000", "2024-01-01", "45400.5"),
        ("5", "40000", "1000000"),
        ("30 Dec 09:00", "2 Jan 09:00", "1 Feb 09:00"),
        ("5 Jan", "1 Sep", "20 Dec"),
        ("9:05", "10:00", "1:00 PM"),
        ("5 listopada 2024", "1 studenoga 2024", "1 prosinca 2024"),
        ("2024-03-01 10:5:30", "2024-03-01 10:6:00", "2024-03-01 10:10:0"),
    ],
)
def test_parse_timestamps_orders_a_column(cells):
    assert get_order(*cells) == [0, 1, 2]


@pytest.mark.parametrize(
    ("cells", "index", "message"),
    [
        (("1/2/2024", "2/1/2024"), 0, "day first or month first"),
        (("15/12/14", "14/12/15"), 0, "start with its year"),
        (("2024-03-01 10:00 UTC", "2024-03-01 12:00 CST"), 1, "time zone"),
        (("2024-03-01 10:00 XYZT", "2024-03-01 12:00 UTC"), 0, "time zone"),
        (("1 Sep", "1 Feb", "1 Dec", "1 Apr", "1 Oct"), 0, "no year"),
        (("13/1/2024", "1/13/2024"), 1, "is no date"),
        (("1 Feb 2024", "2 Feb"), 1, "is no date"),
        (("2024-03-01 10:00", "2024-03-01 10:75"), 1, "is no date"),
        (("2024-03-01", "1" * 5000), 1, "is no date"),
    ],
)
def test_parse_timestamps_rejects_an_ambiguous_or_invalid_column(cells, index, message):
    with pytest.raises(TimestampError, match=message) as raised:
        parse_column(*cells)
    assert raised.value.index == index


def test_parse_timestamps_ignores_ambiguity_between_groups():
    cells = "1/2/2024 10:00 UTC", "2/1/2024 12:00 CST"
    assert np.isfinite(parse_column(*cells, groups=[0, 1]).seconds).all()


def test_parse_timestamps_returns_nan_with_allow_invalid():
    seconds = parse_column("soon", "", "2024-03-31T15:30Z", allow_invalid=True).seconds
    np.testing.assert_array_equal(seconds, [np.nan, np.nan, EXPECTED_SECONDS])
