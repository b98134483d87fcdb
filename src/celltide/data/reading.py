"""`celltide.read`: the general reader in `celltide.io`, which is taught Telecom Italia's files."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from celltide.core.errors import CelltideError
from celltide.core.panel import Panel
from celltide.data.activity import TelecomItalia
from celltide.io.clocks import in_zone_of
from celltide.io.events import read_events
from celltide.io.options import ReadOptions
from celltide.io.panels import spread_over_days, with_options
from celltide.io.parse.names import UnknownNameError
from celltide.io.parse.zones import check_zone
from celltide.io.reading import read_export

T = TypeVar("T")


def read(source: Any, **options: Any) -> Panel:
    """Read traffic as a management system exported it, and put it on one regular grid.

    Parameters
    ----------
    source
        A file, an archive, a folder or a database's URL; a list of those; a pandas or Polars
        frame; or a Panel, to which only `value_col`, `kind`, `freq`, `aggregate` and `events`
        can still apply.
    id_col, time_col, site_col : str or list of str, optional
        The columns with the cell, the start of the period and the site. Usual names are found.
    value_col : str or list of str, optional
        The counters to read.
    kind : str or dict, optional
        "volume", "level", "percent" or "cumulative", for all counters or by their names.
    available_col : str, optional
        The column with each cell's availability, or "none".
    events : path, frame or list of those, optional
        Tables of `unique_id`, `start`, `end` and `kind`.
    wide : bool, optional
        The table has one column for each cell.
    timezone, time_format : str, optional
        The network's zone, such as "Europe/Rome", and how times are written, as for `strptime`.
    freq, aggregate : str, optional
        A longer period to work in, such as "1h", and how to reach it: "sum", "mean" or "max".
    conflicts : str, optional
        What rows give that differ for one cell and time: "error", "first", "last", "sum", "mean"
        or "max".
    decimal, encoding, sheet : str, optional
        The decimal mark, the text's encoding and the worksheet, where the file leaves them open.
    query : str, optional
        The SQL that selects the rows, where `source` is a database.

    Raises
    ------
    CelltideError
        If the input can be read in more than one way, or in none. It names the place and the
        option that settles it.

    Examples
    --------
    >>> panel = read("exports/", value_col=["DL Traffic (MB)", "Avg Users"], freq="1h")
    >>> panel.to_frame().columns
    ['unique_id', 'counter', 'ds', 'y']
    """
    panel = read_long_periods(source, **options)
    if panel.notes.reported_by:
        raise CelltideError(
            f"the data has one value a {panel.notes.reported_by}, and periods go up to 1d; export "
            "it by day or by hour, or plan from it with celltide capacity"
        )
    return panel


def read_long_periods(source: Any, **options: Any) -> Panel:
    """As `read`, but weekly and monthly data is taken too.

    It comes as daily data in which every day holds its week's or month's value as reported, and
    `notes.reported_by` says which.
    """
    chosen = ReadOptions.of(**options)
    if chosen.timezone is not None:
        check_zone(chosen.timezone)
    if isinstance(source, Panel):
        panel = with_options(source, chosen)
    else:
        panel = read_export(source, chosen, TelecomItalia())
        if panel.notes.reported_by:
            panel = spread_over_days(panel)
    if chosen.events is None:
        return panel
    return replace(panel, events=read_events([panel.events, chosen.events], panel))


def read_in(
    country: str | None, reader: Callable[..., Panel], source: Any, options: Mapping[str, Any]
) -> Panel:
    """What `reader` reads, in the time zone of `country` if its times only had an offset.

    The events come last, since their local times may lie beyond a change of the clocks.
    """
    panel = in_zone_of(reader(source, **{**options, "events": None}), country)
    return read_long_periods(panel, events=options.get("events"))


def read_as(meaning: Mapping[str, Any], source: Any, /, **options: Any) -> Panel:
    """Read `source` as the data was whose `notes.meaning` is `meaning`. Given `options` win.

    A remembered counter or sheet that `source` lacks is looked for afresh, and a Panel is taken to
    be read already. So the caller still has to compare the counters' names.
    """
    given = ReadOptions.of(**options).given()
    if isinstance(source, Panel):
        return read(source, **given)
    if isinstance(source, Iterator):
        source = list(source)
    return with_meaning(meaning, given, lambda chosen: read(source, **chosen))


def with_meaning(
    meaning: Mapping[str, Any], given: dict[str, Any], attempt: Callable[[dict[str, Any]], T]
) -> T:
    """What `attempt` gives on the `given` options, and as much of `meaning` as the source has."""
    remembered = {name: value for name, value in meaning.items() if name not in given}
    while True:
        try:
            return attempt(remembered | given)
        except UnknownNameError as error:
            if error.option not in remembered or error.option == "site_col":
                raise
            del remembered[error.option]
            if error.option == "value_col":  # such as a clean copy, which holds the differences
                remembered.pop("kind", None)
