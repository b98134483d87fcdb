"""Where a database is. Imports nothing heavy, since the command line loads it."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

from celltide.core.errors import CelltideError

SQLITE_SUFFIXES = (".db", ".sqlite", ".sqlite3")
# libpq's defaults wait for ever to connect, and for hours on a link that was cut during a query.
PATIENCE = {
    "connect_timeout": "10",
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "keepalives_count": "3",
}

# A Path keeps only one slash of a URL, and a password in it must still not be shown.
_URL = re.compile(
    r"([a-z][a-z0-9]+)(?:\+\w+)?://|(sqlite|postgres|postgresql)(?:\+\w+)?:/|(?P<jdbc>jdbc:)", re.I
)


def is_url(place: object) -> bool:
    return isinstance(place, str | os.PathLike) and bool(_URL.match(os.fspath(place)))


def is_database(place: object) -> bool:
    """Whether `place` is a URL or a file that is named as SQLite's are."""
    if not isinstance(place, str | os.PathLike):
        return False
    return is_url(place) or Path(place).suffix.lower() in SQLITE_SUFFIXES


def shown(place: str | os.PathLike[str]) -> str:
    """A file's or a database's name for messages. It never holds a password."""
    return Address.of(place).name if is_url(place) else os.fspath(place)


@dataclass(frozen=True)
class Address:
    """`name` is fit to show. `target` is SQLite's file or PostgreSQL's URL, with its `secrets`."""

    dialect: Literal["sqlite", "postgresql"]
    name: str
    target: str = field(repr=False)
    secrets: tuple[str, ...] = field(default=(), repr=False)

    @classmethod
    def of(cls, place: str | os.PathLike[str]) -> "Address":
        text = os.fspath(place)
        match = _URL.match(text)
        if not match:
            return cls("sqlite", text, text)
        if match["jdbc"]:
            raise CelltideError("give the URL without jdbc:, as postgresql://USER@HOST/DATABASE")
        if not match[1]:
            raise CelltideError("give a database's URL as text, with two slashes after the colon")
        scheme, rest = match[1].lower(), text[match.end() :]
        if scheme in ("postgres", "postgresql"):
            return _postgresql(rest)
        if scheme != "sqlite":
            raise CelltideError(f"{scheme}:// is not supported, only sqlite:// and postgresql://")
        if not rest.startswith("/") or rest in ("/", "/:memory:"):
            raise CelltideError("name SQLite's file as sqlite:///kpi.db or sqlite:////data/kpi.db")
        return cls("sqlite", rest[1:], rest[1:])

    def without_secrets(self, message: str) -> str:
        for secret in self.secrets:
            message = message.replace(secret, "***")
        return message


def _postgresql(rest: str) -> Address:
    """The URL is spelled afresh, since the driver quotes the parts that it cannot parse."""
    unclear = CelltideError(
        "the database's URL is unclear: write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, and "
        "percent-encode any / ? # & or @ in the password, or put the password in PGPASSWORD"
    )
    try:
        url = urlsplit(f"postgresql://{rest}")
        options = dict(parse_qsl(url.query.replace("+", "%2B"), strict_parsing=True))
    except ValueError:
        raise unclear from None
    # A slash or question mark in a password ends the host early, which leaves an @ after it.
    if url.fragment or "@" in url.path + url.query:
        raise unclear

    host = url.netloc.rpartition("@")[2]
    if not all(re.fullmatch(r"(\[.*]|[^:]*)(:\d+)?", each) for each in host.split(",")):
        raise unclear
    for name, value in (("user", url.username), ("password", url.password)):
        if value:
            options[name] = unquote(value)
    options = PATIENCE | options
    name = f"postgresql://{host}{url.path}"
    secrets = tuple(value for key, value in options.items() if "password" in key)
    return Address("postgresql", name, f"{name}?{urlencode(options, quote_via=quote)}", secrets)
