"""A site between messages: its data, the run that it is in, and what it agrees to."""

import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from celltide.core.errors import CelltideError, DamagedMessageError, RefusedError
from celltide.core.panel import Panel
from celltide.core.threads import one_blas_thread
from celltide.federation.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from celltide.federation.local import local_sites
from celltide.federation.messages import Group, Stage, unpack_request
from celltide.federation.methods import Method
from celltide.federation.privacy.guard import Guard
from celltide.federation.privacy.masking import are_valid
from celltide.federation.site import Site, SiteState
from celltide.federation.steps import site_step
from celltide.flare.agreement import agreed_method
from celltide.flare.exports import Exports, UnreadableError
from celltide.flare.log import say
from celltide.flare.models import save_site_model, saved_model
from celltide.flare.protocol import (
    Greeting,
    OtherVersionError,
    Ready,
    Refusal,
    SiteReply,
    SiteRequest,
    Task,
    Unavailable,
    Uploaded,
    decode,
    encode,
    own_version,
)
from celltide.flare.revocations import RevocationList
from celltide.forecasting.folder import check_free
from celltide.forecasting.training import fingerprint
from celltide.forecasting.updating import checked_for_update
from celltide.settings import Settings

CHECKPOINT = "checkpoint.safetensors"
BUDGET = "budget.safetensors"  # what all runs have spent of the site's epsilon


class _RunData(NamedTuple):
    """The data of one run, which stays the same while new exports arrive."""

    run: str
    settings: Settings
    panel: Panel
    site: Site


class SiteWorker:
    """Answers the coordinator's messages, one at a time.

    It keeps its checkpoint and its privacy budget in the folder `state`, and writes each run's
    model to `out`. The `guard` holds every request to the site's floor. The coordinator's list of
    revoked kits goes to `receive_revocations`.
    """

    def __init__(
        self,
        name: str,
        exports: Exports,
        state: Path,
        out: Path,
        guard: Guard,
        location: tuple[float, float] | None = None,
        receive_revocations: Callable[[RevocationList], None] = lambda _: None,
    ) -> None:
        check_free(out, overwrite=True, inputs=exports.sources)
        self._name = name
        self._exports = exports
        self._checkpoint = state / CHECKPOINT
        self._out = out
        self._guard = replace(guard, budget_file=state / BUDGET)
        self._location = location
        self._receive_revocations = receive_revocations
        self._lock = threading.Lock()
        self._data: _RunData | None = None
        self._warm_for = ""  # the run for which training has been compiled
        self._last_said = ""
        self._run = ""  # the one that `_state` belongs to
        self._state = SiteState()
        if self._checkpoint.exists():
            stored = load_checkpoint(self._checkpoint)
            self._run = stored.about["run"]
            self._state = stored.sites.get(name, self._state)
        if self._state.keys and not are_valid(self._state.keys, name, guard.identity):
            self._state = replace(self._state, keys=None)  # the coordinator will ask for new ones

    def read_ahead(self) -> None:
        """Read the files now, so that the operator sees at once what they hold or lack."""
        with suppress(UnreadableError):
            self._exports.latest()

    def answer(self, message: bytes) -> bytes:
        """The reply to one message from the coordinator."""
        if not self._lock.acquire(blocking=False):
            return encode(Unavailable("it is busy"))
        try:
            return encode(self._reply(message))
        finally:
            self._lock.release()

    def _reply(self, message: bytes) -> SiteReply:
        """The text of an error can hold data, so only that of a refusal leaves the site."""
        try:
            request = decode(message, SiteRequest)
            with one_blas_thread():
                return self._greet(request) if isinstance(request, Greeting) else self._do(request)
        except OtherVersionError as error:
            return self._refuse(f"it has celltide {own_version()}, the coordinator {error.found}")
        except RefusedError as error:
            return self._refuse(str(error))
        except UnreadableError:
            return Unavailable("it cannot read its files yet, and its own log says why")
        except (CelltideError, DamagedMessageError, OSError) as error:
            self._say_once(f"celltide: {error}")
        except Exception:
            self._say_once(traceback.format_exc())
        return Unavailable("it failed, and its own log says why")

    def _refuse(self, reason: str) -> Refusal:
        self._say_once(f"Site {self._name} refuses the run: {reason}")
        return Refusal(reason)

    def _greet(self, greeting: Greeting) -> Ready | Unavailable:
        self._receive_revocations(greeting.revocations)
        method = self._agree(greeting)
        data = self._data_for(greeting.run, method)
        has_new_data = True
        if greeting.is_update and (model := saved_model(self._out)):
            try:
                checked_for_update(model, data.panel)
            except CelltideError as error:
                self._data = None  # the rest of it may be on its way
                self._say_once(f"Site {self._name} cannot update {self._out}: {error}")
                return Unavailable("its data cannot update its model, and its own log says why")
            has_new_data = fingerprint(data.panel) != model.fingerprint
        method = method.at(data.site.history.period)
        if self._warm_for != greeting.run and method.settings.rounds and method.layout.size:
            # Train once for nothing, so that compiling does not count against a round's deadline.
            method.architecture.train(method.initial, data.site.history, np.random.default_rng(0))
            self._warm_for = greeting.run
            say(f"Site {self._name} is ready for a run of {method.settings.method}")
        return Ready(data.site.coverage, has_new_data)

    def _do(self, task: Task) -> Uploaded | Unavailable:
        request = unpack_request(task.request)
        method = agreed_method(request.settings, task.initial, "it")
        data = self._data_for(task.run, method)
        state = self._state_in(task.run)
        if request.round < state.round:  # overtaken on the way; it must not undo the state
            return Unavailable("it is at a later round")
        upload, state = site_step(method, data.site, task.request, state)
        self._store(task.run, state)  # first, since the coordinator may use whatever is sent
        if request.stage is Stage.DONE:
            save_site_model(method, request, data.panel, self._out)
            self._last_said = ""
            say(f"Wrote {self._out}")
        return Uploaded(upload)

    def _agree(self, greeting: Greeting) -> Method:
        """Refuse now, so that the admin hears at once, what the guard would refuse in a round."""
        settings = Settings.stored(greeting.settings)
        method = agreed_method(settings, greeting.initial, "it")
        self._guard.check(settings, self._state_in(greeting.run).spent)
        if settings.summed:
            fewest = min(settings.smallest_group, greeting.site_count)
            self._guard.check_group(settings, Group((), fewest, fewest, masked=True))
        return method

    def _state_in(self, run: str) -> SiteState:
        return self._state if run == self._run else SiteState()

    def _data_for(self, run: str, method: Method) -> _RunData:
        if self._data is None or (self._data.run, self._data.settings) != (run, method.settings):
            self._data = None  # frees the old data before the new is read
            panel = self._exports.latest(method.settings.country)
            [site] = local_sites(method, panel).values()
            site = replace(site, location=self._location, guard=self._guard)
            self._data = _RunData(run, method.settings, panel, site)
        return self._data

    def _store(self, run: str, state: SiteState) -> None:
        if run != self._run or state is not self._state:
            stored = Checkpoint({"run": run}, None, {self._name: state}, {})
            save_checkpoint(self._checkpoint, stored)
            self._run = run
            self._state = state

    def _say_once(self, text: str) -> None:
        """A site that is away is greeted every second."""
        if text != self._last_said:
            say(text)
        self._last_said = text
