"""Quantile loss on `jinan` when uploads are lost or a tenth of the sites send bad updates."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from tasks import row, tasks

from celltide import Forecaster
from celltide.core.panel import Panel
from celltide.federation.local import LocalRunner
from celltide.federation.messages import Stage, Upload, pack_upload, unpack_request, unpack_upload
from celltide.models.architecture import Architecture, Params
from celltide.models.history import History
from celltide.settings import Faults

FACTORS = {"NaN": np.nan, "1,000-fold": 1000.0, "Sign flipped": -1.0}
SETUPS: dict[str, dict[str, Any]] = {
    "Default": {},
    "No prior": {"prior": False},
}


@dataclass(frozen=True)
class Broken:
    """An architecture whose every update is multiplied by `factor`."""

    sound: Architecture
    factor: float

    def train(self, params: Params, history: History, rng: np.random.Generator) -> Params:
        trained = self.sound.train(params, history, rng)
        return {
            name: params[name] + self.factor * (trained[name] - params[name]) for name in params
        }

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return getattr(self.sound, name)


@dataclass
class BreakingRunner(LocalRunner):
    """Every tenth site has a broken model or, without a `factor`, uploads random numbers."""

    factor: float | None = None

    @cached_property
    def _broken(self) -> LocalRunner:
        architecture: Any = Broken(self.method.architecture, self.factor or 1)
        return LocalRunner(replace(self.method, architecture=architecture), self.sites)

    def exchange(self, asked: dict[str, bytes]) -> dict[str, bytes]:
        uploads = super().exchange(asked)
        for name in uploads.keys() & set(list(self.sites)[::10]):
            request = unpack_request(asked[name])
            if request.stage is Stage.TRAIN and self.factor:
                uploads |= self._broken.exchange({name: asked[name]})
            elif request.stage is Stage.TRAIN:
                length = len(unpack_upload(uploads[name], request.round, 10**9).payload)
                garbage = np.random.default_rng(request.round).bytes(length)
                uploads[name] = pack_upload(Upload(request.round, garbage))
        return uploads


def breaking(factor: float | None, **options: Any) -> Forecaster:
    class Breaking(Forecaster):
        def _runner(self, panel: Panel) -> LocalRunner:
            return BreakingRunner(**vars(super()._runner(panel)), factor=factor)

    return Breaking(**options)


def main() -> None:
    task = tasks()["jinan"]
    row("Setup", "Untrained", "No fault", "30% lost", *FACTORS, "Random bytes")
    for name, options in SETUPS.items():
        untrained = task.run(Forecaster(**options, rounds=0))["sql"]
        clean = task.run(Forecaster(**options))["sql"]
        faulty = [Forecaster(faults=Faults(drop=0.3), **options)]
        faulty += [breaking(factor, **options) for factor in (*FACTORS.values(), None)]
        row(name, untrained, clean, *(f"{task.run(f)['sql'] / clean - 1:+.1%}" for f in faulty))


if __name__ == "__main__":
    main()
