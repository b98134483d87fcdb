import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reading.exports import HOUR, START, as_csv, frame_of, refusal, rows_of, saved, traffic

from celltide import read

ROWS = traffic()
ROME = ZoneInfo("Europe/Rome")
MINUTE = timedelta(minutes=1)


def in_utc(rows):
    return [(cell, time.astimezone(UTC), y) for cell, time, y in rows]


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y-%m-%dT%H:%M:%S.000", "%Y/%m/%d %H:%M", "%Y%m%d%H%M", "%Y%m%d%H", "%Y%m%dT%H%M%S"),
        *("%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M:%S %p", "%d.%m.%y %H:%M", "%m/%d/%y %H:%M"),
        *("%y/%m/%d %H:%M", "%d-%b-%y %H.%M.%S", "%a %B %d %Y %I%p", "%Y-%m-%d %H"),
    ],
)
def test_spellings(tmp_path, spelling):
    assert rows_of(saved(tmp_path, as_csv(ROWS, time=lambda t: t.strftime(spelling)))) == ROWS


def test_spreadsheet_day_numbers(tmp_path):
    days = as_csv(ROWS, time=lambda t: f"{(t - datetime(1899, 12, 30)) / (24 * HOUR):.6f}")
    assert rows_of(saved(tmp_path, days)) == ROWS


@pytest.mark.parametrize("scale", [1, 10**3, 10**6, 10**9])
@pytest.mark.parametrize("year", [2026, 2034])
def test_epochs_are_utc(tmp_path, scale, year):
    rows = traffic(start=datetime(year, 3, 11, tzinfo=UTC))
    assert (
        rows_of(saved(tmp_path, as_csv(rows, time=lambda t: str(int(t.timestamp()) * scale))))
        == rows
    )


def test_day_or_month(tmp_path):
    def path(rows, spelling):
        return saved(tmp_path, as_csv(rows, time=lambda t: t.strftime(spelling)))

    day = traffic(periods=24, start=datetime(2026, 4, 3))
    assert "`time_format" in refusal(path(day, "%d/%m/%Y %H:%M"))
    assert rows_of(path(day, "%d/%m/%Y %H:%M"), time_format="%d/%m/%Y %H:%M") == day
    assert rows_of(path(day, "%m/%d/%Y %H:%M"), time_format="%m/%d/%Y") == day
    assert rows_of(path(day, "%Hh on day %j of %Y"), time_format="%Hh on day %j of %Y") == day
    days = traffic(start=datetime(2026, 4, 3))
    assert rows_of(path(days, "%d/%m/%Y %H:%M")) == rows_of(path(days, "%m/%d/%Y %H:%M")) == days
    months = [("a", datetime(2026, month, 1), 1.0) for month in range(1, 13)]
    assert "`time_format" in refusal(path(months, "%d/%m/%Y"))


def test_times_that_mark_the_end(tmp_path):
    assert (
        rows_of(saved(tmp_path, as_csv(ROWS, "Cell,End Time,y", lambda t: str(t + HOUR)))) == ROWS
    )
    both = as_csv(ROWS, "Cell,End Time,Start Time,y", lambda t: f"{t + HOUR},{t}")
    assert rows_of(saved(tmp_path, both)) == ROWS


@given(st.integers(1, 1440), st.sets(st.integers(2, 80), max_size=60), st.integers(0, 1439))
def test_any_period_with_any_gaps(minutes, steps, phase):
    times = [START + (phase + minutes * step) * MINUTE for step in sorted({0, 1, *steps})]
    rows = [("a", time, 1.0) for time in times]
    panel = read(frame_of(rows), freq=f"{minutes}min")
    assert panel.grid.period == minutes * MINUTE
    assert panel.to_frame().rows() == rows


@pytest.mark.parametrize("minutes", [1, 7, 15, 59, 60, 100, 1440])
def test_the_period_is_found(minutes):
    rows = traffic(period=minutes * MINUTE)
    del rows[5:9]
    assert rows_of(frame_of(rows)) == rows


def test_one_observation_needs_a_period():
    assert "`freq`" in refusal(frame_of(ROWS[:1]))
    assert read(frame_of(ROWS[:1]), freq="1h").grid.period == HOUR
    assert read(frame_of([ROWS[0], ROWS[3]]), freq="1h").periods == 4
    assert "not a multiple" in refusal(frame_of(ROWS), freq="15min")
    assert "1d" in refusal(frame_of(traffic(period=168 * HOUR)))


@pytest.mark.parametrize("unit", [timedelta(milliseconds=1), timedelta(seconds=7), MINUTE])
def test_jitter(unit):
    chance = random.Random(0)
    assert rows_of(frame_of([(c, t + chance.randint(-2, 2) * unit, y) for c, t, y in ROWS])) == ROWS


@pytest.mark.parametrize(
    "time",
    [datetime(1970, 1, 1), datetime(2062, 3, 11), datetime(9999, 12, 31), START + 617 * MINUTE],
)
def test_a_stray_time_is_left_out(time):
    panel = read(frame_of([*ROWS, ("007", time, 5.0)]))
    assert panel.to_frame().rows() == ROWS
    assert panel.notes.stray_rows == 1
    assert str(time) in panel.notes.remarks[0]


def test_a_long_outage_loses_nothing():
    rows = sorted(ROWS + traffic(start=START + 400 * 24 * HOUR))
    assert rows_of(frame_of(rows)) == rows


def across(month, day, period=HOUR):
    rows = traffic(periods=200, start=datetime(2026, month, day - 1, tzinfo=UTC), period=period)
    return [(cell, time.astimezone(ROME), y) for cell, time, y in rows]


@pytest.mark.parametrize("change", [(3, 29), (10, 25)])
@pytest.mark.parametrize("period", [HOUR, 15 * MINUTE])
@pytest.mark.parametrize("order", [lambda r: r, lambda r: r[::-1], lambda r: r + r])
def test_days_of_23_and_25_hours(tmp_path, change, period, order):
    rows = across(*change, period)
    path = saved(tmp_path, as_csv(order(rows), time=lambda t: f"{t:%F %T}"))
    assert in_utc(rows_of(path, timezone="Europe/Rome")) == in_utc(rows)


def test_a_repeated_hour_in_no_order_is_not_guessed(tmp_path):
    rows = across(10, 25)
    shuffled = random.Random(0).sample(rows, len(rows))
    path = saved(tmp_path, as_csv(shuffled, time=lambda t: f"{t:%F %T}"))
    panel = read(path, timezone="Europe/Rome")
    others = [row for row in rows if (row[1].day, row[1].hour) != (25, 2)]
    assert in_utc(panel.to_frame().rows()) == in_utc(others)
    assert "6 rows" in panel.notes.remarks[0]
    assert "`timezone`" in refusal(path)


def test_a_time_that_never_was():
    rows = traffic(start=datetime(2026, 3, 28))
    assert "skipped 2026-03-29 02:00" in refusal(frame_of(rows), timezone="Europe/Rome")
    assert "`timezone`" in refusal(frame_of(rows), timezone="Rome")


def test_zones_are_kept(tmp_path):
    rows = across(10, 25)
    zoned = frame_of(in_utc(rows)).with_columns(pl.col("ds").dt.convert_time_zone("Europe/Rome"))
    assert read(zoned).to_frame().equals(zoned)
    offsets = rows_of(saved(tmp_path, as_csv(rows)))
    assert [time.isoformat() for _, time, _ in offsets] == [t.isoformat() for _, t, _ in rows]
    days = traffic(periods=9, start=datetime(2026, 10, 20, tzinfo=ROME), period=24 * HOUR)
    assert rows_of(saved(tmp_path, as_csv(days)), timezone="Europe/Rome") == days
    elapsed = across(10, 25, 2 * HOUR)
    assert rows_of(saved(tmp_path, as_csv(elapsed))) == in_utc(elapsed)


def test_local_days_are_summed_whole():
    rows = [("a", time.astimezone(UTC), 1.0) for _, time, _ in across(10, 25)[:72]]
    days = rows_of(frame_of(rows), timezone="Europe/Rome", freq="1d")
    assert days[1:] == [
        ("a", datetime(2026, 10, 25, tzinfo=ROME), 25.0),
        ("a", datetime(2026, 10, 26, tzinfo=ROME), 24.0),
    ]


@pytest.mark.parametrize(("how", "expected"), [("sum", 22), ("mean", 5.5), ("max", 7)])
def test_a_partly_observed_period_is_a_gap(how, expected):
    rows = [("a", START + 15 * step * MINUTE, float(step)) for step in range(1, 15) if step != 9]
    assert rows_of(frame_of(rows), freq="1h", aggregate=how) == [("a", START + HOUR, expected)]


def test_a_nearly_whole_period_is_scaled_up():
    rows = [("a", START + step * HOUR, 2.0) for step in range(24) if step != 9]
    assert rows_of(frame_of(rows), freq="1d") == [("a", START, pytest.approx(48))]


def test_hours_among_quarters():
    hourly = [("a", START + step * HOUR, 4.0) for step in range(24)]
    quarters = [("a", START + (96 + step) * 15 * MINUTE, 1.0) for step in range(96)]
    assert "`freq=1h`" in refusal(frame_of(hourly + quarters))
    assert [y for *_, y in rows_of(frame_of(hourly + quarters), freq="1h")] == [4.0] * 48
    assert rows_of(frame_of(hourly + quarters), freq="15min") == hourly + quarters


@pytest.mark.parametrize("spelling", ["{}", "{:02}:00"])
@pytest.mark.parametrize("first", [0, 1])
def test_hours_from_1_to_24_are_the_same_day_as_hours_from_0_to_23(tmp_path, spelling, first):
    rows = [
        f"a,2026-03-{day},{spelling.format(hour + first)},{hour}"
        for day in (13, 14)
        for hour in range(24)
    ]
    (tmp_path / "hours.csv").write_text("\n".join(["Cell,Date,Hour,Traffic", *rows]))
    table = read(tmp_path / "hours.csv").to_frame()
    assert table["ds"].dt.hour().to_list() == table["y"].to_list()
    assert table["ds"].dt.day().to_list() == [13] * 24 + [14] * 24


def test_netact_puts_the_month_before_a_dot(tmp_path):
    def path(rows):
        header = "LNCEL name,PERIOD_START_TIME,y"
        return saved(tmp_path, as_csv(rows, header, lambda t: f"{t:%m.%d.%Y %T}", separator=";"))

    assert rows_of(path(ROWS)) == ROWS
    assert "`time_format" in refusal(path(ROWS[:24]))
