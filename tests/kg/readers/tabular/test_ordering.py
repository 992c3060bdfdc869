from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kg.errors import InputError
from kg.readers.tabular.ordering import order_by_time
from kg.readers.tabular.sheets import Sheet

START = datetime(2024, 3, 31, 11, 59, 58, tzinfo=UTC)  # the day exceeds 12, so it is unambiguous
GAPS = st.lists(st.sampled_from([0, 1, 59, 61, 3599, 43_200, 86_400, 31 * 86_400]), max_size=8)


def compute_order(times, learners=None):
    sheet = Sheet(Path("views.csv"), pl.DataFrame({"time": times}).with_row_index("row", 2))
    return order_by_time(sheet, np.array(learners or [0] * len(times))).tolist()


@pytest.mark.parametrize(
    "time_format",
    [
        "%Y-%m-%d %H:%M:%S",
        "%Y/%m/%d %H:%M:%S,000",
        "%m/%d/%Y %I:%M:%S %p",
        "%d.%m.%y %H:%M:%S",
        "%a %d/%m/%Y %H:%M:%S",
        "%H:%M:%S %d.%m.%Y",
        "%I:%M:%S %p, %d/%m/%Y",
        "%a %b %d %H:%M:%S %Y",
        "%d-%b-%y %H:%M:%S",
    ],
)
@given(gaps=GAPS, rng=st.randoms())
def test_order_by_time_sorts_by_learner_and_time(time_format, gaps, rng):
    views = [(rng.randrange(2), int(seconds)) for seconds in np.cumsum([0, *gaps])]
    rng.shuffle(views)
    times = [(START + timedelta(seconds=seconds)).strftime(time_format) for _, seconds in views]
    expected = sorted(range(len(views)), key=views.__getitem__)
    assert compute_order(times, [learner for learner, _ in views]) == expected


def test_order_by_time_uses_time_zones_and_fractional_seconds():
    zones = [timezone(timedelta(minutes=minutes)) for minutes in (-210, 0, 345)]
    moments = [START - timedelta(milliseconds=250 * step) for step in range(3)]
    times = [
        moment.astimezone(zone).isoformat() for moment, zone in zip(moments, zones, strict=True)
    ]
    assert compute_order(times) == [2, 1, 0]


def test_order_by_time_rejects_an_ambiguous_date_with_a_weekday():
    with pytest.raises(InputError, match="day first or month first"):
        compute_order(["Thu 1/2/2024 09:00", "Tue 2/1/2024 09:00"])
