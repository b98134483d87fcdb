"""One table, saved in any mix of the forms that exports take, reads the same."""

import csv
import gzip
import io
import shutil
from itertools import accumulate

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl.utils.datetime import CALENDAR_MAC_1904
from reading.exports import HOUR, saved, wavy

from celltide import read

CELLS = ("007", "Forlì 3", "Москва")
HOURS = 30
ROWS = wavy(CELLS, HOURS)

TIMES = {
    "Start Time": lambda t: [t],
    "End Time": lambda t: [t + HOUR],
    "Period": lambda t: [f"{t:%F %H:%M}-{t + HOUR:%H:%M}"],
    "Date,Time": lambda t: [t.date(), t.time()],
    "Date,Interval": lambda t: [f"{t:%d.%m.%Y}", f"{t:%H}:00 - {t:%H}:59"],
    "DATE_ID,HOUR_ID,MIN_ID": lambda t: [f"{t:%Y%m%d}", t.hour, 0],
}
VALUES = {
    "plain": lambda y: y,
    "decimal comma": lambda y: f"{y:,.2f}".translate(str.maketrans(",.", ".,")),
    "units": lambda y: f"{y / 1000:.5f} GB" if y > 1500 else f"{y} MB",
}
FORMS = st.fixed_dictionaries(
    {
        "time": st.sampled_from(list(TIMES)),
        "value": st.sampled_from(list(VALUES)),
        "extras": st.sets(
            st.sampled_from(["title", "totals", "unreliable", "ahead", "spaces", "running", "open"])
        ),
        "format": st.sampled_from([",", ";", "\t", "xlsx", "1904"]),
        "encoding": st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
        "parts": st.integers(1, 3),
        "packing": st.sampled_from([None, "gzip", "zip", "tar"]),
    }
)


def table_in(form):
    extras, rows = form["extras"], ROWS
    if "running" in extras:
        # A total is read at the start of each hour, which is the end of the one before.
        shift = HOUR if form["time"] == "End Time" else 0 * HOUR
        rows = []
        for first in range(0, len(ROWS), HOURS):
            cell, start, _ = ROWS[first]
            totals = accumulate((y for *_, y in ROWS[first:][:HOURS]), initial=500.25)
            rows += [(cell, start + at * HOUR - shift, y) for at, y in enumerate(totals)]
    rows = [(*row, "Reliable") for row in rows]
    if "totals" in extras:
        rows += [("Total", time, 9999.25, "Reliable") for _, time, _ in ROWS[:HOURS]]
    if "unreliable" in extras:
        rows.insert(5, (*rows[5][:2], 3.25, "Unreliable"))
    if "ahead" in extras:
        rows.append((CELLS[0], ROWS[-1][1] + 52 * HOUR, 1000.25, "Reliable"))
    header = ["Cell Name", *form["time"].split(","), "Reliability", "Traffic"]
    body = [
        [
            cell.replace(" ", "\u00a0") if "spaces" in extras and at % 2 else cell,
            *TIMES[form["time"]](time),
            reliability,
            VALUES[form["value"]](y),
        ]
        for at, (cell, time, y, reliability) in enumerate(rows)
    ]
    titles = [["Cell traffic"], ["Saved", "2026-03-14 08:00:12"], []] if "title" in extras else []
    return [[*titles, header, *body[part :: form["parts"]]] for part in range(form["parts"])]


def files_in(form, parts):
    if form["format"] in ("xlsx", "1904"):
        book = openpyxl.Workbook()
        if form["format"] == "1904":
            book.epoch = CALENDAR_MAC_1904
        for rows in parts:
            sheet = book.create_sheet()
            for row in rows:
                sheet.append(row)
        book.save(stream := io.BytesIO())
        return [stream.getvalue()]
    files = []
    for rows in parts:
        csv.writer(text := io.StringIO(), delimiter=form["format"]).writerows(rows)
        content = text.getvalue().rstrip() if "open" in form["extras"] else text.getvalue()
        files.append(content.encode(form["encoding"]))
    return files


@settings(max_examples=50)
@given(FORMS)
def test_any_mix_of_forms_reads_the_same(tmp_path_factory, form):
    folder = source = tmp_path_factory.mktemp("mix")
    for number, content in enumerate(files_in(form, table_in(form))):
        saved(folder, gzip.compress(content) if form["packing"] == "gzip" else content, f"{number}")
    saved(folder, "Cell Name,Sta", "next.csv.part")
    if form["packing"] in ("zip", "tar"):
        source = shutil.make_archive(folder, form["packing"], folder)
    found = read(source, kind="cumulative" if "running" in form["extras"] else None).to_frame()
    assert found.drop("y").rows() == [row[:2] for row in ROWS]
    assert found["y"].to_list() == pytest.approx([y for *_, y in ROWS])
