"""Where sites are."""

from collections.abc import Mapping
from pathlib import Path

from celltide.core.errors import CelltideError
from celltide.core.panel import Panel
from celltide.core.wording import listed
from celltide.data.telecom_italia import read_squares
from celltide.io.side_tables import read_side_table

Locations = dict[str, tuple[float, float]]

_SITE = ("site", "site_id", "unique_id", "cell", "cell_id", "id", "name")
_LONGITUDE = ("lon", "longitude", "lng", "long")
_LATITUDE = ("lat", "latitude")


def read_locations(path: str | Path) -> Locations:
    """Each site's (longitude, latitude), from a table or from Telecom Italia's GeoJSON grid."""
    if {".geojson", ".json"} & {suffix.lower() for suffix in Path(path).suffixes}:
        return {name: (lon, lat) for name, lon, lat in read_squares(path).iter_rows()}
    table = read_side_table(path, (*_SITE, *_LONGITUDE, *_LATITUDE))
    site = table.find(*_SITE)
    lons = table.find(*_LONGITUDE)
    lats = table.find(*_LATITUDE)
    if not (site and lons and lats):
        raise CelltideError(f"{table.name} needs the columns site, lon and lat")
    found: Locations = {}
    columns = table.lines, table.ids(site), table.numbers(lons), table.numbers(lats)
    for line, name, lon, lat in zip(*columns, strict=True):
        if None in (name, lon, lat) or abs(lon) > 180 or abs(lat) > 90:
            raise CelltideError(
                f"{table.name}, line {line}: expected a site, and its longitude and latitude "
                "in degrees"
            )
        if found.setdefault(name, (lon, lat)) != (lon, lat):
            raise CelltideError(f"{table.name}, line {line}: {name!r} has a second location")
    return found


def check_locations(panel: Panel, locations: Mapping[str, tuple[float, float]] | None) -> None:
    """Locations are of use only if every site has one."""
    if locations is not None and (missing := sorted(set(panel.sites) - locations.keys())):
        raise CelltideError(f"the locations lack these sites: {listed(missing)}")
