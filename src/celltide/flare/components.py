"""The controller and the executor of `celltide federation job`, on FLARE's public API alone.

They carry the same messages between the same two halves as celltide's own server and sites do.
"""

import math
import secrets
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from nvflare.apis.controller_spec import ClientTask, Task
from nvflare.apis.executor import Executor
from nvflare.apis.fl_constant import ReturnCode
from nvflare.apis.fl_context import FLContext
from nvflare.apis.impl.controller import Controller
from nvflare.apis.shareable import Shareable
from nvflare.apis.signal import Signal

from celltide.core.errors import CelltideError
from celltide.federation.privacy.floor import Floor
from celltide.federation.privacy.guard import Guard
from celltide.flare.certificates import Credentials
from celltide.flare.driver import RunDriver
from celltide.flare.exports import Exports
from celltide.flare.identity import CertifiedIdentity
from celltide.flare.job import TASK
from celltide.flare.log import say
from celltide.flare.models import save_shared_model
from celltide.flare.options import Timeouts
from celltide.flare.protocol import Refusal, Submission, encode
from celltide.flare.record import StoredRun, new_record
from celltide.flare.worker import SiteWorker
from celltide.io.options import ReadOptions
from celltide.io.sql.address import is_url
from celltide.settings import Settings

SITE_CONFIG = "celltide.json"  # in the folder `local` of a client's workspace
KIT_FILES = "rootCA.pem", "client.crt", "client.key"  # in its folder `startup`
MESSAGE = "message"  # the one key of every task and result


class CelltideController(Controller):
    """Trains with the job's clients as sites. The job's result holds the model, in `model`."""

    def __init__(
        self, settings: dict[str, Any], initial: str, deadline: float, wait: float
    ) -> None:
        super().__init__()
        self._settings = Settings(**settings)
        self._initial = initial
        self._timeouts = Timeouts(deadline, wait)

    def start_controller(self, fl_ctx: FLContext) -> None:
        """All is done in `control_flow`."""

    def stop_controller(self, fl_ctx: FLContext) -> None:
        """All is done in `control_flow`."""

    def control_flow(self, abort_signal: Signal, fl_ctx: FLContext) -> None:
        folder = Path(fl_ctx.get_workspace().get_run_dir(fl_ctx.get_job_id()))
        sites = tuple(client.name for client in fl_ctx.get_engine().get_clients())
        submission = Submission(secrets.token_hex(8), sites, self._timeouts)
        record = new_record(submission, self._settings).changed(initial=self._initial)
        connections = _TaskConnections(self, fl_ctx, abort_signal)
        driver = RunDriver(StoredRun(record), folder / "checkpoint.safetensors", connections)
        try:
            driver.train()
            assert driver.run.state
            save_shared_model(record.method(), driver.run.state, folder / "model")
        except CelltideError as error:
            if not abort_signal.triggered:
                self.system_panic(f"celltide: {error}", fl_ctx)
        finally:
            self.cancel_all_tasks()


class _TaskConnections:
    """Sends each message as a FLARE task of its own."""

    def __init__(self, controller: Controller, context: FLContext, abort: Signal) -> None:
        self._controller = controller
        self._context = context
        self._abort = abort

    def connection(self, site: str) -> object:
        """A job has its clients for life, so the deadline alone tells that one has gone."""
        if self._abort.triggered:
            raise CelltideError("the job was aborted")
        return self

    def send(self, site: str, message: bytes, seconds: float) -> Future[bytes | None]:
        future: Future[bytes | None] = Future()

        def settle(reply: bytes | None) -> None:
            with suppress(InvalidStateError):  # a task is also reported done after its result
                future.set_result(reply)

        def on_result(client_task: ClientTask, fl_ctx: FLContext) -> None:
            result = client_task.result
            reply = result.get(MESSAGE) if result.get_return_code() == ReturnCode.OK else None
            settle(reply if isinstance(reply, bytes) else None)

        task = Task(
            TASK,
            Shareable({MESSAGE: message}),
            timeout=math.ceil(seconds),
            result_received_cb=on_result,
            task_done_cb=lambda task, fl_ctx: settle(None),
        )
        self._controller.broadcast(task, self._context, targets=[site])
        return future


class SiteConfig(msgspec.Struct, forbid_unknown_fields=True):
    """What `local/celltide.json` holds. Relative paths start at the client's workspace."""

    files: list[str]
    reading: dict[str, Any] = {}
    floor: dict[str, Any] = {}
    out: str = "celltide/model"
    state: str = "celltide"


class CelltideExecutor(Executor):
    """A site. It takes no arguments, so a job cannot choose what it reads or agrees to."""

    def __init__(self) -> None:
        super().__init__()
        self._worker: SiteWorker | None = None

    def execute(
        self, task_name: str, shareable: Shareable, fl_ctx: FLContext, abort_signal: Signal
    ) -> Shareable:
        try:
            self._worker = self._worker or _worker_of(fl_ctx)
        except (OSError, TypeError, ValueError, msgspec.DecodeError) as error:
            say(f"celltide: {SITE_CONFIG}: {error}")
            reason = f"it has no usable local/{SITE_CONFIG}, and its own output says why"
            return Shareable({MESSAGE: encode(Refusal(reason))})
        return Shareable({MESSAGE: self._worker.answer(bytes(shareable[MESSAGE]))})


def _worker_of(context: FLContext) -> SiteWorker:
    workspace, name = context.get_workspace(), context.get_identity_name()
    root = Path(workspace.get_root_dir())
    text = Path(workspace.get_file_path_in_site_config(SITE_CONFIG)).read_bytes()
    config = msgspec.json.decode(text, type=SiteConfig)
    sources = [file if is_url(file) else root / file for file in config.files]
    exports = Exports(name, sources, ReadOptions.of(**config.reading))
    (root / config.state).mkdir(0o700, parents=True, exist_ok=True)
    startup = Path(workspace.get_startup_kit_dir())
    credentials = Credentials.load(*(startup / file for file in KIT_FILES))
    identity = CertifiedIdentity(credentials, lambda holder, site: holder.name == site)
    guard = Guard(identity, Floor(**config.floor))
    return SiteWorker(name, exports, root / config.state, root / config.out, guard)
