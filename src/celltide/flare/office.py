"""What the admin can ask of the coordinator, which holds one run at a time."""

import base64
import threading
from pathlib import Path

from celltide.core.errors import CelltideError
from celltide.core.options import flag
from celltide.federation.checkpoint import load_checkpoint
from celltide.flare.kits import check_sites
from celltide.flare.options import Patience
from celltide.flare.roster import Line
from celltide.flare.run import Run, method_for
from celltide.flare.terms import Note, say


def _check_same(old: Note, new: Note) -> None:
    before, now = (plan["settings"] | {"sites": plan["sites"]} for plan in (old, new))
    if differ := [flag(k) for k, v in now.items() if before.get(k) != v]:
        raise CelltideError(
            f"cannot resume: the coordinator's run has other settings ({', '.join(differ)}); "
            "give the same ones, or start again with --overwrite"
        )


class Office:
    """Each request is safe to repeat, since the admin cannot tell which half of it was lost."""

    def __init__(self, checkpoint: Path, line: Line) -> None:
        self.checkpoint, self.line, self.lock = checkpoint, line, threading.Lock()
        self.run: Run | None = None
        if checkpoint.exists():
            plan, state, *_ = load_checkpoint(checkpoint)
            self.run = Run(plan, state, checkpoint, line)

    def open(self) -> None:
        """Go on with the run in the checkpoint."""
        if self.run:
            self.run.start()

    def _submit(self, plan: Note, resume: bool, overwrite: bool) -> Run:
        method_for(plan)
        check_sites(plan["sites"])
        Patience(plan["deadline"], plan["wait"])
        old, state = self.run, None
        if old and plan["ticket"] == old.plan["ticket"]:
            return old
        at_stake = old and (old.state or not old.plan.get("problem"))
        if old and at_stake and resume:
            _check_same(old.plan, plan)
            method_for(old.plan)
            limits = {key: plan[key] for key in ("deadline", "wait")}
            if not old.plan.get("problem") and limits.items() <= old.plan.items():
                return old
            old.cancel()
            plan, state = old.plan | limits | {"ticket": plan["ticket"], "problem": None}, old.state
        elif old and at_stake and not (overwrite or old.plan.get("fetched")):
            ended = old.state and old.state.finished
            raise CelltideError(
                "the coordinator holds "
                + ("a model that nobody has fetched" if ended else "an unfinished run")
                + "; use --resume, or --overwrite to start again"
            )
        if old:
            old.cancel()
        self.run = None
        (run := Run(plan, state, self.checkpoint, self.line)).save()
        self.run = run
        run.start()
        say(f"Run {plan['run']} {'goes on' if state else 'starts'}")
        return run

    def answer(self, note: Note) -> Note:
        """`note["ask"]` is submit, status, fetch or fetched."""
        with self.lock:
            try:
                if note["ask"] == "submit":
                    return self._submit(note["plan"], note["resume"], note["overwrite"]).status()
                if not self.run or self.run.plan["run"] != note["run"]:
                    raise CelltideError("the coordinator no longer has this run")
                if note["ask"] == "fetch":
                    return {"checkpoint": base64.b64encode(self.checkpoint.read_bytes()).decode()}
                if note["ask"] == "fetched":
                    self.run.save(fetched=True)
                return self.run.status()
            except (CelltideError, OSError) as error:
                return {"error": str(error)}
