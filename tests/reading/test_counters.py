import polars as pl
import pytest
from reading.exports import HOUR, START, refusal, saved

from celltide import read
from celltide.data.reading import read_as

HEADER = 'Cell,Time,"Volume, DL",Avg Users,PRB Usage (%),Availability\n'
QUARTERS = HEADER + "".join(
    f"a,{START + step * HOUR / 4},{step % 4},8,60,{0 if step < 4 else 100}\n" for step in range(12)
)
ALL = ["Volume, DL", "Avg Users", "PRB Usage (%)"]


@pytest.mark.parametrize("value_col", [ALL, ",".join(ALL).lower()])
def test_each_counter_is_joined_as_its_kind_is(tmp_path, value_col):
    panel = read(saved(tmp_path, QUARTERS), value_col=value_col, freq="1h")
    assert panel.names == ALL
    assert [counter.kind for counter in panel.counters] == ["volume", "level", "percent"]
    assert [counter.values.tolist() for counter in panel.counters] == [
        [[n] * 3] for n in (6, 8, 60)
    ]
    assert panel.unavailable.tolist() == [[True, False, False]]


def test_what_is_given_beats_what_is_remembered(tmp_path):
    path = saved(tmp_path, QUARTERS)
    meaning = read(path, value_col="Volume, DL", freq="1h", aggregate="mean").notes.meaning
    assert read_as(meaning, path).values[0, 0] == 1.5
    assert read_as(meaning, path, aggregate="sum").values[0, 0] == 6
    clean = read(path, value_col="Volume, DL").to_frame()
    assert read_as(meaning, clean).values[0, 0] == 1.5


def test_a_panel_honours_a_keyword_or_refuses_it(tmp_path):
    panel = read(saved(tmp_path, QUARTERS), value_col=ALL)
    assert read(panel, value_col="Avg Users").names == ["Avg Users"]
    assert "`decimal`" in refusal(panel, decimal=",")
    assert "no option 'h'" in refusal(panel, h=3)


def test_events_from_files_and_frames(tmp_path):
    path = saved(tmp_path, QUARTERS)
    panel = read(path, value_col="Avg Users", freq="1h", available_col="none", timezone="CET")
    sleep = saved(tmp_path, "unique_id,start,end\na,2026-03-11 00:00Z,2026-03-11 01:00Z\n", "s.csv")
    empty = saved(tmp_path, "unique_id,start,end\n", "empty.csv")
    match = pl.DataFrame(
        {"unique_id": [None], "start": START, "end": START + HOUR, "kind": "Match"}
    )
    found = read(panel, events=[f"{sleep},{empty}", match.to_pandas(), match.clear()])
    assert found.known_off().tolist() == [[False, True, False]]
    assert found.events.recurring_kinds == ["match"]
    assert "must end after" in refusal(panel, events=match.with_columns(end="start"))
    assert "need unique_id" in refusal(panel, events=match.rename({"unique_id": "mast"}))
