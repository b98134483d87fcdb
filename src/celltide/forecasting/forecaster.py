"""The public class."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import msgspec
import polars as pl

from celltide.core.calendar import check_country
from celltide.core.errors import CelltideError
from celltide.core.panel import Panel
from celltide.core.progress import Progress, silent
from celltide.data.reading import read, read_as
from celltide.federation.aggregation import Aggregator
from celltide.federation.clustering import Clusterer
from celltide.federation.local import LocalRunner, local_sites
from celltide.federation.methods import method_of
from celltide.federation.state import update_outcome
from celltide.forecasting import folder as folders
from celltide.forecasting.keywords import checked_keywords
from celltide.forecasting.model import Model, last_period
from celltide.forecasting.request import Levels, Span, request_for
from celltide.forecasting.tables import forecast_tables
from celltide.forecasting.training import fingerprint, train
from celltide.io.formats.frames import like
from celltide.models.architecture import Architecture
from celltide.models.catalog import calendar_of
from celltide.radio import Scenario
from celltide.settings import Faults, Settings


class Forecaster:
    """Trains by federated learning and forecasts every cell.

    `data` is always a pandas or Polars frame, one or more paths, or a `Panel`; further keywords
    go to `celltide.read`. Tables come back as pandas if pandas went in, and otherwise as Polars.
    Keywords here are fields of `Settings`. `architecture`, `aggregator` and `clusterer` may be your
    own objects. `locations` maps sites to (longitude, latitude), for FedDA.
    """

    def __init__(
        self,
        settings: Settings | None = None,
        *,
        architecture: str | Architecture | None = None,
        aggregator: Aggregator | None = None,
        clusterer: Clusterer | None = None,
        faults: Faults | None = None,
        radio: Scenario | None = None,
        locations: Mapping[str, tuple[float, float]] | None = None,
        progress: Progress = silent,
        **options: Any,
    ) -> None:
        if isinstance(architecture, str):
            options["architecture"], architecture = architecture, None
        settings = (settings or Settings()).changed(**options)
        parts = {"architecture": architecture, "aggregator": aggregator, "clusterer": clusterer}
        self._parts: dict[str, Any] = {
            name: part for name, part in parts.items() if part is not None
        }
        self.method = method_of(settings, **self._parts)
        self.faults, self.radio, self.locations = faults or Faults(), radio, locations
        self.progress = progress
        self._model: Model | None = None
        self._seen: tuple[Panel, Any] | None = None

    @property
    def settings(self) -> Settings:
        return self.method.settings

    @property
    def model(self) -> Model:
        if self._model is None:
            raise CelltideError("the forecaster is not trained yet: call fit or Forecaster.load")
        return self._model

    @property
    def summary(self) -> dict[str, Any]:
        """The last training in figures: bytes each way, parameters, rounds, clusters."""
        return self.model.summary()

    @property
    def ledger(self) -> list[dict[str, Any]]:
        """One record for each round of the last training."""
        return [entry.as_dict() for entry in self.model.state.ledger]

    @property
    def clusters(self) -> dict[str, int]:
        """Each site's cluster, or -1 if it has none."""
        return dict(zip(self.model.state.sites, self.model.state.clusters.tolist(), strict=True))

    def read(self, data: Any, *, sites: bool = False, **reading: Any) -> Panel:
        """Read `data` as the model's own was: in its time zone, joined alike into its periods and,
        with `sites`, grouped alike. Options given here win."""
        known = self._model.reading if self._model else {}
        meaning = {name: value for name, value in known.items() if sites or name != "site_col"}
        return read_as(meaning, data, **reading)

    def _runner(self, panel: Panel) -> LocalRunner:
        check_country(self.settings.country)
        sites = local_sites(self.method, panel, self.locations)
        return LocalRunner(self.method, sites, self.faults, self.radio)

    @checked_keywords
    def fit(
        self,
        data: Any,
        *,
        checkpoint: str | Path | None = None,
        resume: bool = False,
        **reading: Any,
    ) -> Self:
        """Train from the start. Progress is kept in the file `checkpoint`, for `resume`."""
        panel = read(data, **reading)
        runner = self._runner(panel)
        state = runner.begin()
        path = None if checkpoint is None else Path(checkpoint)
        self._model = train(runner, state, panel, self.progress, path, resume)
        self.method, self._seen = runner.method, (panel, data)
        return self

    @checked_keywords
    def predict(
        self,
        data: Any = None,
        *,
        horizon: Span = None,
        level: Levels = None,
        mean: bool = False,
        **reading: Any,
    ) -> Any:
        """Forecast from the end of `data`, or of the data last trained on. One day by default."""
        model = self.model
        if data is not None:
            panel = self.read(data, **reading)
        elif self._seen:
            panel, data = self.read(self._seen[0], **reading), self._seen[1]
        else:
            raise CelltideError("a saved model holds no traffic: pass recent data to predict")
        request = request_for(panel, horizon=horizon, level=level, mean=mean)
        return like(pl.concat(forecast_tables(model, panel, request, self.progress)), data)

    @checked_keywords
    def cross_validation(
        self,
        data: Any,
        *,
        windows: int = 1,
        step: Span = None,
        horizon: Span = None,
        level: Levels = None,
        mean: bool = False,
        **reading: Any,
    ) -> Any:
        """Train once, up to the first cutoff, and forecast from each. `y` is null in a gap."""
        panel = read(data, **reading)
        request = request_for(
            panel, windows=windows, step=step, horizon=horizon, level=level, mean=mean
        )
        self.fit(panel.until(int(request.ends[0])))
        self._seen = panel, data
        table = pl.concat(forecast_tables(self.model, panel, request, self.progress))
        return like(table, data)

    @checked_keywords
    def update(self, data: Any, *, rounds: int | None = None, **reading: Any) -> dict[str, Any]:
        """Train a few more rounds on the latest data, and keep the result unless it is worse.

        `outcome` in the returned summary is adopted, rejected or, for the same data, unchanged.
        """
        model, panel = self.model, self.read(data, sites=True, **reading)
        model.check_period(panel)
        if not self.method.topology.federated:
            raise CelltideError(f"--method {self.settings.method} is not federated; train it again")
        if last_period(panel)[:19] < model.until[:19]:
            raise CelltideError(
                f"the data ends at {last_period(panel)}, and the model has already seen up to "
                f"{model.until}; pass the latest weeks"
            )
        self._seen = panel, data
        if fingerprint(panel) == model.data:
            return self.summary | {"outcome": "unchanged", "uplink_bytes": 0, "downlink_bytes": 0}
        runner = self._runner(panel)
        if runner.sites.keys().isdisjoint(model.state.sites):
            raise CelltideError(
                f"the data has none of the model's sites, such as {model.state.sites[0]!r}; "
                "check the files and --site-col, or train a new model"
            )
        state = runner.go_on(model.state, rounds)
        self._model = train(runner, state, panel, self.progress)
        return self.summary | msgspec.to_builtins(update_outcome(model.state, self.model.state))

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write the model's folder, whole or not at all. What it overwrites can be restored."""
        folders.check_free(Path(path), overwrite)
        keep_previous = self.model.state.adopted
        folders.save_model(self.model, Path(path), sorted(self._parts), keep_previous)

    @classmethod
    def load(cls, path: str | Path, **keywords: Any) -> Self:
        """Open a saved model. Parts of your own are not saved, so pass them again."""
        model = folders.load_model(Path(path), cls(**keywords)._parts)
        forecaster = cls(model.method.settings, **keywords)
        forecaster.method = forecaster.method.on(model.method.base)
        if keywords.keys() & {"country", "weekend", "holidays"} and model.state.coverage:
            years = model.state.coverage.start.year, model.state.coverage.end.year
            calendar = calendar_of(forecaster.settings, *years)
            model = replace(model, state=replace(model.state, calendar=calendar))
        forecaster._model = replace(model, method=forecaster.method)
        return forecaster

    @staticmethod
    def restore(path: str | Path) -> None:
        """Make the folder's previous model the current one. Doing it again undoes it."""
        folders.restore_previous(Path(path))
