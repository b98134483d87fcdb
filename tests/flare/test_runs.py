"""Real FLARE processes train what `celltide train` trains, also when parties fail."""

import signal

import numpy as np
import polars as pl
from flare.hosts import PAIRS, SITES, traffic, until
from flare.reference import SETTINGS, replay, same_model
from polars.testing import assert_frame_equal

import celltide
from celltide.io.sql.address import Address
from celltide.io.sql.connection import transaction

ROUNDS = 30  # long enough for a fault to strike in the middle
EARLY = "Round 3 "


def trained_in_one_process(frame=None, **settings):
    frame = traffic() if frame is None else frame
    return celltide.Forecaster(**settings).fit(frame, site_col="region")


def taking_part(state, site):
    return [site in entry.uploads for entry in state.ledger if entry.stage == "train"]


def test_weights_ledger_and_forecasts_equal_those_of_train(federation, tmp_path):
    holiday = traffic()["ds"].max().date()
    (tmp_path / "holidays.csv").write_text(f"date\n{holiday}\n")
    options = "--seed", 7, "--country", "BD", "--holidays", tmp_path / "holidays.csv"
    run = federation.train(fetched := tmp_path / "fetched", *options)
    expected = trained_in_one_process(seed=7, country="BD", holidays=holiday)
    facts = run.facts()
    assert federation.state.changes.any() and facts["secure"]
    for key in ("trust", "validation_loss", "rounds"):
        assert facts[key] == expected.summary[key]
    assert (facts["sites"], facts["without_model"]) == (list(SITES), [])
    for site in SITES:
        for model in (federation.model(site), fetched):
            assert_frame_equal(
                federation.forecast(model, site), federation.forecast(expected, site)
            )
    held = [*(federation.kits / "coordinator").rglob("*"), *fetched.iterdir()]
    content = b"".join(path.read_bytes() for path in held if path.is_file())
    assert b"north" in content
    assert not any(cell.encode() in content for cell in traffic()["unique_id"].unique())


def test_a_cut_link_is_waited_for_once(federation, tmp_path):
    run = federation.train(tmp_path / "model", "--rounds", ROUNDS, "--deadline", 4, *PAIRS)
    federation.reaches(EARLY)
    west, mark = federation.parties["west"], len(federation.parties["west"].text)
    federation.hosts["west"].plug(False)
    assert "west" in run.facts()["without_model"]
    federation.hosts["west"].plug(True)
    state = federation.state
    last_heard = max(entry.round for entry in state.ledger if "west" in entry.uploads)
    assert sum("west" in entry.missing for entry in state.ledger[last_heard:]) == 1
    assert same_model(state, replay(SETTINGS.changed(rounds=ROUNDS), traffic(), state))
    west.says("Wrote", mark)
    models = federation.model("west"), tmp_path / "model"
    assert_frame_equal(*(federation.forecast(model, "west") for model in models))


def test_without_a_quorum_it_stops_and_late_uploads_do_no_harm(federation, tmp_path):
    out, options = tmp_path / "model", ("--rounds", ROUNDS, *PAIRS)
    run = federation.train(out, *options, "--deadline", 3, "--wait", 4)
    federation.reaches(EARLY)
    for site in ("north", "west"):
        federation.parties[site].popen.send_signal(signal.SIGSTOP)
    message = run.end(2)
    for words in ("no quorum", "of 3 sites", "site north: it did not answer in time", "--resume"):
        assert words in message
    assert not out.exists()
    stopped = federation.state
    assert f"{stopped.trained} of {ROUNDS} training rounds are done" in message

    for site in ("north", "west"):  # they now train for the round that is over
        federation.parties[site].popen.send_signal(signal.SIGCONT)
    federation.train(out, *options, "--resume").end()
    state = federation.state
    assert state.ledger[: len(stopped.ledger)] == stopped.ledger
    assert taking_part(state, "north")[-1]
    assert same_model(state, replay(SETTINGS.changed(rounds=ROUNDS), traffic(), state))


def test_local_leaves_no_process_and_resumes_to_the_model_of_train(host, tmp_path):
    """From a database, with two counters, at the two sites that are the least for a federation."""
    frame = traffic().filter(pl.col("region") != "west")
    frame = frame.select(pl.exclude("y"), volume=pl.col("y"), users=pl.col("y").sqrt())
    frame = frame.with_columns(pl.col("ds").dt.to_string("%FT%T+01:00"))
    url = f"sqlite:///{tmp_path}/kpi.db"
    with transaction(Address.of(url), writing=True) as cursor:
        cursor.adbc_ingest("kpi", frame.to_arrow())
    frame.write_csv(data := tmp_path / "all.csv")
    source = url, "--query", "-- all rows\nSELECT * FROM kpi", "--country", "IT"
    out, counters = tmp_path / "model", ("--value-col", "volume", "--value-col", "users")
    arguments = (
        "local",
        *source,
        "--site-col",
        "region",
        "--out",
        out,
        "--rounds",
        ROUNDS,
        *counters,
    )
    first, log = host.federation(*arguments), out / "unfinished" / "coordinator.log"
    until(lambda: not first.alive or (log.exists() and EARLY in log.read_text()), "some rounds")
    residents, ports = host.residents(), host.run("ss", "-Hltn").splitlines()
    first.kill()
    assert len(residents) == 4, first.text
    assert [line.split()[3].split(":")[0] for line in ports] == ["127.0.0.1"]
    until(lambda: not host.residents(), "the parties to end with their parent")
    assert "unfinished run" in host.federation(*arguments).end(2)

    resumed = host.federation(*arguments, "--resume", "--json")
    expected = celltide.Forecaster(rounds=ROUNDS, country="IT")
    expected.fit(data, site_col="region", value_col=["volume", "users"])
    assert (resumed.facts()["rounds"], resumed.facts()["timezone"]) == (ROUNDS, "Europe/Rome")
    assert not host.residents()
    assert not (out / "unfinished").exists()
    assert np.array_equal(expected.predict(data)["counter"].unique().sort(), ["users", "volume"])
    assert_frame_equal(celltide.Forecaster.load(out).predict(data), expected.predict(data))
