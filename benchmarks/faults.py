"""Quantile loss on `jinan` when uploads are lost or a tenth of the sites send bad updates."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from tasks import row, tasks

from celltide import Forecaster
from celltide.core.panel import Panel
from celltide.federation.local import LocalRunner
from celltide.federation.messages import Stage, Upload, pack_upload, unpack_request, unpack_upload
from celltide.models.architecture import Vector
from celltide.settings import Faults

Tamper = Callable[[Vector], Vector]
TAMPERING: dict[str, Tamper] = {
    "NaN": lambda change: change * np.nan,
    "1,000-fold": lambda change: change * 1000,
    "Sign flipped": lambda change: -change,
}
SETUPS: dict[str, dict[str, Any]] = {
    "Default": {},
    "Default, the paper's attention": {"bounded": False},
    "No prior": {"prior": False},
    "No prior, the paper's attention": {"prior": False, "bounded": False},
}


@dataclass
class TamperingRunner(LocalRunner):
    tamper: Tamper = np.copy

    def exchange(self, asked: dict[str, bytes]) -> dict[str, bytes]:
        uploads, codec = super().exchange(asked), self.method.codec
        for name in uploads.keys() & set(list(self.sites)[::10]):
            request = unpack_request(asked[name])
            upload = unpack_upload(uploads[name], request.round, len(uploads[name]))
            payload, scores = upload.payload, upload.scores
            if request.stage is Stage.TRAIN and payload:
                change = self.tamper(codec.decode(payload, self.method.layout.size))
                sound = np.isfinite(change).all()  # no codec encodes NaN, so that goes as it is
                payload = (
                    codec.encode(change, np.random.default_rng(0)) if sound else change.tobytes()
                )
                uploads[name] = pack_upload(Upload(request.round, payload, scores))
        return uploads


class Tampered(Forecaster):
    def __init__(self, tamper: Tamper, **options: Any) -> None:
        super().__init__(**options)
        self.tamper = tamper

    def _runner(self, panel: Panel) -> LocalRunner:
        return TamperingRunner(**vars(super()._runner(panel)), tamper=self.tamper)


def main() -> None:
    task = tasks()["jinan"]
    row("Setup", "Untrained", "No fault", "30% lost", *TAMPERING)
    for name, options in SETUPS.items():
        untrained, clean = (
            task.run(Forecaster(**options | more))["sql"] for more in ({"rounds": 0}, {})
        )
        faulty = [Forecaster(faults=Faults(drop=0.3), **options)]
        faulty += [Tampered(tamper, **options) for tamper in TAMPERING.values()]
        row(name, untrained, clean, *(f"{task.run(f)['sql'] / clean - 1:+.1%}" for f in faulty))


if __name__ == "__main__":
    main()
