"""`celltide serve` under load, on generated traffic, beside its web server with a fixed answer.

python benchmarks/service.py [--cells 10000] [--seconds 600] [--rate 500] [--arrivals 20]

Requests leave on a fixed timetable and are timed from when they were due, so a slow answer cannot
hide the ones that waited behind it. Every `--arrivals` seconds a file with a further hour arrives.
"""

import argparse
import asyncio
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl
import psutil
from tasks import row

from celltide import Forecaster
from celltide.core.panel import Panel
from celltide.data.generator import generate

WEEKS = 4
CONNECTIONS = 32
FIXED_ANSWER = """import sys, fastapi, uvicorn
app = fastapi.FastAPI()
@app.get("/v1/forecast")
async def forecast(cell: str):
    return fastapi.Response(b"[]")
uvicorn.run(app, port=int(sys.argv[1]), http="h11", log_level="error")"""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def running(port: int, *arguments: object) -> Iterator[subprocess.Popen]:
    with subprocess.Popen([sys.executable, "-c", *map(str, arguments)]) as process:
        try:
            while process.poll() is None and not asyncio.run(answers(port)):
                time.sleep(0.2)
            yield process
        finally:
            process.terminate()


async def ask(connection: tuple[asyncio.StreamReader, asyncio.StreamWriter], cell: str) -> bool:
    """Whether the answer was a success. A full HTTP client would cost more than the server."""
    reader, writer = connection
    writer.write(f"GET /v1/forecast?cell={cell} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
    head = await reader.readuntil(b"\r\n\r\n")
    await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
    return head.startswith(b"HTTP/1.1 200")


async def answers(port: int) -> bool:
    try:
        connection = await asyncio.open_connection("127.0.0.1", port)
    except OSError:
        return False
    await ask(connection, "any")
    connection[1].close()
    return True


async def load(port: int, cells: list[str], rate: int, seconds: float) -> np.ndarray:
    """Each request's milliseconds, or NaN for one that failed."""
    asked = np.random.default_rng(0).choice(cells, int(rate * seconds))
    taken = np.full(len(asked), np.nan)
    began = time.perf_counter() + 0.1

    async def client(first: int) -> None:
        connection = await asyncio.open_connection("127.0.0.1", port)
        for number in range(first, len(asked), CONNECTIONS):
            due = began + number / rate
            await asyncio.sleep(due - time.perf_counter())
            if await ask(connection, asked[number]):
                taken[number] = 1000 * (time.perf_counter() - due)
        connection[1].close()

    await asyncio.gather(*map(client, range(CONNECTIONS)))
    return taken


def show(label: str, taken: np.ndarray, memory: str = "") -> float:
    median, slow = np.nanpercentile(taken, [50, 99])
    errors = int(np.isnan(taken).sum())
    row(label, f"{len(taken):,}", str(errors), f"{median:.1f} ms", f"{slow:.1f} ms", memory)
    return median


def resident(process: subprocess.Popen) -> str:
    """The memory of the process that answers, and of the one that refreshes."""
    service = psutil.Process(process.pid)
    sizes = (each.memory_info().rss / 1e6 for each in (service, *service.children()))
    return " + ".join(f"{size:,.0f}" for size in sizes) + " MB"


def hour_of(panel: Panel, position: int) -> pl.DataFrame:
    return panel.since(position).until(1).to_frame()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"cells": 10_000, "seconds": 600, "rate": 500, "arrivals": 20}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    panel, known = generate(options.cells, 7 * WEEKS + 7), 24 * 7 * WEEKS
    cells = panel.ids.to_list()

    row("Server", "Requests", "Errors", "Median", "99th percentile", "Memory afterwards")
    with running(port := free_port(), FIXED_ANSWER, port):
        floor = show("A fixed answer", asyncio.run(load(port, cells, options.rate, 5)))

    with tempfile.TemporaryDirectory() as name:
        exports, model = Path(name, "exports"), Path(name, "model")
        exports.mkdir()
        panel.until(known).to_frame().write_parquet(exports / "past.parquet")
        Forecaster(rounds=0).fit(panel.until(known)).save(model)
        port, main = free_port(), "from celltide.cli import main; main()"
        words = ("serve", exports, "--model", model, "--level", 80, "--port", port, "--poll", "1s")
        with running(port, main, *words) as service:
            quiet = asyncio.run(load(port, cells, options.rate, 5))
            median = show("celltide, between refreshes", quiet, resident(service))
            rounds = []
            for hour in range(options.seconds // options.arrivals):
                hour_of(panel, known + hour).write_parquet(exports / f"{hour}.parquet")
                rounds.append(asyncio.run(load(port, cells, options.rate, options.arrivals)))
                show(f"celltide, with refresh {hour + 1}", rounds[-1], resident(service))
            show("celltide, all with refreshes", np.concatenate(rounds))
    print(f"Between refreshes, the median is {median / floor:.1f} times that of a fixed answer")


if __name__ == "__main__":
    main()
