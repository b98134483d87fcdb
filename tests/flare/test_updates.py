"""A federation that runs day after day."""

import signal
from datetime import datetime
from unittest.mock import Mock

import numpy as np
import pytest
from flare.hosts import SITES, traffic, until
from flare.reference import SETTINGS, daily_updates, same_model
from polars.testing import assert_frame_equal

import celltide
from celltide.flare.schedule import Schedule


def test_daily_updates_end_with_the_local_runner_s_weights_whatever_fails(federation, tmp_path):
    """benchmarks/operation.py does the same for thirty days."""
    faults, out = ["killed site", "killed coordinator", "half-copied export"], tmp_path / "model"
    try:
        days = list(daily_updates(federation, SETTINGS.changed(rounds=3), out, faults))
        assert [same_model(real, local) for _, real, local in days] == [True] * 3
        assert len({real.packed_curves[0].shares for _, real, _ in days}) == 3
        assert not np.array_equal(days[0][1].changes, days[-1][1].changes)
        assert [list(facts["rounds_missed"]) for facts, *_ in days] == [["north"], [], ["west"]]
        assert days[-1][0]["without_model"] == ["west"]

        # Once the copy is whole, the site gets the model without a restart or another run.
        west, latest = federation.parties["west"], traffic(18, 18)
        assert "is away until it can read its files" in west.text
        mark = len(west.text)
        federation.export(latest)
        west.says("Wrote", mark)
        for site in SITES:
            models = federation.model(site), out
            assert_frame_equal(*(federation.forecast(model, site) for model in models))

        schedule = federation.admin("update", "--every", "1s")
        printed = schedule.log.with_suffix(".out")
        until(
            lambda: printed.read_text().count('"outcome": "unchanged"') >= 2, lambda: schedule.text
        )
        schedule.popen.send_signal(signal.SIGTERM)
        schedule.end(0)
        assert np.array_equal(federation.state.changes, days[-1][1].changes)
    finally:
        federation.export(traffic())
        federation.clean = False


@pytest.mark.parametrize(
    ("every", "at", "now", "due"),
    [
        ("1d", "03:30", "2027-03-10 03:29:59", "2027-03-10 03:30"),
        ("1d", "3:30", "2027-03-10 03:30", "2027-03-11 03:30"),
        ("6h", None, "2027-03-10 19:00", "2027-03-11 00:00"),
        ("1w", "02:00", "2027-03-10 12:00", "2027-03-15 02:00"),  # a Monday
    ],
)
def test_a_schedule_keeps_to_the_clock(every, at, now, due):
    assert Schedule(every, at).next_after(datetime.fromisoformat(now)) == datetime.fromisoformat(
        due
    )


@pytest.mark.parametrize(("every", "at"), [("soon", None), ("1d", "25:00"), ("1d", "03:00Z")])
def test_a_schedule_that_makes_no_sense_is_refused(every, at):
    with pytest.raises(celltide.CelltideError, match="must be"):
        Schedule(every, at)


def test_a_schedule_outlasts_an_update_that_fails(capsys):
    update = Mock(side_effect=[celltide.CelltideError("no quorum"), "adopted"])
    assert next(Schedule("0.01s").repeat(update)) == "adopted"
    assert "The update has failed: no quorum" in capsys.readouterr().err
