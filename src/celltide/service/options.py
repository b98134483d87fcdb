"""What to serve, and where. Imports nothing heavy, since `--help` loads it."""

from dataclasses import dataclass, fields
from datetime import timedelta
from pathlib import Path

from celltide.core.options import checked, option
from celltide.core.spans import parse_span

NEVER = "never"


@dataclass(frozen=True)
class Serving:
    """Each field is a keyword of `celltide.serve` and an option of `celltide serve`."""

    port: int = option(8080, "The port to listen on; 0 takes a free one.", within=(0, 65535))
    host: str = option("127.0.0.1", "The address to listen on. Any but loopback needs a token.")
    token_file: Path | None = option(
        None, "A file with the token that requests must bring.  [default: $CELLTIDE_TOKEN]"
    )
    poll: str = option("5s", "How often to look for new data and a new model.")
    wait: str = option(
        "1min", "How long to wait for the rest of a period that has begun to arrive."
    )
    update_every: str = option("1d", "Update the model after this much new data, or never.")
    state: Path | None = option(
        None, "The folder that keeps the last results for a restart.  [default: MODEL-served]"
    )
    keep: str | None = option(
        None, "With a database as --out, delete own results that are older than this, such as 7d."
    )

    def __post_init__(self) -> None:
        checked(next(field for field in fields(self) if field.name == "port"), self.port)
        _ = self.poll_span, self.wait_span, self.update_span, self.keep_span

    @property
    def poll_span(self) -> timedelta:
        return parse_span(self.poll, "`poll`")

    @property
    def wait_span(self) -> timedelta:
        return parse_span(self.wait, "`wait`")

    @property
    def update_span(self) -> timedelta | None:
        if self.update_every == NEVER:
            return None
        return parse_span(self.update_every, "`update_every`")

    @property
    def keep_span(self) -> timedelta | None:
        return None if self.keep is None else parse_span(self.keep, "`keep`")
