import pytest
from hypothesis import given
from hypothesis import strategies as st
from reading.exports import as_csv, refusal, rows_of, saved, traffic

from celltide import read
from celltide.io import limits
from celltide.io.formats import text

ROWS = traffic()
CLEAN = as_csv(ROWS)
HEADER, BODY = CLEAN.split("\n", 1)


def european(y):
    return f"{y:,.2f}".translate(str.maketrans(",.", ".,"))


LAYOUTS = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "blank rows": CLEAN.replace("\n", "\n\n,,\n"),
    "titles": "Report,,\nFrom,2026-03-11 00:00:00,\nPeriod,60 min,\n,,\n" + CLEAN,
    "title like data": "Saved,2026-03-14 08:00:00,216\n" + CLEAN,
    "separator line": "sep=;\n" + as_csv(ROWS, separator=";"),
    "units row": f"{HEADER}\n,yyyy-mm-dd,MB\n{BODY}",
    "counter numbers row": f"{HEADER}\n,,8012019\n{BODY}",
    "group row": "Object,Interval,\n" + CLEAN,
    "footers": CLEAN + "\nTotal,,345678.5\n,,345678.5\n216 records\nMade on 2026-03-14, 08:00\n",
    "header again": CLEAN + CLEAN,
    "padded": CLEAN.replace(",", " , "),
    "quoted": "".join('"' + line.replace(",", '", "') + '"\n' for line in CLEAN.splitlines()),
    "trailing separator": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "row numbers": "".join(f"{i or ''},{x}\n" for i, x in enumerate(CLEAN.splitlines())),
    "a lone quote": HEADER + ",note\n" + BODY.replace("\n", ',5" dish\n', 1),
    "pipes": as_csv(ROWS, separator="|"),
    "tabs, decimal commas": as_csv(ROWS, number=european, separator="\t"),
    "quoted decimal commas": as_csv(ROWS, number=lambda y: f'"{european(y)}"'),
    "thousands": as_csv(ROWS, number=lambda y: f'"{y:,.2f}"'),
    "spaced thousands": as_csv(ROWS, number=lambda y: f"{y:,.2f}".replace(",", "\u00a0")),
    "full-width digits": CLEAN.replace("1003.25", "１００３．２５"),
    "percent": as_csv(ROWS, number=lambda y: f"{y} %"),
    "usual names": as_csv(ROWS, "CELL NAME,Start Time,Traffic (MB)"),
    "unusual names": as_csv(ROWS, "Antenne,Quand,Octets"),
    "ids kept as text": as_csv([(f'="{cell}"', time, y) for cell, time, y in ROWS]),
    "date and time": as_csv(ROWS, "Cell,Date,Time,Load", lambda t: f"{t:%d.%m.%Y,%H:%M}"),
    "day numbers": as_csv(ROWS, "Cell,Date,Time,y", lambda t: f"{46081 + t.day},{t:%H:%M}"),
    "ranges": as_csv(ROWS, time=lambda t: f"{t:%F %H:%M}-{t.hour + 1:02}:00"),
    "subtotals": CLEAN + "007 Total,,5\n",
    "accents apart": CLEAN.replace("ì", "i\u0300"),
    "date and hour": as_csv(ROWS, "Cell,Date,Hour,Bytes", lambda t: f"{t:%Y%m%d},{t.hour}"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_report_reads_like_the_clean_table(tmp_path, layout):
    assert rows_of(saved(tmp_path, LAYOUTS[layout])) == ROWS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encodings_across_block_ends(tmp_path, encoding, monkeypatch):
    monkeypatch.setattr(text, "BLOCK", 1002)
    assert rows_of(saved(tmp_path, CLEAN, encoding=encoding)) == ROWS


def test_another_encoding_is_named(tmp_path):
    rows = traffic(["北京-1"])
    assert rows_of(saved(tmp_path, as_csv(rows), encoding="gbk"), encoding="gbk") == rows
    assert "`encoding`" in refusal(tmp_path / "export.csv", encoding="ascii")


@pytest.mark.parametrize("word", ["", "NIL", "null", "/0", "N/A", "-", "#DIV/0!", "NaN"])
def test_a_missing_value_is_a_gap(tmp_path, word):
    assert rows_of(saved(tmp_path, CLEAN.replace("1003.25", word))) == ROWS[:1] + ROWS[2:]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("007,2026-03-14 00:00:00,12 or so", "'12 or so'"),
        ("007,2026-03-14 00:00:00,1,500.00", "more fields"),
        ('007,2026-03-14 00:00:00,"1,5"', "'1,5'"),
        ("007,2026-03-14 00:00:00,inf", "infinite"),
        ("007,2026-02-30 00:00:00,5", "2026-02-30"),
        ("007,soon,5", "'soon'"),
        ("007,,5", "time is missing"),
        (",2026-03-14 00:00:00,5", "no cell id"),
        ("unique_id,ds,users", "other columns"),
        ('"007,2026-03-14 00:00:00,5', "never closed"),
    ],
)
@pytest.mark.parametrize("block", [1001, 1 << 20])
def test_a_bad_line_is_named(tmp_path, monkeypatch, line, words, block):
    monkeypatch.setattr(text, "BLOCK", block)
    lines = ["Title", "", *CLEAN.splitlines()]
    lines.insert(199, line)
    message = refusal(saved(tmp_path, "\n".join(lines)))
    assert "export.csv, line 200" in message
    assert words in message


def test_numbers_that_leave_the_mark_open(tmp_path):
    rows = [(cell, time, float(int(y))) for cell, time, y in ROWS]
    commas = saved(tmp_path, as_csv(rows, number=lambda y: f'"{y:,.0f}"'))
    assert rows_of(commas) == rows
    points = as_csv(rows, number=lambda y: f"{y / 1000:.3f}", separator=";")
    assert "`decimal=" in refusal(saved(tmp_path, points))
    assert rows_of(tmp_path / "export.csv", decimal=",") == rows
    proof = saved(tmp_path, "unique_id;ds;y\nz;2026-03-11 00:00;0,5\n", "other.csv")
    assert rows_of([tmp_path / "export.csv", proof])[:-1] == rows


def test_columns_that_could_be_meant_are_listed(tmp_path):
    two = as_csv(ROWS, "Cell,Time,DL Traffic,Traffic", number=lambda y: f"{y},1")
    message = refusal(saved(tmp_path, two))
    assert all(word in message for word in ("'DL Traffic'", "'Traffic'", "`value_col`"))
    assert rows_of(tmp_path / "export.csv", value_col="dl traffic") == ROWS
    assert "'DL Traffic'" in refusal(tmp_path / "export.csv", value_col="UL")
    ids = as_csv(ROWS, "Cell Name,Time,Traffic,Cell ID", number=lambda y: f"{y},1")
    assert "`id_col`" in refusal(saved(tmp_path, ids))


def test_a_column_that_starts_empty_is_still_a_candidate(tmp_path):
    text = as_csv(ROWS, "Cell,Time,Bytes,Users", number=lambda y: f"{y if y > 2100 else 'NIL'},1")
    assert "'Bytes', 'Users'" in refusal(saved(tmp_path, text))


def test_too_many_rows_are_foreseen(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK", 1 << 18)
    monkeypatch.setattr(limits, "ROWS", 150_000)
    assert "rows (about)" in refusal(saved(tmp_path, CLEAN + BODY * 1000))


def test_a_name_merged_over_two_columns(tmp_path):
    path = saved(tmp_path, as_csv(ROWS, "Cell,Time,Traffic,\n,,DL,UL", number=lambda y: f"1,{y}"))
    assert "'Traffic UL" in refusal(path)
    assert rows_of(path, value_col="Traffic UL") == ROWS


def test_ids_of_several_columns_and_sites(tmp_path):
    rows = traffic(["North,1", "North,2", "South,1"])
    path = saved(tmp_path, as_csv(rows, "eNodeB,Cell,Time,Traffic"))
    assert "`id_col=A,B`" in refusal(path)
    panel = read(path, id_col="enodeb,cell", site_col="eNodeB")
    assert panel.ids.to_list() == ["North/1", "North/2", "South/1"]
    assert panel.sites.to_list() == ["North", "North", "South"]
    assert panel.notes.columns["id"] == ["eNodeB", "Cell"]
    assert "'South' and at 'North'" in refusal(path, site_col="eNodeB", conflicts="sum")


def test_one_column_for_each_cell(tmp_path):
    lines = [f"{t};{y};{y + 500};{y + 1000}".replace(".", ",") for _, t, y in ROWS[:72]]
    path = saved(tmp_path, "\n".join(["Title", ";007;0420;Forlì-3", *lines, "Total;1;2;3"]))
    assert rows_of(path, wide=True) == ROWS
    assert "`wide`" in refusal(path)
    assert "`wide`" in refusal(saved(tmp_path, CLEAN), wide=True)


@pytest.mark.parametrize("content", ["", "\n\n", HEADER, BODY, "just words\n", "\0\1\2"])
def test_a_file_without_a_table_is_named(tmp_path, content):
    assert "export.csv" in refusal(saved(tmp_path, content))


@given(st.integers(0, len(CLEAN)), st.integers(0, 30), st.text('",;\n\r\t.-:0a\0é', max_size=5))
def test_damage_is_read_or_refused_but_never_a_crash(tmp_path_factory, at, cut, junk):
    path = saved(tmp_path_factory.getbasetemp(), CLEAN[:at] + junk + CLEAN[at + cut :])
    try:
        found = rows_of(path)
    except ValueError as error:
        assert type(error).__module__.startswith("celltide")
    else:
        assert len(set(ROWS) - set(found)) <= 3
