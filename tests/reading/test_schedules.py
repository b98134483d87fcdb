"""Times in several columns or across the top, and periods that are not what they seem."""

import random
from datetime import UTC, datetime, timedelta, timezone

import pytest
from reading.exports import CELLS, HOUR, START, as_csv, frame_of, refusal, rows_of, saved, traffic

from celltide import CelltideError, Forecaster, read
from celltide.data.reading import read_long_periods

ROWS = traffic()
DAY = 24 * HOUR
DAYS = traffic(periods=20, period=DAY)
QUARTERS = traffic(periods=200, period=HOUR / 4)


@pytest.mark.parametrize(
    ("names", "time"),
    [
        ("DATE_ID,HOUR_ID,MIN_ID", lambda t: f"{t:%F},{t.hour},{t.minute}"),
        ("Tag,Std,Viertel", lambda t: f"{t:%d.%m.%Y,%H,%M}"),
        ("Year,Month,Day,Hour,Minute", lambda t: f"{t.year},{t.month},{t.day},{t.hour},{t.minute}"),
        ("Time,Minute", lambda t: f"{t:%F %H}:00:00,{t.minute}"),
        ("Date,Hour,Time", lambda t: f"{t:%F},{t.hour},{t:%H:%M}"),
        ("Date,Slot", lambda t: f"{t:%F,%H:%M}-{t + HOUR / 4:%H:%M}"),
        ("Period", lambda t: f"{t:%F %H:%M} ~ {t + HOUR / 4:%F %H:%M}"),
    ],
)
def test_quarters_in_several_columns(tmp_path, names, time):
    assert rows_of(saved(tmp_path, as_csv(QUARTERS, f"Cell,{names},Bytes", time))) == QUARTERS


@pytest.mark.parametrize(
    "time",
    [
        lambda t: f"{t:%F},{t.hour}",
        lambda t: f"{t:%F},{t.hour + 1}",
        lambda t: f"{t:%F},H{t:%H}",
        lambda t: f"{t:%F},{t.hour}-{t.hour + 1}",
        lambda t: f"{t:%F},{t:%H}:00 - {t:%H}:59",
        lambda t: f"{t:%F},{t:%H}:00-{t.hour + 1:02}:00",
    ],
)
def test_hours_under_any_name(tmp_path, time):
    assert rows_of(saved(tmp_path, as_csv(ROWS, "Cell,Date,Godzina,Bytes", time))) == ROWS


@pytest.mark.parametrize("hours", [1, 4, 6])
def test_a_few_ranges_are_no_offsets(tmp_path, hours):
    rows = traffic(periods=4, period=hours * HOUR)
    text = as_csv(rows, time=lambda t: f"{t:%F %H:%M}-{t.hour + hours:02}:00")
    assert rows_of(saved(tmp_path, text)) == rows


def test_an_offset_is_no_range(tmp_path):
    rows = traffic(start=START.replace(tzinfo=timezone(-5 * HOUR)))
    assert rows_of(saved(tmp_path, as_csv(rows, time=lambda t: f"{t:%F %H:%M}-05:00"))) == rows


def test_small_numbers_beside_dates_are_no_hours(tmp_path):
    chance = random.Random(0)
    text = as_csv(DAYS, "Cell,Date,Users,y", lambda t: f"{t:%F},{chance.randint(0, 23)}")
    assert rows_of(saved(tmp_path, text)) == DAYS
    classes = [
        (cell, f"{time:%F},{qci}", y + qci) for cell, time, y in DAYS for qci in range(1, 10)
    ]
    assert "has different values" in refusal(saved(tmp_path, as_csv(classes, "Cell,Date,QCI,y")))


@pytest.mark.parametrize("label", ["", "slot "])
def test_an_unread_time_is_not_blamed_on_conflicts(tmp_path, label):
    rows = [row for row in ROWS if 1 <= row[1].hour <= 5]
    path = saved(tmp_path, as_csv(rows, "Cell,Date,Slot,y", lambda t: f"{t:%F},{label}{t.hour}"))
    message = refusal(path)
    assert "`time_col='Date,Slot'`" in message
    assert "line 2" in message
    assert "`conflicts" not in message
    assert rows_of(path, time_col="Date,Slot") == rows


def test_the_advice_on_an_unread_minute_works(tmp_path):
    text = as_csv(QUARTERS, "Cell,Time,Quarter,y", lambda t: f"{t:%F %H}:00,{t.minute}")
    assert "`time_col='Time,Quarter'`" in refusal(saved(tmp_path, text))
    assert rows_of(saved(tmp_path, text), time_col="Time,Quarter") == QUARTERS


def test_dates_and_hours_across_the_top(tmp_path):
    pivot = frame_of(DAYS).pivot("ds", index="unique_id").rename({"unique_id": "Row Labels"})
    assert rows_of(pivot) == DAYS
    lines = pivot.write_csv(separator=";").splitlines()
    lines = ["Sum of Traffic;Column Labels", lines[0] + ";Grand Total", *lines[1:], "Grand Total;9"]
    assert rows_of(saved(tmp_path, "\n".join(lines) + "\n")) == DAYS
    for spelling in ("{}", "{:02}:00"):
        lines = ["Cell,Date," + ",".join(map(spelling.format, range(24)))]
        for first in range(0, len(ROWS), 24):
            cell, time, _ = ROWS[first]
            lines.append(f"{cell},{time:%F}," + ",".join(str(y) for *_, y in ROWS[first:][:24]))
        assert rows_of(saved(tmp_path, "\n".join(lines))) == ROWS


@pytest.mark.parametrize("hours", [[18, 19, 20, 21, 9], [18, 21], [21] * 30 + [20]])
def test_a_busy_hour_report_is_daily(hours):
    rows = [
        (cell, time + hours[at % len(hours)] * HOUR, y) for at, (cell, time, y) in enumerate(DAYS)
    ]
    assert rows_of(frame_of(rows)) == rows_of(frame_of(rows), freq="1d") == DAYS


@pytest.mark.parametrize("spelling", ["%F", "%Y-%m", "%b %Y", "%b-%y", "%Y-%m-28 23:00"])
def test_months_are_no_days(tmp_path, spelling):
    rows = [("a", datetime(2026, month, 1), float(month)) for month in (1, 2, 4, 5, 6)]
    path = saved(tmp_path, as_csv(rows, "Cell,When,Traffic", lambda t: t.strftime(spelling)))
    assert "a month" in refusal(path)
    assert "a month" in refusal(path, freq="1d")
    panel = read_long_periods(path)
    assert panel.notes.reported_by == "month"
    days = (datetime(2026, 1, 1) + day * DAY for day in range(181))
    assert panel.to_frame().rows() == [("a", day, day.month) for day in days if day.month != 3]


@pytest.mark.parametrize("spelling", ["%F", "%G-W%V"])
def test_weeks_are_no_days(tmp_path, spelling):
    rows = traffic(["a"], 5, datetime(2026, 3, 9), 7 * DAY)
    path = saved(tmp_path, as_csv(rows, time=lambda t: t.strftime(spelling)))
    assert "a week" in refusal(path)
    expected = [(cell, time + day * DAY, y) for cell, time, y in rows for day in range(7)]
    assert read_long_periods(path).to_frame().rows() == expected


@pytest.mark.parametrize("freq", [None, "5min"])
@pytest.mark.parametrize("offsets", [(7, 68, 290), (0, 60, 120), (0, 150, 150)])
@pytest.mark.parametrize("jitter", [0, 3])
def test_polls_at_their_own_offsets(freq, offsets, jitter):
    rows, chance = traffic(period=HOUR / 12), random.Random(0)
    late = dict(zip(CELLS, offsets, strict=True))
    polls = [
        (cell, time + timedelta(seconds=late[cell] + chance.randint(-jitter, jitter)), y)
        for cell, time, y in rows
    ]
    assert rows_of(frame_of(polls), freq=freq) == rows


def test_a_cell_that_is_locked_every_night_keeps_its_days():
    hours = [(cell, time, 2.0) for cell, time, _ in traffic(["always", "locked"], 24 * 8)]
    rows = [row for row in hours if row[0] == "always" or row[1].hour >= 6]
    outage = [("locked", START + 4 * DAY + hour * HOUR, 2.0) for hour in range(10, 16)]
    days = rows_of(frame_of([row for row in rows if row not in outage]), freq="1d")
    assert [y for cell, _, y in days if cell == "always"] == [48] * 8
    assert days[8:] == [("locked", START + day * DAY, 36) for day in range(8) if day != 4]


@pytest.mark.parametrize("ahead", [4, 52, 500])
def test_one_row_ahead_does_not_move_the_end(ahead):
    late = ROWS[-1][1] + ahead * HOUR
    panel = read(frame_of([*ROWS, ("007", late, 5.0)]))
    assert (panel.to_frame().rows(), panel.notes.stray_rows) == (ROWS, 1)
    resumed = sorted([*ROWS, *((cell, late, 5.0) for cell in CELLS)])
    assert rows_of(frame_of(resumed)) == resumed


def test_one_row_ahead_of_a_single_cell():
    assert rows_of(frame_of([*ROWS[:72], ("007", ROWS[71][1] + 52 * HOUR, 5.0)])) == ROWS[:72]


def test_one_fixed_offset_before_the_clocks_change(tmp_path):
    def export(first_day, hours_east=1):
        start = datetime(2026, 3, first_day, tzinfo=timezone(hours_east * HOUR))
        return saved(tmp_path, as_csv(traffic(["a"], start=start)))

    def last_forecast(path, country=None, **options):
        forecaster = Forecaster(method="seasonal-naive", country=country).fit(path, **options)
        return forecaster.predict(horizon=24)["ds"][-1]

    with pytest.raises(CelltideError, match=r"\+01:00.*`timezone=Europe/"):
        last_forecast(export(26))
    in_rome = last_forecast(export(26), "IT")
    assert in_rome.isoformat() == "2026-03-30T00:00:00+02:00"
    assert last_forecast(export(26), timezone="Europe/Rome") == in_rome
    assert last_forecast(export(26), "NG").isoformat() == "2026-03-29T23:00:00+01:00"
    assert last_forecast(export(11)).isoformat() == "2026-03-14T23:00:00+01:00"
    assert last_forecast(export(26, 8)).astimezone(UTC) == datetime(2026, 3, 29, 15, tzinfo=UTC)


def test_weeks_and_months_that_are_dated_by_their_end():
    months = frame_of([("a", datetime(2026, month, 1), 1.0) for month in (2, 3, 4)])
    weeks = frame_of(traffic(["a"], 5, datetime(2026, 1, 8), 7 * DAY))
    for frame in (months, weeks):
        assert read_long_periods(frame.rename({"ds": "End Date"})).grid.start == datetime(
            2026, 1, 1
        )
