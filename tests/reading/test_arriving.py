"""Files that are incomplete, in another encoding, or one of very many."""

import io
import tarfile

import pytest
from reading.exports import as_csv, refusal, rows_of, saved, traffic, wavy

from celltide import read

ROWS = wavy()


@pytest.mark.parametrize("suffix", [".part", ".tmp", ".filepart"])
def test_files_that_are_still_arriving(tmp_path, suffix):
    whole = saved(tmp_path, as_csv(ROWS))
    arriving = saved(tmp_path, as_csv(traffic(["new"])), f"next.csv{suffix}")
    assert rows_of(tmp_path) == rows_of([whole, arriving]) == ROWS
    assert "is still arriving" in read(tmp_path).notes.remarks[0]
    assert rows_of(arriving) == traffic(["new"])


@pytest.mark.parametrize(
    "order",
    ["{cell},{time},{y:.2f}", "{time},{y},{cell}", "{cell},{y},{time}", '"{cell}","{time}","{y}"'],
)
def test_a_cut_row_becomes_no_value_and_no_cell(tmp_path, order):
    rows = wavy(["Cell1", "Cell12"], 30)
    header = order.replace(":.2f", "").format(cell="Cell", time="Time", y="Traffic")
    lines = [header, *(order.format(cell=cell, time=time, y=y) for cell, time, y in rows)]
    text = "\n".join(lines)
    assert rows_of(saved(tmp_path, text)) == rows
    for cut in range(1, len(lines[-1]), 1 if "{y:" in order else 2):
        assert rows_of(saved(tmp_path, text[:-cut])) == rows[:-1], text[-60:-cut]


def test_a_whole_number_that_was_cut(tmp_path):
    rows = [(cell, time, round(y)) for cell, time, y in ROWS]
    text = as_csv(rows).rstrip()
    assert rows_of(saved(tmp_path, text)) == rows
    panel = read(saved(tmp_path, text[:-1]))
    assert panel.to_frame().rows() == rows[:-1]
    assert "cut short, as" in panel.notes.remarks[0]


def test_a_tar_that_was_cut_between_members(tmp_path):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as archive:
        for name, rows in (("a.csv", ROWS[:72]), ("b.csv", ROWS[72:])):
            between = stream.tell()
            archive.add(saved(tmp_path, as_csv(rows), name), name)
    assert rows_of(saved(tmp_path, stream.getvalue())) == ROWS
    for extra in (0, 100):
        assert "cut short" in refusal(saved(tmp_path, stream.getvalue()[: between + extra]))


@pytest.mark.parametrize(
    ("start", "name"), [(b"Rar!\x1a\x07\0", "RAR"), (b"7z\xbc\xaf'\x1c", "7z")]
)
def test_archives_that_must_be_unpacked(tmp_path, start, name):
    assert f"a {name} archive; unpack it" in refusal(saved(tmp_path, start + bytes(50)))


@pytest.mark.parametrize(
    ("cell", "encoding"),
    [("Москва-1", "cp1251"), ("ENB12345_Тула_L18", "cp1251"), ("北京-1", "gbk"), ("台北1", "big5")],
)
def test_text_is_never_garbled(tmp_path, cell, encoding):
    rows = traffic(["007", "0420", cell])
    path = saved(tmp_path, as_csv(rows), encoding=encoding)
    assert "`encoding`" in refusal(path)
    assert rows_of(path, encoding=encoding) == rows_of(saved(tmp_path, as_csv(rows), "b")) == rows


def test_a_no_break_space_splits_no_cell(tmp_path):
    rows = traffic(["North 1"])
    text = as_csv(rows).replace("North 1", "North\u00a01\u00a0", 9)
    assert rows_of(saved(tmp_path, text)) == rows


def test_ids_that_are_only_on_their_first_row(tmp_path):
    rows = [(cell if at % 72 == 0 else "", time, y) for at, (cell, time, y) in enumerate(ROWS)]
    assert rows_of(saved(tmp_path, as_csv(rows))) == ROWS


def small_files(folder, change=lambda number, text: text):
    for number in range(72):
        text = f"Report {number}\n" + as_csv(ROWS[number::72], separator=";")
        saved(folder, change(number, text), f"{number:02}.csv")
    return folder


@pytest.mark.parametrize(
    "change",
    [
        lambda number, text: text,
        lambda number, text: text.rstrip(),
        lambda number, text: text.replace(".", ",") if number == 5 else text,
        lambda number, text: text.replace(";", "\t") if number % 2 else text,
        lambda number, text: text + '"Two\nlines"\n' if number == 5 else text,
    ],
    ids=["alike", "no last newline", "other mark", "two kinds", "line break in a field"],
)
def test_many_small_files(tmp_path, change):
    panel = read(small_files(tmp_path, change))
    assert (panel.to_frame().rows(), panel.notes.files) == (ROWS, 72)


def test_a_fault_in_one_of_many_files_is_placed(tmp_path):
    small_files(tmp_path, lambda number, text: text[:-1] + "x\n" if number == 40 else text)
    assert "40.csv, line 5: " in refusal(tmp_path)
    small_files(tmp_path)
    saved(tmp_path, "Late\n" + as_csv([(*ROWS[79][:2], 1.5)], separator=";"), "99.csv")
    assert all(place in refusal(tmp_path) for place in ("07.csv, line 4", "99.csv, line 3"))
    assert (*ROWS[79][:2], 1.5) in rows_of(tmp_path, conflicts="last")
