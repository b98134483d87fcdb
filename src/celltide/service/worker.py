"""The `Keeper` in a process of its own, where its arithmetic cannot hold up a request.

The worker reads its setup from stdin, and writes news and log records to stdout, all as pickles.
It ends when its stdin closes, and so also when the service is killed.
"""

import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from logging.handlers import QueueHandler
from typing import IO, NamedTuple

from celltide.service.keeper import Keeper, log
from celltide.service.results import Results
from celltide.service.setup import Current, Setup

RESTART_SECONDS = 5
NICENESS = 10


class News(NamedTuple):
    results: Results  # those that have changed
    problems: dict[str, str]
    trained_until: str | None


class Worker(Current):
    """What the keeper's process has last sent. A process that dies is started again."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._has_news, self._stopping = threading.Event(), threading.Event()
        self._process = self._spawn()
        self._thread = threading.Thread(target=self._supervise, name="worker", daemon=True)
        self._thread.start()

    def wait_for_news(self) -> None:
        """Until there are results, or problems in their place."""
        self._has_news.wait()

    def stop(self) -> None:
        """Every write is atomic, so the process may end in the middle of one."""
        self._stopping.set()
        while self._thread.is_alive():
            self._process.kill()
            self._thread.join(0.1)

    def _spawn(self) -> subprocess.Popen[bytes]:
        command = [
            sys.executable,
            "-P",
            "-m",
            __name__,
        ]  # -P: import nothing from the data's folder
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def _supervise(self) -> None:
        while True:
            with suppress(EOFError, OSError, pickle.UnpicklingError), self._process as process:
                self._listen(process)
            if self._stopping.is_set():
                return
            problem = (
                f"the process that refreshes the results ended with {self._process.returncode}"
            )
            log.error("The step 'worker' failed: %s", problem)
            self.problems = self.problems | {"worker": problem}
            self._has_news.set()
            if self._stopping.wait(RESTART_SECONDS):
                return
            self._process = self._spawn()

    def _listen(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin and process.stdout
        _send(self.setup, process.stdin)
        while True:
            message = pickle.load(process.stdout)
            if isinstance(message, logging.LogRecord):
                log.log(message.levelno, "%s", message.getMessage())
            else:
                results, self.problems, self.trained_until = message
                self.results = self.results | results
                self._has_news.set()


def _send(message: object, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()


class _ToService(QueueHandler):
    def __init__(self, pipe: IO[bytes]) -> None:
        logging.Handler.__init__(self)
        self._pipe = pipe

    def enqueue(self, record: logging.LogRecord) -> None:
        _send(record, self._pipe)


def _end_with_the_service() -> None:
    while os.read(sys.stdin.fileno(), 1):
        pass
    os._exit(0)


def work() -> None:
    pipe = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # so that a stray print spoils no pickle
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the service to handle
    keeper = Keeper(pickle.load(sys.stdin.buffer))
    threading.Thread(target=_end_with_the_service, daemon=True).start()
    log.addHandler(_ToService(pipe))
    log.setLevel(logging.INFO)
    if hasattr(os, "nice"):
        os.nice(NICENESS)

    sent: Results = {}
    for _ in keeper.run():
        changed = {job: each for job, each in keeper.results.items() if each is not sent.get(job)}
        _send(News(changed, keeper.problems, keeper.trained_until), pipe)
        sent = keeper.results


if __name__ == "__main__":
    from celltide.service import worker  # under its own name, by which the service knows `News`

    worker.work()
