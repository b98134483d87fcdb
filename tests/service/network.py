"""A small network whose exports arrive day by day, and a service on it."""

import threading
from contextlib import contextmanager

import httpx
import polars as pl
import uvicorn
from advice.networks import MONDAY, days, panel_of

from celltide.io.options import ReadOptions
from celltide.service.app import app_for
from celltide.service.jobs import Jobs
from celltide.service.options import Serving
from celltide.service.setup import Setup

LOADS = {"007": days(12), "a/b ?&": 2 * days(12, seed=1), "macro": 9 * days(12, seed=2)}
LOADS["a/b ?&"][9 * 24 + 12 : 9 * 24 + 18] = 0  # an outage on the tenth day
TRAFFIC = panel_of(LOADS).to_frame()
CELLS = "unique_id,sleep_below,capacity,covered_by\n007,30,1000,macro\nmacro,,5000,\n"


def day(number):
    return TRAFFIC.filter((pl.col("ds") - MONDAY).dt.total_days() == number)


def setup_in(folder, out=None, **serving):
    jobs = Jobs(level=80, advice={"cells": folder / "cells.csv"})
    return Setup([folder / "in"], folder / "model", ReadOptions(), jobs, Serving(**serving), out)


@contextmanager
def serving(keeper, token=None):
    """Yield a client of a real server on loopback. The test itself makes the keeper step."""
    config = uvicorn.Config(app_for(keeper, token), port=0, log_config=None, ws="none")
    server = uvicorn.Server(config)
    with config.bind_socket() as listener:
        listener.listen()
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            address = f"http://127.0.0.1:{listener.getsockname()[1]}"
            with httpx.Client(base_url=address, trust_env=False, timeout=60) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()
