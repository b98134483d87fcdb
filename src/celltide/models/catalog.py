"""From settings to an architecture, and to the calendar that it reads."""

from dataclasses import replace
from datetime import timedelta

from celltide.core.calendar import Calendar
from celltide.core.panel import Panel
from celltide.models.architecture import Architecture, Params
from celltide.models.baselines import SVR, SVR_EXAMPLES, Repeat
from celltide.models.daily.model import Daily, daily_prior, serves
from celltide.models.demand import ordinary_demand
from celltide.models.history import History
from celltide.models.lags import Window
from celltide.models.lstm.network import DualLSTM
from celltide.models.tide.model import Tide, prior
from celltide.models.windowed import Windowed
from celltide.settings import CalendarSettings, Settings

YEARS_AHEAD = 10  # for which a model keeps its calendar
_METHODS_WITH_A_MODEL = ("svr", "last-value", "seasonal-naive")


def architecture_name(settings: Settings) -> str:
    """Some methods bring a model of their own, whatever `architecture` says."""
    return settings.method if settings.method in _METHODS_WITH_A_MODEL else settings.architecture


def architecture_of(settings: Settings) -> Architecture:
    name = architecture_name(settings)
    proximal = settings.proximal if settings.method == "fedprox" else 0.0
    window = Window(settings.adjacent, settings.periodic, settings.cycle)
    if name == "last-value":
        return Windowed(Repeat(), Window(1, 0, settings.cycle))
    if name == "seasonal-naive":
        return Windowed(Repeat(), Window(0, 1, settings.cycle))
    if name == "svr":
        return Windowed(SVR(), window, SVR_EXAMPLES, hold_out=False)
    if name == "dual-lstm":
        lstm = DualLSTM(settings.adjacent, settings.passes, settings.dropout, proximal)
        # Only a federation validates, so nothing else has a use for values held out.
        hold_out = settings.hold_out and settings.federated
        return Windowed(lstm, window, hold_out=hold_out, quick_bands=settings.quick_bands)
    base = prior() | daily_prior() if settings.prior else {}
    return Tide(base, settings.passes, proximal, settings.judged_days)


def for_period(architecture: Architecture, settings: Settings, period: timedelta) -> Architecture:
    """The default architecture is two networks on one base: `Daily`, and `Tide` for the rest."""
    base = base_of(architecture)
    if isinstance(architecture, Tide) and serves(base, period):
        return Daily(base)
    if isinstance(architecture, Daily) and not serves(base, period):
        return with_base(architecture_of(settings), base)
    return architecture


def is_default(settings: Settings) -> bool:
    """Whether this is the default model. The papers' models and the baselines stay as published."""
    return architecture_name(settings) == "tide"


def history_of(settings: Settings, panel: Panel) -> History:
    """What the model learns and forecasts from: the cells' ordinary demand."""
    return History.of(ordinary_demand(panel, infer_outages=is_default(settings)))


def base_of(architecture: Architecture) -> Params:
    """The weights that `architecture` holds fixed, beside those that it trains."""
    return architecture.base if isinstance(architecture, Tide | Daily) else {}


def draws_of(architecture: Architecture) -> int | None:
    """After how many rounds a site's random examples should repeat, if at all."""
    return architecture.draws if isinstance(architecture, Tide) else None


def with_base(architecture: Architecture, base: Params) -> Architecture:
    """`architecture` on the fixed weights of a saved model or run, as the shipped ones change."""
    if base and isinstance(architecture, Tide | Daily):
        return replace(architecture, base=base)
    return architecture


def as_resumed(architecture: Architecture, settings: Settings) -> Architecture:
    """`architecture` with what the `settings` of an older run say, where defaults have changed."""
    if isinstance(architecture, Tide):
        return replace(architecture, judged_days=settings.judged_days)
    if isinstance(architecture, Windowed) and isinstance(architecture.regressor, DualLSTM):
        return replace(architecture, quick_bands=settings.quick_bands)
    return architecture


def calendar_of(settings: CalendarSettings, first_year: int, last_year: int) -> Calendar:
    """The calendar for data from `first_year` to `last_year`, and for `YEARS_AHEAD` more."""
    years = range(first_year, last_year + YEARS_AHEAD + 1)
    return Calendar.of(years, settings.country, settings.weekend, settings.holidays)
