import re
import zipfile

import openpyxl
import pytest
import xlwt
from odf import opendocument, table, text
from openpyxl.utils.datetime import CALENDAR_MAC_1904, to_excel
from reading.exports import HOUR, refusal, rows_of, traffic

from celltide import read

ROWS = traffic(periods=30)
HEADER = ("Cell", "Time", "Load")
PERCENTS = [(cell, time, round(y / 30, 2)) for cell, time, y in ROWS]


def book_of(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


def written(book, folder):
    book.save(folder / "report.xlsx")
    return folder / "report.xlsx"


def as_xlsx(folder, code="0.00%", scale=100):
    """Away from the sheet's corner, with each cell's name merged over its rows."""
    rows = [(None, cell, time, y / scale) for cell, time, y in PERCENTS]
    book = book_of(Data=[(), (None, *HEADER), *rows])
    for cell in book["Data"]["D"][2:]:
        cell.number_format = code
    book["Data"].merge_cells("B3:B32")
    return written(book, folder)


def as_xls(folder):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Data", cell_overwrite_ok=True)
    for column, name in enumerate(HEADER, 1):
        sheet.write(1, column, name)
    styles = [xlwt.easyxf(num_format_str=code) for code in ("@", "yyyy-mm-dd hh:mm", "0.0%")]
    for row, (cell, time, y) in enumerate(PERCENTS, 2):
        for column, (entry, style) in enumerate(zip((cell, time, y / 100), styles, strict=True), 1):
            sheet.write(row, column, entry, style)
    sheet.write_merge(2, 31, 1, 1, "007")
    book.save(folder / "report.xls")
    return folder / "report.xls"


def as_ods(folder):
    def words(entry, **more):
        cell = table.TableCell(valuetype="string", **more)
        cell.addElement(text.P(text=str(entry)))
        return cell

    rows = [list(map(words, HEADER))]
    for cell, time, y in PERCENTS:
        name = table.CoveredTableCell() if cell == "007" else words(cell)
        rows.append([name, words(time), table.TableCell(valuetype="percentage", value=y / 100)])
    rows[1][0] = words("007", numberrowsspanned=30)
    sheet = table.Table(name="Data")
    for cells in rows:
        sheet.addElement(row := table.TableRow())
        for cell in cells:
            row.addElement(cell)
    book = opendocument.OpenDocumentSpreadsheet()
    book.spreadsheet.addElement(sheet)
    book.save(folder / "report.ods")
    return folder / "report.ods"


@pytest.mark.parametrize("save", [as_xlsx, as_xls, as_ods])
def test_percentages_and_merged_ids_read_as_shown(tmp_path, save):
    panel = read(save(tmp_path))
    assert panel.to_frame().rows() == PERCENTS
    assert panel.counters[0].kind == "percent"


@pytest.mark.parametrize(
    ("code", "scale"), [("0%", 100), ("[Red]0.0 %", 100), ('0.00"%"', 1), ("0\\%", 1)]
)
def test_a_percent_sign_that_is_only_a_label(tmp_path, code, scale):
    assert rows_of(as_xlsx(tmp_path, code, scale)) == PERCENTS


@pytest.mark.parametrize("stored", [b"<v />", b"<v>0</v>"])
def test_formulas_without_a_value_are_counted(tmp_path, stored):
    rows = [(*row[:2], "=1+2") if 3 <= at <= 4 else row for at, row in enumerate(ROWS)]
    path = written(book_of(Data=[HEADER, *rows]), tmp_path)
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(tmp_path / "new.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, re.sub(rb"<v ?/>|<v></v>", stored, old.read(name)))
    panel = read(tmp_path / "new.xlsx")
    assert panel.to_frame().rows() == ROWS[:3] + ROWS[5:]
    assert "2 formulas without a stored value" in panel.notes.remarks[0]
    rows = [(*row[:2], "=1+2") for row in ROWS]
    assert "90 formulas" in refusal(written(book_of(Data=[HEADER, *rows]), tmp_path))


@pytest.mark.parametrize(
    ("names", "time"),
    [
        (["Time"], lambda t: [t]),
        (["Date", "Time"], lambda t: [t.date(), t.time()]),
        (["Time"], lambda t: [to_excel(t, CALENDAR_MAC_1904)]),
    ],
)
def test_the_1904_calendar(tmp_path, names, time):
    book = book_of(Data=[("Cell", *names, "y"), *((cell, *time(t), y) for cell, t, y in ROWS)])
    book.epoch = CALENDAR_MAC_1904
    assert rows_of(written(book, tmp_path)) == ROWS


def test_one_series_over_several_sheets(tmp_path):
    series = [row[1:] for row in ROWS[:30]]
    book = book_of(North=[HEADER[1:], *series[:15]], South=[HEADER[1:], *series[15:]])
    assert rows_of(written(book, tmp_path)) == [("report", *row) for row in series]
    for first in (0, 500):
        other = [(time + first * HOUR, y) for time, y in series]
        book = book_of(North=[HEADER[1:], *series], South=[HEADER[1:], *other])
        assert read(written(book, tmp_path)).ids.to_list() == ["North", "South"]


@pytest.mark.parametrize("last", [ROWS[-2:], [HEADER, *ROWS[-2:]]], ids=["headless", "headed"])
def test_a_table_that_runs_on_to_a_short_sheet(tmp_path, last):
    assert rows_of(written(book_of(One=[HEADER, *ROWS[:-2]], Two=last), tmp_path)) == ROWS


@pytest.mark.parametrize("name", ["Documentation for Data", "Notes"])
def test_a_sheet_of_documentation_is_passed_over(tmp_path, name):
    notes = [("Start Time", ROWS[0][1]), ("End Time", ROWS[-1][1]), (), ("KPI", "Alias", "Unit")]
    assert rows_of(written(book_of(**{name: notes, "Data": [HEADER, *ROWS]}), tmp_path)) == ROWS


def test_the_counter_chooses_its_sheet(tmp_path):
    book = book_of(Down=[("Cell", "Time", "DL"), *ROWS], Up=[("Cell", "Time", "UL"), *PERCENTS])
    path = written(book, tmp_path)
    assert rows_of(path, value_col="UL") == PERCENTS
    assert read(path, value_col=["UL", "DL"]).only("DL").to_frame().rows() == ROWS
    assert "did you mean 'Down'" in refusal(path, sheet="Dwon")
