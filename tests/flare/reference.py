"""What the local runner makes of the same data, and thirty days or fewer of a real federation."""

import signal

import numpy as np
from flare.hosts import DAYS, SITES, traffic

import celltide
from celltide.federation.local import LocalRunner, local_sites
from celltide.federation.rounds import rounds
from celltide.flare.agreement import federated_method
from celltide.settings import Settings

SETTINGS = Settings(smallest_group=2)
UNREADABLE = b"PK\x03\x04"  # the start of a workbook or an archive whose copy has stalled


def replay(settings, frame, real, ended=None):
    """The local runner's last state, when the same sites take part as in the `real` state's run.

    With `ended`, the run is an update of that state.
    """
    method = federated_method(settings)
    runner = LocalRunner(method, local_sites(method, celltide.read(frame, site_col="region")))
    start = runner.begin() if ended is None else runner.go_on(ended, real.rounds)
    entries, now = iter(real.ledger), [None]

    def absent():
        now[0] = next(entries)
        return now[0].absent or ()

    def exchange(asked):
        """Work that went unused is never done here, so it must have left no trace there."""
        entry = now[0]
        used = (
            set(asked) - set(entry.missing) if entry.groups is None else set().union(*entry.groups)
        )
        arrived = {name: asked[name] for name in asked if name in used and entry.quorum}
        return runner.exchange(arrived) if arrived else {}

    *_, end = rounds(method, start, exchange, absent)
    return end


def same_model(real, local):
    """Whether a run with masks and one without have trained something, and the same."""
    assert real.secure and not local.secure and local.changes.any() and local.packed_curves
    facts = [(s.trust, s.adopted, s.trained, s.packed_curves) for s in (real, local)]
    return np.array_equal(real.changes, local.changes) and facts[0] == facts[1]


def daily_updates(federation, settings, out, faults):
    """Train, then update once for each of `faults`, on one more day of traffic each time.

    A fault is None, or what befalls that day. Yields each update's facts, and the coordinator's
    state beside the local runner's, which goes on from its own states throughout.
    """
    parties, last_day = federation.parties, DAYS + len(faults)
    federation.export(frame := traffic(DAYS, last_day))
    options = [f"--{name.replace('_', '-')}={value}" for name, value in settings.keywords().items()]
    federation.train(out, "--overwrite", *options).end()
    local = replay(settings, frame, federation.state)
    for day, fault in enumerate(faults, DAYS + 1):
        federation.export(frame := traffic(day, last_day))
        if fault == "half-copied export":
            federation.data("west").write_bytes(UNREADABLE)
        options = {
            None: (),
            "half-copied export": ("--wait", 1),
            "killed site": ("--rounds", 20),
            "killed coordinator": ("--rounds", 20),
        }[fault]
        update = federation.admin("update", "--out", out, *options)
        if fault in ("killed site", "killed coordinator"):
            victim = "north" if fault == "killed site" else "coordinator"
            federation.reaches("Round 3 ")
            parties[victim].kill()
            assert not federation.state.finished
            if victim in SITES:  # the others wait, so that it is back before the end
                federation.reaches("uploads from Süd Ost, west\n")
                parties["west"].popen.send_signal(signal.SIGSTOP)
            federation.start(victim).says("is ready" if victim in SITES else "is listening")
            parties["west"].popen.send_signal(signal.SIGCONT)
        facts = update.facts()
        local = replay(settings, frame, federation.state, local)
        yield facts, federation.state, local
