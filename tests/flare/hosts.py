"""Hosts as network namespaces with no route out, and a federation of real processes on them."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from datetime import timedelta
from functools import cache
from pathlib import Path

import polars as pl
import pytest

import celltide
from celltide.data.generator import generate
from celltide.flare.kits import common_name
from celltide.flare.provisioning import provision
from celltide.flare.record import StoredRun

CELLTIDE = (sys.executable, "-P", "-c", "from celltide.cli import main; main()")
STOCK = sys.executable, "-P", Path(__file__).with_name("stock.py")
HUB = "192.0.2.1"  # a range for documentation, on links that lead nowhere else
SITES = ("Süd Ost", "north", "west")
PAIRS = "--smallest-group", 2  # lets any two sites go on without the third
PATIENCE = 300  # seconds after which a test fails; a passing one never waits this long
AS_ROOT = os.geteuid() == 0


DAYS = 15  # of traffic that the sites start with


@cache
def traffic(days=DAYS, of=DAYS):
    """The first `days` of generated cells at three sites of different sizes."""
    number = pl.col("unique_id").str.head(6).cast(int)
    region = number.replace_strict(range(9), [SITES[i] for i in (0, 1, 2, 1, 0, 1, 2, 1, 0)])
    down = (number == 1) & (pl.col("ds").dt.day() == 12)  # an outage, which sites must find alike
    as_in_a_file = pl.when(down).then(0).otherwise("y").cast(pl.String).cast(pl.Float64).alias("y")
    frame = generate(9, of).to_frame().with_columns(as_in_a_file, region=region)
    return frame.filter(pl.col("ds") < pl.col("ds").min() + timedelta(days=days))


def until(condition, what):
    end = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < end, f"gave up waiting for {what() if callable(what) else what}"
        time.sleep(0.01)
    return found


def job_with_code(folder, marker, site):
    """A FLARE job whose executor, shipped with it, writes `marker` as soon as it is imported."""
    executor = {"tasks": ["*"], "executor": {"path": "shipped.Executor"}}
    files = {
        "meta.json": {"name": "job", "deploy_map": {"app": ["server", site]}, "min_clients": 1},
        "app/config/config_fed_client.json": {"format_version": 2, "executors": [executor]},
        "app/config/config_fed_server.json": {"format_version": 2, "workflows": []},
    }
    texts = {name: json.dumps(content) for name, content in files.items()}
    texts["app/custom/shipped.py"] = f"open({str(marker)!r}, 'w').close()\n"
    write(folder, texts)
    return folder


def write(folder, texts):
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


class Process:
    def __init__(self, command, log, env):
        self.log = log
        with log.open("wb") as errors, log.with_suffix(".out").open("wb") as out:
            self.popen = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=out, stderr=errors, env=os.environ | env
            )

    @property
    def text(self):
        return self.log.read_text(errors="replace")

    @property
    def alive(self):
        return self.popen.poll() is None

    def says(self, words, after=0):
        """Wait for `words` in what it writes from position `after` on."""
        until(lambda: not self.alive or words in self.text[after:], lambda: (words, self.text))
        assert words in self.text[after:], self.text

    def end(self, status=0):
        assert self.popen.wait(PATIENCE) == status, self.text
        assert "Traceback" not in self.text
        return self.log.with_suffix(".out").read_text() if status == 0 else self.text

    def facts(self):
        return json.loads(self.end())

    def kill(self):
        self.popen.kill()
        self.popen.wait()
        self.popen.stdin.close()


class Host:
    """A namespace, which lasts as long as the `cat` in it. Links go from the hub to the others."""

    def __init__(self, logs, hub=None):
        self.logs, self.hub, self.processes, self.links = logs, hub, [], 0
        outer = hub.enter if hub else []
        user = [] if AS_ROOT or hub else ["--user", "--map-root-user"]
        if missing := [t for t in ("unshare", "nsenter", "ip", "ss") if not shutil.which(t)]:
            pytest.skip(f"network namespaces need {', '.join(missing)} (util-linux and iproute2)")
        self.holder = subprocess.Popen(
            [
                *outer,
                "unshare",
                *user,
                "--net",
                "sh",
                "-c",
                "ip link set lo up && echo && exec cat",
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        if not self.holder.stdout.readline():
            pytest.skip(f"cannot make a network namespace: {self.holder.communicate()[1].decode()}")
        user = [] if AS_ROOT else ["--user", "--preserve-credentials"]
        self.enter = ["nsenter", f"--target={self.holder.pid}", *user, "--net"]
        assert self.namespace(self.holder.pid) != self.namespace("self")
        if hub:
            hub.links += 1
            self.link, address = f"link{hub.links}", f"192.0.2.{hub.links + 1}"
            hub.ip(f"link add {self.link} type veth peer name uplink netns {self.holder.pid}")
            hub.ip(f"address add {HUB} peer {address} dev {self.link}")
            self.ip(f"address add {address} peer {HUB} dev uplink")
            self.ip("link set uplink up")
            self.plug(True)

    @staticmethod
    def namespace(pid):
        with suppress(OSError):
            return Path(f"/proc/{pid}/ns/net").readlink()

    def residents(self):
        """Every process in the namespace but its holder."""
        own, pids = self.namespace(self.holder.pid), (p.name for p in Path("/proc").glob("[0-9]*"))
        return {int(pid) for pid in pids if self.namespace(pid) == own} - {self.holder.pid}

    def run(self, *command):
        return subprocess.check_output([*self.enter, *command], text=True, timeout=PATIENCE)

    def ip(self, words):
        self.run("ip", *words.split())

    def plug(self, up):
        self.hub.ip(f"link set {self.link} {'up' if up else 'down'}")

    def start(self, *command, env=None):
        log = self.logs / f"{self.holder.pid}-{len(self.processes)}.log"
        self.processes.append(Process([*self.enter, *map(str, command)], log, env or {}))
        return self.processes[-1]

    def federation(self, *arguments, env=None):
        return self.start(*CELLTIDE, "federation", *arguments, env=env)

    def close(self):
        for process in self.processes:
            process.kill()
        for pid in self.residents():  # a stock FLARE party's job processes outlive it
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.holder.communicate()


class Federation:
    """The coordinator on the hub, and the admin and each site on a host of its own."""

    def __init__(self, folder):
        self.folder, self.kits = folder, folder / "kits"
        self.hub = Host(folder)
        self.hosts = {name: Host(folder, self.hub) for name in (*SITES, "admin", "spare")}
        self.parties = {}
        provision(self.kits, SITES, HUB)
        self.export(traffic())

    def export(self, frame):
        """Give each site its rows of `frame`, in place of what it had."""
        for (site,), rows in frame.partition_by("region", as_dict=True).items():
            rows.drop("region").write_csv(self.data(site))

    def forecast(self, model, site):
        """Of the site's cells. Only its own model knows that they are one site's."""
        own = pl.read_csv(self.data(site), try_parse_dates=True)
        if model == self.model(site):
            return celltide.Forecaster.load(model).predict(own, level=80)
        model = celltide.Forecaster.load(model) if isinstance(model, Path) else model
        return model.predict(own.with_columns(region=pl.lit(site)), level=80, site_col="region")

    def kit(self, site):
        return self.kits / common_name(site)

    def data(self, site):
        return self.folder / f"{site}.csv"

    def model(self, site):
        return self.kit(site) / "state" / "model"

    def start(self, name):
        if name == "coordinator":
            started = self.hub.federation("server", self.kits / name, "--tethered")
        else:
            arguments = "site", self.kit(name), self.data(name), "--tethered", *PAIRS
            started = self.hosts[name].federation(*arguments)
        self.parties[name] = started
        return started

    def admin(self, command, *options):
        """Start one of the admin's commands. `reaches` then follows its run alone."""
        self.mark = len(self.parties["coordinator"].text)
        return self.hosts["admin"].federation(command, self.kits / "admin", "--json", *options)

    def train(self, out, *options):
        return self.admin("train", "--out", out, *options)

    @property
    def state(self):
        """The coordinator's, as it is on its disk."""
        return StoredRun.load(self.kits / "coordinator/state/checkpoint.safetensors").state

    def reaches(self, words):
        self.parties["coordinator"].says(words, self.mark)

    def close(self):
        for host in (*self.hosts.values(), self.hub):
            host.close()
