"""Prometheus metrics: the requests, the age of the results, and what they say in sum."""

import time
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from celltide.service.setup import STEPS, Current

FIGURES = {
    "cells": "Cells that are forecast.",
    "down_cells": "Cells that are down or silent at the end of the data.",
    "congested_cells": "Cells at risk of passing their capacity.",
    "scheduled_sleep_hours": "Cell-hours of sleep in the schedule.",
    "scheduled_kwh": "Energy that the schedule is expected to save.",
    "schedule_expiry_timestamp_seconds": "When the schedule expires.",
}
SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5)


def registry_for(current: Current) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(_ResultsCollector(current))
    ProcessCollector(registry=registry)
    return registry


class _ResultsCollector(Collector):
    """No metric has a cell as its label: thousands of series belong in a database."""

    def __init__(self, current: Current) -> None:
        self._current = current

    def collect(self) -> Iterator[GaugeMetricFamily]:
        results, problems = self._current.results, self._current.problems
        failing = {step: float(step in problems) for step in STEPS}
        yield _gauge("failing", "1 if a step failed when it last ran.", "step", failing)
        ages = {job: result.issue.age_seconds() for job, result in results.items()}
        yield _gauge("result_age_seconds", "Time since a result was issued.", "result", ages)
        ages = {job: result.issue.data_age_seconds() for job, result in results.items()}
        yield _gauge("data_age_seconds", "Time since a result's data ended.", "result", ages)
        if "alerts" in results:
            kinds = dict(results["alerts"].tables["alerts"].table["kind"].value_counts().rows())
            yield _gauge("alerts", "Alerts in the last day.", "kind", kinds)
        for result in results.values():
            for name, figure in result.figures.items():
                yield GaugeMetricFamily(f"celltide_{name}", FIGURES[name], value=figure)


def _gauge(name: str, text: str, label: str, values: dict[str, float]) -> GaugeMetricFamily:
    gauge = GaugeMetricFamily(f"celltide_{name}", text, labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge


class Measuring:
    """ASGI middleware that counts and times requests by route, never by the path that was sent."""

    def __init__(self, app: ASGIApp, registry: CollectorRegistry) -> None:
        self._app = app
        self._requests = Counter(
            "celltide_requests", "Requests answered.", ["route", "status"], registry=registry
        )
        self._seconds = Histogram(
            "celltide_request_seconds",
            "Time until the answer began.",
            ["route"],
            buckets=SECONDS,
            registry=registry,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began = time.perf_counter()

        async def measured(message: Message) -> None:
            if message["type"] == "http.response.start":
                route = getattr(scope.get("route"), "path", "other")
                self._requests.labels(route, message["status"]).inc()
                self._seconds.labels(route).observe(time.perf_counter() - began)
            await send(message)

        await self._app(scope, receive, measured)
