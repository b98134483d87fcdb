import numpy as np
import pandas as pd
import pytest
from advice.networks import days, panel_of

from celltide import CelltideError
from celltide.advice.cells import NO_COVER, UNKNOWN_COVER, read_cells

PANEL = panel_of({name: days(2) for name in ("007", "012", "Süd")})
NAN = np.nan


def read(tmp_path, text, encoding="utf-8", panel=PANEL):
    (path := tmp_path / "cells.csv").write_bytes(text.encode(encoding))
    return read_cells(path, panel)


def check(cells):
    np.testing.assert_equal(cells.capacity["y"], [1200.5, 90, NAN])
    np.testing.assert_equal(cells.sleep_below["y"], [NAN, 7.5, 3])
    assert cells.cover.tolist() == [NO_COVER, 0, 1]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (
            "unique_id,capacity,sleep_below,covered_by\n007,1200.5,,\n012,90,7.5,007\nSüd,,3,012",
            "utf-8",
        ),
        (
            "Cell plan\r\n\r\nCell;Capacity (GB);Sleep below;Covered by\r\nsüd;n/a;3;12\r\n"
            "12;90;7,5;7\r\n7;1.200,5;;-\r\n12;90;7,5;7\r\n;;;\r\n",
            "cp1252",
        ),
    ],
)
def test_cells_as_people_save_them(tmp_path, text, encoding):
    check(cells := read(tmp_path, text, encoding))
    assert not cells.remarks


def test_cells_from_a_workbook_and_from_a_frame(tmp_path):
    frame = pd.DataFrame(
        {
            "unique_id": ["007", "012", "Süd"],
            "capacity": [1200.5, 90, None],
            "sleep_below": [None, 7.5, 3],
            "covered_by": [None, 7, 12],
        }
    )
    frame.to_excel(tmp_path / "cells.xlsx", index=False)
    check(read_cells(tmp_path / "cells.xlsx", PANEL))
    check(read_cells(frame, PANEL))
    check(read_cells(frame.set_index("unique_id"), PANEL))


def test_a_loose_spelling_that_fits_two_cells_fits_neither(tmp_path):
    panel = panel_of({name: days(2) for name in ("007", "07", "a")})
    cells = read(tmp_path, "unique_id,capacity\n7,1\n07,2\n", panel=panel)
    np.testing.assert_equal(cells.capacity["y"], [NAN, 2, NAN])


def test_what_does_not_match_is_named(tmp_path):
    cells = read(tmp_path, "unique_id,city,covered_by\n007,1,macro\n012,1,\nold,1,\n")
    assert cells.cover.tolist() == [UNKNOWN_COVER, NO_COVER, NO_COVER]
    assert [remark.split(": ")[-1] for remark in cells.remarks] == [
        "city",
        "old",
        "Süd",
        "007",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("site,capacity\n007,1\n", "no column unique_id"),
        ("unique_id,coverd_by\n007,012\n", "'coverd_by' meant as covered_by"),
        ("unique_id,capacity_gb\n007,1\n", "'capacity_gb' meant as capacity"),
        ("unique_id,capacity\n", "names none"),
        ("unique_id,capacity\nx,1\n", "names none"),
        ("unique_id,capacity\n007,1\n,2\n", "line 3: unique_id is empty"),
        ("unique_id,capacity\n007,1\n012,lots\n", "line 3: 'lots' is not a number"),
        ("unique_id,capacity\n007,1\n012,2\n7,3\n", "lines 2 and 4"),
        ("unique_id,power_w,sleep_w\n007,100,400\n", "line 2: sleep_w is above power_w"),
        ("unique_id,bandwidth\n007,0\n", "line 2: bandwidth must be above 0"),
        ("unique_id,sleep_below,sleep_below_users\n007,1,2\n", "none of the traffic's counters"),
        ("unique_id,counter,sleep_below\n007,users,2\n", "names the counter 'users'"),
        ("unique_id,covered_by\n007,\n007,gone\n", "lines 2 and 3"),
        ("unique_id,capacity\n007,-1\n", "line 2: capacity is '-1'"),
        ("unique_id,sleep_below\n007,25%\n", "line 2: sleep_below is '25%'"),
    ],
)
def test_a_bad_table_is_refused(tmp_path, text, message):
    with pytest.raises(CelltideError, match=message):
        read(tmp_path, text)


def test_percentages_suit_traffic_in_percent(tmp_path):
    panel = panel_of({"a": days(2, day=40, peak=90)})
    assert read(tmp_path, "unique_id,capacity\na,80%\n", panel=panel).capacity["y"] == [80]
