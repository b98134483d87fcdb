"""A site between messages: its data, the run that it is in, and what it agrees to."""

import threading
import traceback
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from celltide.core.errors import CelltideError
from celltide.core.panel import Panel
from celltide.core.spans import format_span
from celltide.core.threads import one_blas_thread
from celltide.core.wording import quoted
from celltide.data.reading import read
from celltide.federation.broadcast import received
from celltide.federation.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from celltide.federation.messages import Request, Stage, unpack_request
from celltide.federation.methods import Method
from celltide.federation.site import Site, SiteState
from celltide.federation.state import begin
from celltide.federation.steps import site_step
from celltide.flare.terms import Note, RefusedError, check_initial, check_version, federated, say
from celltide.forecasting.folder import CHECKPOINT, check_free, save_model
from celltide.forecasting.training import fingerprint, shared_model, stored_state
from celltide.io.options import ReadOptions
from celltide.io.summary import describe, summarise
from celltide.models.history import History
from celltide.settings import Settings


class Member:
    """Answers the coordinator's notes, one at a time. It reads its files again for a new run.

    With `reading.site_col`, it holds only the cells whose site is `name`.
    """

    def __init__(
        self,
        name: str,
        files: Sequence[Path],
        reading: ReadOptions,
        state: Path,
        out: Path,
        share_data: bool = False,
        location: tuple[float, float] | None = None,
    ) -> None:
        check_free(out, overwrite=True)
        self.name, self.reading = name, reading
        self.share_data, self.location = share_data, location
        # FLARE changes the working directory.
        self.files, self.out = [path.absolute() for path in files], out.absolute()
        self.checkpoint = state.absolute() / CHECKPOINT
        self.lock, self.run, self.state, self.warm = threading.Lock(), "", SiteState(), ""
        if self.checkpoint.exists():
            about, _, states, *_ = load_checkpoint(self.checkpoint)
            self.run, self.state = about["run"], states.get(name, self.state)
        self.stamps: list[tuple[Path, int, int]] = []
        self._refresh()

    def _refresh(self) -> None:
        paths = [p for top in self.files for p in (top, *sorted(top.rglob("*"))) if p.is_file()]
        stamps = [(path, path.stat().st_size, path.stat().st_mtime_ns) for path in paths]
        if stamps and stamps == self.stamps:
            return
        panel = read(self.files, **asdict(self.reading))
        if self.reading.site_col:
            if not len(own := np.flatnonzero((panel.sites == self.name).to_numpy())):
                raise CelltideError(
                    f"this kit is for site {self.name!r}, and --site-col names only "
                    f"{quoted(panel.sites.unique().sort().to_list())}"
                )
            panel = panel.take(own)
        self.panel: Panel = panel
        self.site = Site(self.name, History.of(panel).trimmed(), self.location)
        self.stamps = stamps
        say("\n".join(describe(summarise(panel))))

    def _join(self, note: Note, settings: Settings) -> Method:
        method = federated(settings)
        check_initial(note, method, "it")
        if method.aggregation.shares_data and not self.share_data:
            raise RefusedError(
                f"--method {settings.method} uploads traffic profiles, and it was not started "
                "with --share-data"
            )
        if note["run"] != self.run:
            self._refresh()
            self.run, self.state = note["run"], SiteState()
        return method

    def _greeted(self, note: Note) -> Note:
        """Train once for nothing, so that compiling does not count against a round's deadline."""
        method, history = self._join(note, Settings(**note["settings"])), self.site.history
        if self.warm != self.run and method.settings.rounds:
            method.architecture.train(method.initial, history, np.random.default_rng(0))
            self.warm = self.run
            say(f"Site {self.name} is ready for a run of {method.settings.method}")
        return {"period": history.period.total_seconds()}

    def _keep_model(self, method: Method, request: Request) -> None:
        weights = received(method, request.weights[0])
        state = begin(method, (self.name,), self.site.coverage)
        changes = (method.layout.flatten(weights) - method.start)[None]
        state = replace(
            state,
            calendar=request.calendar,
            stage=Stage.DONE,
            trained=state.rounds,
            trust=request.trust,
            changes=changes,
        )
        model = replace(shared_model(method, state), members=[weights]).calibrated(self.panel)
        model = replace(model, fingerprint=fingerprint(self.panel))
        save_model(model, self.out, stored_state(state))
        say(f"Wrote {self.out}")

    def _asked(self, note: Note) -> Note:
        request = unpack_request(message := bytes(note["request"]))
        method = self._join(note, request.settings)
        if (period := self.site.history.period) != request.period:
            raise RefusedError(
                f"it has periods of {format_span(period)}, but the run's are "
                f"{format_span(request.period)}"
            )
        if request.round < self.state.round:  # overtaken on the way; it must not undo the state
            return {"busy": True}
        upload, state = site_step(method, self.site, message, self.state)
        if request.stage is Stage.TRAIN:  # stored first: the coordinator may use what we send
            kept = Checkpoint({"run": self.run}, None, {self.name: state}, {})
            save_checkpoint(self.checkpoint, kept)
            self.state = state
        elif request.stage is Stage.DONE:
            self._keep_model(method, request)
        return {"upload": upload}

    def answer(self, note: Note) -> Note:
        """All that a site ever sends: an upload, its period, a refusal, `busy` or `failed`."""
        if not self.lock.acquire(blocking=False):
            return {"busy": True}
        try:
            check_version(note, "it")
            with one_blas_thread():
                return self._asked(note) if "request" in note else self._greeted(note)
        except RefusedError as error:
            say(f"Site {self.name} refuses the run: {error}")
            return {"refused": str(error)}
        except Exception as error:  # its text can hold data, so it stays here
            expected = isinstance(error, CelltideError | OSError)
            say(f"celltide: {error}" if expected else traceback.format_exc())
            return {"failed": True}
        finally:
            self.lock.release()
