"""The public class. It loads the federation's code only when it trains."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NotRequired, Self

import msgspec
import polars as pl

from celltide.core.calendar import check_country
from celltide.core.errors import CelltideError
from celltide.core.panel import Panel
from celltide.core.progress import Progress, silent
from celltide.data.parts import CellParts
from celltide.data.reading import read, read_as, read_in
from celltide.forecasting.folder import Origin, load_model, restore_previous, save_model
from celltide.forecasting.in_parts import panels_of
from celltide.forecasting.keywords import checked_keywords
from celltide.forecasting.model import Model, TrainingSummary
from celltide.forecasting.model_file import CALENDAR_YEARS, StoredState
from celltide.forecasting.request import Levels, Span, backtest_request, forecast_request
from celltide.forecasting.tables import forecast_tables, tables_of_parts
from celltide.io.formats.frames import is_pandas, like
from celltide.models.architecture import Architecture
from celltide.models.catalog import (
    architecture_name,
    architecture_of,
    base_of,
    calendar_of,
    with_base,
)
from celltide.settings import Faults, Settings

if TYPE_CHECKING:
    from celltide.federation.aggregation import Aggregator
    from celltide.federation.clustering import Clusterer
    from celltide.federation.local import LocalRunner
    from celltide.federation.methods import Method
    from celltide.federation.state import State
    from celltide.forecasting.training import Trained
    from celltide.radio import Scenario

_CALENDAR_SETTINGS = {"country", "weekend", "holidays"}
_SHAPE_SETTINGS = ("prior", "adjacent", "periodic", "cycle")  # weights mean nothing under others


class UpdateSummary(TrainingSummary):
    """An update in figures. One that changed nothing has no word on sites and clusters."""

    outcome: Literal["adopted", "rejected", "unchanged"]
    joined: NotRequired[list[str]]
    left: NotRequired[list[str]]
    clusters_redrawn: NotRequired[bool]


class Forecaster:
    """Trains by federated learning, and forecasts every cell.

    Args:
        settings: How to train. By default `Settings()`.
        architecture: "tide", "dual-lstm", or a model of your own.
        aggregator: Your own way of combining a round's updates.
        clusterer: Your own way of grouping sites.
        faults: Lost and late uploads to simulate.
        radio: A radio scenario, which adds airtime to the ledger.
        locations: Each site's (longitude, latitude), for FedDA.
        progress: Is called with what is being done, the steps done, and all steps.
        **options: Fields of `Settings`, such as `rounds` or `country`, which override `settings`.

    Example:
        forecaster = celltide.Forecaster(country="IT").fit("traffic.csv")
        forecast = forecaster.predict(horizon="36h", level=[80, 95])
        forecaster.save("model")
    """

    def __init__(
        self,
        settings: Settings | None = None,
        *,
        architecture: str | Architecture | None = None,
        aggregator: "Aggregator | None" = None,
        clusterer: "Clusterer | None" = None,
        faults: Faults | None = None,
        radio: "Scenario | None" = None,
        locations: Mapping[str, tuple[float, float]] | None = None,
        progress: Progress = silent,
        **options: Any,
    ) -> None:
        if not isinstance(settings, Settings | None):
            raise CelltideError(
                f"`settings` takes Settings, not {type(settings).__name__}; pass traffic to fit, "
                "and open a saved model with Forecaster.load"
            )
        if isinstance(architecture, str):
            options["architecture"] = architecture
            architecture = None
        parts = {"architecture": architecture, "aggregator": aggregator, "clusterer": clusterer}
        self.settings = (settings or Settings()).changed(**options)
        self.faults = faults or Faults()
        self.radio = radio
        self.locations = locations
        self.progress = progress
        self._parts: dict[str, Any] = {k: part for k, part in parts.items() if part is not None}
        self._model: Model | None = None
        self._state = StoredState()
        self._origin: Origin | None = None
        self._last_panel: Panel | None = None
        self._last_frame: Any = None  # if pandas went in, so that pandas comes out

    @property
    def fitted(self) -> bool:
        """Whether it has been trained or loaded."""
        return self._model is not None

    @property
    def model(self) -> Model:
        if self._model is None:
            raise CelltideError("the forecaster is not trained yet: call fit or Forecaster.load")
        return self._model

    @property
    def summary(self) -> TrainingSummary:
        """The last training in figures: bytes each way, parameters, rounds, clusters."""
        return self.model.summary()

    @property
    def ledger(self) -> list[dict[str, Any]]:
        """One record for each round of the last training."""
        return msgspec.to_builtins(self.model.ledger)  # a copy, which the caller may change

    @property
    def clusters(self) -> dict[str, int]:
        """Each site's cluster, or -1 if it has none."""
        return dict(self.model.clusters)

    @property
    def state(self) -> "State":
        """The coordinator's state at the end of the last training."""
        from celltide.forecasting.training import state_from

        return state_from(self._state, self.model)

    @property
    def method(self) -> "Method":
        """The model, topology and aggregation with which it trains."""
        from celltide.federation.methods import method_of

        parts = dict(self._parts)
        if self._model is not None:
            lacking = [name for name in self._model.custom if name not in parts]
            if lacking:
                raise CelltideError(
                    f"the model was trained with your own {lacking[0]}, and cannot go on with "
                    f"another; pass it to Forecaster.load as {lacking[0]}="
                )
            parts["architecture"] = self._model.architecture
        return method_of(self.settings, **parts)

    def read(self, data: Any, *, sites: bool = False, **reading: Any) -> Panel:
        """Read data as the model's own was: the same counters, time zone and periods.

        Args:
            data: A path, a list of paths, a pandas or Polars frame, or a Panel.
            sites: Whether to group cells into sites as in training, too.
            **reading: Options of `celltide.read`, which win over the remembered ones.
        """
        if self._model is None:
            return read_in(self.settings.country, read, data, reading)
        meaning = dict(self._model.reading)
        if not sites:
            meaning.pop("site_col", None)
        panel = read_in(self.settings.country, partial(read_as, meaning), data, reading)
        return self._model.conformed(panel)

    @checked_keywords
    def fit(
        self,
        data: Any,
        *,
        checkpoint: str | Path | None = None,
        resume: bool = False,
        **reading: Any,
    ) -> Self:
        """Train from the start.

        Args:
            data: A path, a list of paths, a pandas or Polars frame, or a Panel.
            checkpoint: A file in which to keep the run's progress.
            resume: Whether to go on from `checkpoint`, if it exists.
            **reading: Options of `celltide.read`, such as `value_col`.

        Example:
            forecaster = celltide.Forecaster().fit("kpi.csv", value_col=["Volume", "Users"])
        """
        from celltide.forecasting.training import train

        if resume and checkpoint is None:
            raise CelltideError("`resume=True` needs the `checkpoint` to go on from")
        panel = read_in(self.settings.country, read, data, reading)
        runner = self._runner(panel)
        path = None if checkpoint is None else Path(checkpoint)
        self._keep(train(runner, runner.begin(), panel, self.progress, path, resume))
        self.settings = runner.method.settings  # a resumed run keeps its own
        self._origin = None
        self._remember(panel, data)
        return self

    @checked_keywords
    def predict(
        self,
        data: Any = None,
        *,
        horizon: Span = None,
        level: Levels = None,
        mean: bool = False,
        group_by: str | None = None,
        cells: Any = None,
        per: Span = None,
        **reading: Any,
    ) -> Any:
        """Forecast from the end of the data.

        Args:
            data: Recent traffic, as for `fit`. By default the data last trained on.
            horizon: Periods, or a span such as "36h". By default one day. Also `h`.
            level: Central bands in percent, such as [80, 95].
            mean: Whether to add `celltide-mean`, which adds up where medians do not.
            group_by: Forecast the total of each group: a column of `cells`, "site", or "all".
            cells: A file or frame with `unique_id` and the column `group_by`.
            per: Forecast totals over longer periods, such as "1d".
            **reading: Options of `celltide.read`.

        Returns:
            `unique_id`, `ds`, the median `celltide` and the bands, and `counter` if there are
            several. It is pandas if pandas went in, and otherwise Polars.

        Example:
            forecaster.predict(horizon="7d", level=80, group_by="all", per="1d")
        """
        model = self.model
        if isinstance(data, int):
            raise CelltideError(f"predict takes data first; did you mean `horizon={data}`?")
        if data is None and self._last_panel is None:
            raise CelltideError("a saved model holds no traffic: pass recent data to predict")
        by_site = group_by not in (None, "all") and cells is None

        def read_like_own(source: Any) -> Panel:
            return self.read(source, sites=by_site, **reading)

        parts = None if group_by else CellParts.of(data, {**model.reading, **reading})
        panels: Iterable[Panel]
        if parts:
            panels = panels_of(parts, read_like_own, self.progress)
        else:
            panels = [read_like_own(self._last_panel if data is None else data)]
        ask = partial(
            forecast_request,
            horizon=horizon,
            level=level,
            mean=mean,
            group_by=group_by,
            cells=cells,
            per=per,
        )
        tables = list(tables_of_parts(model, panels, ask, silent if parts else self.progress))
        return like(pl.concat(tables), self._last_frame if data is None else data)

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
        group_by: str | None = None,
        cells: Any = None,
        per: Span = None,
        **reading: Any,
    ) -> Any:
        """Train this forecaster once, up to the first cutoff, and forecast from each cutoff.

        Args:
            data: As for `fit`.
            windows: How many forecasts of each cell. The last ends with the data. Also `n_windows`.
            step: Periods or a span between cutoffs, by default the horizon. Also `step_size`.
            horizon, level, mean, group_by, cells, per: As for `predict`.
            **reading: Options of `celltide.read`.

        Returns:
            The table of `predict`, with `cutoff` and the truth `y`, which is null in a gap.

        Example:
            celltide.Forecaster().cross_validation("traffic.csv", windows=7, step="1d")
        """
        panel = read_in(self.settings.country, read, data, reading)
        request = backtest_request(
            panel,
            windows=windows,
            step=step,
            horizon=horizon,
            level=level,
            mean=mean,
            group_by=group_by,
            cells=cells,
            per=per,
        )
        self.fit(panel.until(request.first_cutoff))
        self._remember(panel, data)
        return like(pl.concat(forecast_tables(self.model, panel, request, self.progress)), data)

    @checked_keywords
    def update(self, data: Any, *, rounds: int | None = None, **reading: Any) -> UpdateSummary:
        """Train a few more rounds on the latest data, and keep the result unless it is worse.

        Args:
            data: The recent weeks, not only the new day, as for `fit`.
            rounds: By default a sixth of the first training's, and at least two.
            **reading: Options of `celltide.read`.

        Returns:
            The `summary`, with an `outcome` of adopted, rejected or, for the same data, unchanged.

        Example:
            forecaster = celltide.Forecaster.load("model")
            forecaster.update("last-eight-weeks/")
            forecaster.save("model", overwrite=True)
        """
        from celltide.federation.state import update_outcome
        from celltide.forecasting.training import Trained, fingerprint
        from celltide.forecasting.updating import checked_for_update, update

        model = self.model
        if not self.method.topology.federated:
            raise CelltideError(f"`method={self.settings.method}` is not federated; train it again")
        panel = checked_for_update(model, self.read(data, sites=True, **reading))
        facts: dict[str, Any] = {"outcome": "unchanged", "uplink_bytes": 0, "downlink_bytes": 0}
        if fingerprint(panel) != model.fingerprint:
            before = Trained(model, self.state)
            after = update(before, self._runner(panel), panel, rounds, self.progress)
            self._keep(after)
            facts = msgspec.to_builtins(update_outcome(before.state, after.state))
        if self._origin:
            same_weights = self._origin.same_weights and facts["outcome"] != "adopted"
            self._origin = replace(self._origin, updated=True, same_weights=same_weights)
        self._remember(panel, data)
        return msgspec.convert({**self.summary, **facts}, UpdateSummary)

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write the model's folder, whole or not at all.

        An update is refused if the folder that it began from has changed since.

        Args:
            path: The folder.
            overwrite: Whether to replace a model there. `restore` brings that one back.
        """
        self._origin = save_model(
            self.model, Path(path), self._state, overwrite=overwrite, origin=self._origin
        )

    @classmethod
    def load(cls, path: str | Path, **keywords: Any) -> Self:
        """Open a saved model.

        Args:
            path: Its folder.
            **keywords: As for `Forecaster`. Parts of your own are not saved, so pass them again.
                `country`, `weekend` and `holidays` replace that part of the model's calendar.

        Example:
            celltide.Forecaster.load("model").predict("traffic.csv", level=80)
        """
        own = cls(**keywords)._parts.get("architecture")
        model, state, origin = load_model(Path(path), own)
        forecaster = cls(model.settings, **keywords)
        if forecaster.settings != model.settings:
            model = _with_settings(model, forecaster.settings)
        if keywords.keys() & _CALENDAR_SETTINGS:
            model = replace(model, calendar=calendar_of(model.settings, *CALENDAR_YEARS))
        forecaster._model, forecaster._state, forecaster._origin = model, state, origin
        return forecaster

    @staticmethod
    def restore(path: str | Path) -> None:
        """Make the previous model in the folder `path` the current one. Twice undoes it."""
        restore_previous(Path(path))

    def _runner(self, panel: Panel) -> "LocalRunner":
        from celltide.federation.local import LocalRunner, local_sites

        check_country(self.settings.country)
        method = self.method
        sites = local_sites(method, panel, self.locations)
        return LocalRunner(method, sites, self.faults, self.radio)

    def _keep(self, trained: "Trained") -> None:
        from celltide.forecasting.training import stored_state

        self._model = replace(trained.model, custom=tuple(sorted(self._parts)))
        self._state = stored_state(trained.state)

    def _remember(self, panel: Panel, data: Any) -> None:
        self._last_panel = panel
        self._last_frame = data if is_pandas(data) else None


def as_forecaster(given: Forecaster | str | os.PathLike[str]) -> Forecaster:
    """`given` itself, or the model that is saved in that folder."""
    if isinstance(given, Forecaster):
        return given
    if not isinstance(given, str | os.PathLike):
        raise CelltideError(
            f"pass a Forecaster or the folder of a saved model, not {type(given).__name__}"
        )
    return Forecaster.load(Path(given))


def _with_settings(model: Model, settings: Settings) -> Model:
    """`model` under other settings, which must leave its weights their meaning."""
    differ = [n for n in _SHAPE_SETTINGS if getattr(settings, n) != getattr(model.settings, n)]
    if architecture_name(settings) != architecture_name(model.settings):
        differ.insert(0, "architecture")
    if differ:
        raise CelltideError(f"a saved model keeps its `{differ[0]}`; train a new one to change it")
    architecture = model.architecture
    if "architecture" not in model.custom:
        architecture = with_base(architecture_of(settings), base_of(architecture))
    return replace(model, settings=settings, architecture=architecture)
