"""How long a federation waits. Imports nothing heavy, since `--help` loads it."""

from dataclasses import dataclass

from celltide.core.errors import CelltideError
from celltide.core.options import option

LONGEST_WAIT = 7 * 86_400  # seconds


@dataclass(frozen=True)
class Timeouts:
    """Each field is an option of `celltide federation train`, `update` and `job`."""

    deadline: float = option(60.0, "Seconds after which a round goes on without an upload.")
    wait: float = option(
        120.0, "Seconds to wait for all sites at the start, and for a quorum later on."
    )

    def __post_init__(self) -> None:
        for name, seconds in vars(self).items():
            if not 0 < seconds <= LONGEST_WAIT:
                raise CelltideError(
                    f"`{name}` must be above 0 and at most {LONGEST_WAIT} seconds, not {seconds}"
                )
