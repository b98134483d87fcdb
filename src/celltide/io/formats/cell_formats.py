"""What a sheet shows that its values do not say: percentages, merged cells, unsolved formulas.

fastexcel reads values only, so each kind of workbook is looked into for these.
"""

import io
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, NamedTuple
from xml.etree import ElementTree

import polars as pl

_BUILT_IN_PERCENTS = ("9", "10")  # the numbers of the formats 0% and 0.00%
_BLOCK = 1 << 24
_CELL = r"<(?:\w+:)?c\s[^>]*"
_FORMULA = _CELL + r">\s*<(?:\w+:)?f\b[^>]*(?:/>|>[^<]*<[^>]*>)\s*(?:<(?:\w+:)?v\b[^>]*>[^<]*)?"


class Merged(NamedTuple):
    """Cells of one column that show the value of the first. All count from 0."""

    column: int
    first_row: int
    last_row: int


def _cells(found: list[tuple[int, int]] | None = None) -> pl.DataFrame:
    return pl.DataFrame(found, schema={"row": pl.Int64, "column": pl.Int64}, orient="row")


@dataclass(frozen=True)
class CellFormats:
    """The frames list cells by `row` and `column`, from 0."""

    percentages: pl.DataFrame = field(default_factory=_cells)
    unsolved: pl.DataFrame = field(default_factory=_cells)  # formulas without a stored value
    merged: list[Merged] = field(default_factory=list)
    days_from_1904: bool = False


def cell_formats(content: Path | bytes, sheet: str) -> CellFormats | None:
    """The formats in a sheet of an xlsx, xls or ods file. None for any other workbook."""
    stream = io.BytesIO(content) if isinstance(content, bytes) else content
    if _is_xls(content):
        return _xls_formats(content if isinstance(content, bytes) else content.read_bytes(), sheet)
    with zipfile.ZipFile(stream) as archive:
        if "xl/workbook.xml" in archive.namelist():
            return _xlsx_formats(archive, sheet)
        if "content.xml" in archive.namelist():
            return _ods_formats(archive.open("content.xml"), sheet)
    return None


def _is_xls(content: Path | bytes) -> bool:
    with io.BytesIO(content) if isinstance(content, bytes) else content.open("rb") as stream:
        return stream.read(2) != b"PK"


def _shows_percent(code: str) -> bool:
    """A percent sign in quotes, or escaped, is only a label and scales nothing."""
    return "%" in re.sub(r'"[^"]*"|[\\_*].|\[[^]]*\]', "", code)


def _attribute(element: ElementTree.Element, name: str, default: str = "") -> str:
    """An attribute in whatever namespace."""
    found = (value for key, value in element.items() if key.rpartition("}")[2] == name)
    return next(found, default)


def _xlsx_formats(archive: zipfile.ZipFile, sheet: str) -> CellFormats:
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    link = next(_attribute(e, "id") for e in book.iterfind(".//{*}sheet") if e.get("name") == sheet)
    target = next(each.attrib["Target"] for each in links if each.get("Id") == link)

    def is_set(tag: str, name: str) -> bool:
        return any(each.get(name) in ("1", "true") for each in book.iterfind(f"{{*}}{tag}"))

    styles = "|".join(_percent_styles(archive))
    percentages, formulas, merged = [_cells()], [], []
    with archive.open(target[1:] if target.startswith("/") else f"xl/{target}") as stream:
        for block in _whole_rows(stream):
            if styles:
                tags = _find_all(block, rf"""{_CELL}\bs=["'](?:{styles})["'][^>]*>""")
                percentages.append(
                    _located(tags.filter(~tags.str.contains(r'\bt="(s|str|inlineStr)"')))
                )
            formulas.append(_find_all(block, _FORMULA))
            merged += _find_all(block, r'mergeCell ref="[A-Z]+\d+:[A-Z]+\d+').to_list()
    unsolved = _unsolved(pl.concat(formulas), is_set("calcPr", "fullCalcOnLoad"))
    return CellFormats(
        pl.concat(percentages),
        _located(unsolved),
        [each for each in map(_merged, merged) if each.last_row > each.first_row],
        is_set("workbookPr", "date1904"),
    )


def _percent_styles(archive: zipfile.ZipFile) -> list[str]:
    if "xl/styles.xml" not in archive.namelist():
        return []
    styles = ElementTree.fromstring(archive.read("xl/styles.xml"))
    codes = dict.fromkeys(_BUILT_IN_PERCENTS, "%")
    for custom in styles.iterfind("{*}numFmts/{*}numFmt"):
        codes[custom.get("numFmtId", "")] = custom.get("formatCode", "")
    return [
        str(number)
        for number, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
        if _shows_percent(codes.get(style.get("numFmtId", ""), ""))
    ]


def _whole_rows(stream: IO[bytes]) -> Iterator[pl.Series]:
    """A sheet's XML in blocks. Patterns search it ten times faster than a parser would walk it."""
    rest = b""
    while piece := stream.read(_BLOCK):
        rows, tag_end, rest = (rest + piece).rpartition(b"row>")
        yield pl.Series([(rows + tag_end).decode(errors="replace")])
    yield pl.Series([rest.decode(errors="replace")])


def _find_all(block: pl.Series, pattern: str) -> pl.Series:
    return block.str.extract_all(pattern)[0]


def _unsolved(formulas: pl.Series, solved_on_opening: bool) -> pl.Series:
    # Some writers store 0 for every formula, and ask the spreadsheet to work them out.
    if solved_on_opening and formulas.str.ends_with("v>0").all():
        return formulas
    has_value = formulas.str.contains(r"v>[^<>\s]+\s*$") | formulas.str.contains(' t="(str|e)"')
    return formulas.filter(~has_value)


def _column_number(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**place for place, letter in enumerate(letters[::-1])) - 1


def _located(tags: pl.Series) -> pl.DataFrame:
    letters, digits = tags.str.extract_groups(r"""\sr=["']([A-Z]+)(\d+)""").struct.unnest()
    if letters.null_count():
        raise ValueError("its cells have no addresses; save it again in a spreadsheet, or as CSV")
    numbers = {each: _column_number(each) for each in letters.unique()}
    columns = letters.replace_strict(numbers, default=None, return_dtype=pl.Int64)
    return pl.DataFrame({"row": digits.cast(pl.Int64) - 1, "column": columns})


def _merged(tag: str) -> Merged:
    (letters, first), (_, last) = re.findall(r"([A-Z]+)(\d+)", tag)
    return Merged(_column_number(letters), int(first) - 1, int(last) - 1)


def _xls_formats(content: bytes, name: str) -> CellFormats:
    import xlrd

    try:
        book = xlrd.open_workbook(
            file_contents=content, formatting_info=True, on_demand=True, logfile=io.StringIO()
        )
        sheet = book.sheet_by_name(name)
    except (xlrd.XLRDError, xlrd.compdoc.CompDocError) as error:
        raise ValueError(str(error)) from error
    codes = {number: each.format_str or "" for number, each in book.format_map.items()}
    shows_percent = [_shows_percent(codes.get(style.format_key, "")) for style in book.xf_list]
    percentages = [
        (row, column)
        for row in range(sheet.nrows)
        for column, cell_type in enumerate(sheet.row_types(row))
        if cell_type == xlrd.XL_CELL_NUMBER and shows_percent[sheet.cell_xf_index(row, column)]
    ]
    merged = [Merged(column, first, end - 1) for first, end, column, _ in sheet.merged_cells]
    return CellFormats(_cells(percentages), merged=merged, days_from_1904=book.datemode == 1)


def _ods_formats(stream: IO[bytes], name: str) -> CellFormats:
    percentages: list[tuple[int, int]] = []
    unsolved: list[tuple[int, int]] = []
    merged = []
    for rows, columns, cell in _ods_cells(stream, name):
        value_type = _attribute(cell, "value-type")
        if value_type == "percentage":
            percentages += [(row, column) for row in rows for column in columns]
        elif not value_type and _attribute(cell, "formula"):
            unsolved += [(row, column) for row in rows for column in columns]
        spanned = int(_attribute(cell, "number-rows-spanned", "1"))
        if spanned > 1:
            merged.append(Merged(columns[0], rows[0], rows[0] + spanned - 1))
    return CellFormats(_cells(percentages), _cells(unsolved), merged)


def _ods_cells(stream: IO[bytes], name: str) -> Iterator[tuple[range, range, ElementTree.Element]]:
    """Each cell of a sheet, with the rows and the columns that it is repeated over."""
    sheet, rows = "", range(0)
    for event, element in ElementTree.iterparse(stream, ("start", "end")):
        if event == "start" and element.tag.endswith("}table"):
            sheet, rows = _attribute(element, "name"), range(0)
        elif event == "end" and element.tag.endswith("}table-row"):
            rows = range(
                rows.stop, rows.stop + int(_attribute(element, "number-rows-repeated", "1"))
            )
            columns = range(0)
            for cell in element if sheet == name else ():
                repeats = int(_attribute(cell, "number-columns-repeated", "1"))
                columns = range(columns.stop, columns.stop + repeats)
                yield rows, columns, cell
            element.clear()
