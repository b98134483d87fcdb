"""What a number means: kinds, units, running totals, unreliable rows and totals."""

import numpy as np
import polars as pl
import pytest
from reading.exports import HOUR, START, as_csv, frame_of, refusal, rows_of, saved, traffic, wavy

from celltide import read
from celltide.io.parse.measures import kind_of

ROWS = traffic()
KINDS = {
    "volume": [
        *("y", "DL Traffic (MB)", "pmPdcpVolDlDrb", "M8012C20", "L.Thrp.bits.DL", "ul_gb"),
        *("RRC.ConnEstabAtt", "User data volume", "Avg payload (GB)", "流量"),
    ],
    "level": [
        *("Avg Users", "L.Traffic.User.Avg", "RRC.ConnMean", "Traffic (Mbit/s)", "dl_mbps"),
        *("DRB.UEThpDl", "Traffic (Erl)", "dl_prb_used", "Load", "平均用户数"),
    ],
    "percent": ["DL PRB Utilization", "Load [%]", "ul_prb_util", "RRU.PrbTotDl", "Drop Rate"],
    "cumulative": ["ifHCInOctets", "node_network_receive_bytes_total", "Cumulative MB"],
}


@pytest.mark.parametrize("kind", KINDS)
def test_names_tell_kinds(kind):
    assert {name: kind_of(name) for name in KINDS[kind]} == dict.fromkeys(KINDS[kind], kind)


@pytest.mark.parametrize(
    ("header", "value", "options", "expected"),
    [
        ("Cell,Time,PRB", "60%", {}, ("percent", 60)),
        ("Cell,Time,KPI\n,,%", "60", {}, ("percent", 60)),
        ("Cell,Time,Utilisation", "600", {}, ("level", 600)),
        ("Cell,Time,y", "60", {}, ("volume", 240)),
        ("Cell,Time,y", "60", {"kind": "level"}, ("level", 60)),
        ("Cell,Time,Users", "60", {"kind": "users=volume"}, ("volume", 240)),
        ("Cell,Time,Users", "60", {"aggregate": "sum"}, ("level", 240)),
    ],
)
def test_four_quarters_make_an_hour(tmp_path, header, value, options, expected):
    text = as_csv(traffic(["a"], 8, period=HOUR / 4), header, number=lambda _: value)
    [counter] = read(saved(tmp_path, text), freq="1h", **options).counters
    assert (counter.kind, *set(counter.values[0])) == expected


def test_a_kind_for_no_counter_is_refused():
    assert "'users'" in refusal(frame_of(ROWS), kind="users=level")
    assert "`kind` must be one of" in refusal(frame_of(ROWS), kind="gauge")


def test_a_panel_is_joined_and_relabelled():
    panel = read(frame_of([("a", time, 60.0) for _, time, _ in traffic(["a"], 8, period=HOUR / 4)]))
    assert read(panel, freq="1h").values.tolist() == [[240, 240]]
    assert read(panel, freq="1h", kind="percent").values.tolist() == [[60, 60]]
    assert panel.counters[0].kind == "volume"
    assert "`aggregate`" in refusal(panel, aggregate="mean")


@pytest.mark.parametrize(
    ("totals", "expected"),
    [
        ([0, 10, 22, 31, 45], [10, 12, 9, 14]),
        ([2**32 - 25, 2**32 - 15, 2**32 - 3, 6, 20], [10, 12, 9, 14]),
        ([500, 510, 522, 9, 23], [10, 12, 9, 14]),
        ([500, 510, 522, 0, 14], [10, 12, np.nan, 14]),
        ([500, 510, None, 531, 545], [10, np.nan, np.nan, 14]),
    ],
    ids=["plain", "wrap", "reset", "late reset", "gap"],
)
def test_a_running_total_is_differenced(totals, expected):
    frame = frame_of([("a", START + step * HOUR, total) for step, total in enumerate(totals)])
    panel = read(frame, kind="cumulative")
    np.testing.assert_array_equal(panel.values, [expected])
    assert panel.grid.start == START
    np.testing.assert_array_equal(read(panel, kind="cumulative").values, [expected])


def test_a_running_total_is_told_by_its_name_or_asked_about():
    steps = frame_of(wavy(["a"]))
    totals = steps.with_columns(pl.col("y").cum_sum())
    assert read(totals.rename({"y": "ifInOctets"})).values[0] == pytest.approx(steps["y"][1:])
    assert rows_of(steps.rename({"y": "ifInOctets"})) == steps.rows()
    assert "falls too often" in refusal(steps, kind="cumulative")
    assert "`kind=cumulative`" in refusal(totals.rename({"y": "Bytes"}))
    assert rows_of(totals.rename({"y": "Bytes"}), kind="volume") == totals.rows()


@pytest.mark.parametrize(
    ("name", "written", "counter", "values"),
    [
        ("Traffic", ["850 Mb/s", "1.2 Gb/s", "0"], "Traffic (Mb/s)", [850, 1200, 0]),
        ("Traffic (GB)", ["850 MB", "1.2", "1 GiB"], "Traffic (GB)", [0.85, 1.2, 1.073741824]),
        ("Octets", ["3 GB", "NIL", "1,5GB"], "Octets (GB)", [3, 1.5]),
        ("Traffic", ["1 MB/s", "500kbps", "2 Mbit/s"], "Traffic (Mb/s)", [8, 0.5, 2]),
    ],
)
def test_units_inside_values(tmp_path, name, written, counter, values):
    rows = [("a", START + step * HOUR, text) for step, text in enumerate(written)]
    panel = read(saved(tmp_path, as_csv(rows, f"Cell,Time,{name}", separator=";")))
    assert panel.names == [counter]
    assert panel.to_frame()["y"].to_list() == pytest.approx(values)
    assert panel.counters[0].kind == ("level" if "/s" in counter else "volume")


@pytest.mark.parametrize(
    ("written", "words"),
    [
        (["1 MB", "2 Mb/s"], "'MB', 'Mb/s'"),
        (["1 MB", "2 GB", "7"], "line 4: 7 has no unit"),
        (["1 MB", "2 furlongs"], "line 3: '2 furlongs'"),
    ],
)
def test_units_that_do_not_fit(tmp_path, written, words):
    rows = [("a", START + step * HOUR, text) for step, text in enumerate(written)]
    assert words in refusal(saved(tmp_path, as_csv(rows)))


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("Reliability", "Reliable", "Unreliable"),
        ("Integrity", "95.8%", "75%"),
        ("Data Integrity", "1", "0.5"),
        ("Suspect", "false", "TRUE"),
    ],
)
def test_an_unreliable_row_is_a_gap(tmp_path, name, good, bad):
    text = as_csv(ROWS, f"Cell,Time,{name},Bytes", number=lambda y: f"{good},{y}")
    panel = read(saved(tmp_path, text.replace(f"{good},1003.25", f"{bad},3")))
    assert panel.to_frame().rows() == ROWS[:1] + ROWS[2:]
    assert "1 row marked unreliable" in panel.notes.remarks[0]


@pytest.mark.parametrize(
    ("name", "on", "off"),
    [
        ("Cell Availability (%)", "99.9", "50"),
        ("Cell Avail", "1", "0.5"),
        ("L.Cell.Avail.Dur", "3600", "900"),
        ("In service", "yes", "no"),
    ],
)
def test_availability_marks_when_a_cell_was_off(tmp_path, name, on, off):
    text = as_csv(ROWS, f"Cell,Time,{name},Bytes", number=lambda y: f"{on},{y}")
    path = saved(tmp_path, text.replace(f"{on},1003.25", f"{off},1003.25"))
    panel = read(path, available_col=None if "Avail" in name else name)
    assert panel.to_frame().rows() == ROWS
    assert np.argwhere(panel.unavailable).tolist() == [[0, 1]]


@pytest.mark.parametrize("name", ["Total", "Grand Total", "North Total", "Gesamt", "合计", "All"])
def test_totals_are_no_cells(tmp_path, name):
    totals = [(name, time, y + extra) for _, time, y in ROWS[:72] for extra in (0, 1)]
    assert rows_of(saved(tmp_path, as_csv(ROWS + totals))) == ROWS
    wide = frame_of(ROWS + totals[::2]).pivot("unique_id", index="ds")
    assert rows_of(saved(tmp_path, wide.write_csv()), wide=True) == ROWS
    assert rows_of(frame_of(totals[::2])) == totals[::2]


def test_cells_that_only_sound_like_totals():
    rows = traffic(["Allenby", "Summerville", "TOTAL_FUEL_1", "Totana"])
    assert rows_of(frame_of(rows)) == rows


def test_counters_in_files_of_their_own(tmp_path):
    saved(tmp_path, as_csv(ROWS, "Cell,Time,Users"), "a.csv")
    saved(tmp_path, as_csv(ROWS[:72], 'Cell,Time,"Volume, DL"'), "b.csv")
    panel = read(tmp_path, value_col="Volume, DL,Users")
    assert panel.names == ["Volume, DL", "Users"]
    assert panel.only("Volume, DL").to_frame().rows() == ROWS[:72]
    assert "'Bytes'" in refusal(tmp_path, value_col=["Users", "Volume, DL", "Bytes"])


def test_spare_capacity_is_no_availability(tmp_path):
    path = saved(tmp_path, as_csv(ROWS, "Cell,Time,Available,y", number=lambda y: f"{y % 80},{y}"))
    assert not read(path).unavailable.any()
    assert read(path, available_col="Available").unavailable.any()
