import bz2
import gzip
import lzma
import shutil
import zipfile

import openpyxl
import polars as pl
import pytest
from reading.exports import CELLS, as_csv, refusal, rows_of, saved, traffic

from celltide import read
from celltide.io import limits

ROWS = traffic()


@pytest.mark.parametrize("packer", [gzip, bz2, lzma])
def test_packed_files_whole_and_cut_short(tmp_path, packer):
    packed = packer.compress(as_csv(ROWS).encode())
    assert rows_of(saved(tmp_path, packed)) == ROWS
    assert "damaged" in refusal(saved(tmp_path, packed[:-20]))


@pytest.mark.parametrize("archive", [None, "zip", "gztar"])
def test_one_file_for_each_cell(tmp_path, archive):
    (folder := tmp_path / "in").mkdir()
    for cell in CELLS:
        lines = [f"{time},{y}" for name, time, y in ROWS if name == cell]
        saved(folder, gzip.compress("\n".join(["Time,Bytes", *lines]).encode()), f"{cell}.csv.gz")
    saved(folder, "Time,Bytes\n", "quiet.csv")
    saved(folder, b"\0\1", ".DS_Store")
    saved(folder, "What these are, since 2026", "README.txt")
    panel = read(shutil.make_archive(tmp_path / "all", archive, folder) if archive else folder)
    assert panel.to_frame().rows() == ROWS
    assert "quiet.csv" in panel.notes.remarks[0]


def test_files_of_different_formats_and_measures(tmp_path):
    pl.DataFrame(ROWS[:99], ["unique_id", "ds", "y"], orient="row").write_parquet(tmp_path / "a")
    saved(tmp_path, as_csv(ROWS[90:], "Cell,Time,y", lambda t: f"{t:%d/%m/%Y %H:%M}"), "b")
    assert rows_of(tmp_path) == ROWS
    saved(tmp_path, as_csv(traffic(["x"]), "Cell,Time,Users"), "c")
    assert "'Users'" in refusal(tmp_path)
    assert "Parquet" in refusal(saved(tmp_path, (tmp_path / "a").read_bytes()[:-9]))
    assert "no such file" in refusal(tmp_path / "absent.csv")


def test_archives_that_grow_too_much_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "EXPANSION_FROM", 1 << 20)
    content = as_csv(ROWS[:1] * 200_000)
    assert "250-fold" in refusal(saved(tmp_path, gzip.compress(content.encode())))
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.csv", content)
    assert "250-fold" in refusal(tmp_path / "a.zip")
    nested = as_csv(ROWS).encode()
    for _ in range(5):
        nested = gzip.compress(nested)
    assert "nested" in refusal(saved(tmp_path, nested))


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_workbook_as_a_report(tmp_path):
    rows = [(cell, time, y / 7e9) for cell, time, y in ROWS]
    header = [["Report"], [], ["Cell", "Date", "Time", "Volume"], [None, None, None, "KPI_1"]]
    body = [(cell, time.date(), time.time(), y) for cell, time, y in rows]
    path = workbook(
        tmp_path / "a.xlsx",
        About=[["Made", ROWS[0][1]]],
        First=header + body[:100],
        Second=header + body[100:] + [["Total", None, None, 5]],
    )
    found = rows_of(path, value_col="kpi_1")
    assert [row[:2] for row in found] == [row[:2] for row in rows]
    assert [row[2] for row in found] == pytest.approx([row[2] for row in rows], rel=1e-14, abs=0)
    assert rows_of(saved(tmp_path, gzip.compress(path.read_bytes()))) == found


def test_sheets_that_differ_are_listed(tmp_path):
    bad = [("Cell", "Time", "UL"), *ROWS[:5], ("007", ROWS[5][1], "many")]
    path = workbook(tmp_path / "a.xlsx", Down=[("Cell", "Time", "DL"), *ROWS], Up=bad)
    assert "'Down', 'Up'; choose with `sheet`" in refusal(path)
    assert rows_of(path, sheet="down") == ROWS
    assert "sheet 'Up', row 7: 'many'" in refusal(path, sheet="Up")
