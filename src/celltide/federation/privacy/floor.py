"""The least privacy that a site accepts. Imports nothing heavy, since `--help` loads it."""

from dataclasses import dataclass, fields

from celltide.core.errors import RefusedError
from celltide.core.options import checked, option
from celltide.settings import LARGEST_EPSILON, LARGEST_GROUP, Settings


@dataclass(frozen=True)
class Floor:
    require_secure: bool = option(
        True, "Refuse a run in which the coordinator sees single updates."
    )
    smallest_group: int | None = option(
        None,
        "Refuse sums over fewer sites. By default 3, or 2 in a federation of two.",
        within=(2, LARGEST_GROUP),
    )
    max_epsilon: float | None = option(
        None,
        "Refuse a run without differential privacy, or that takes all runs past this epsilon.",
        within=(0.01, LARGEST_EPSILON),
    )
    send_probe: bool = option(True, "Send the probe, by which FedMIC clusters sites.")
    share_data: bool = option(False, "Agree to upload traffic profiles, as fedda needs.")

    def __post_init__(self) -> None:
        for field in fields(self):
            checked(field, getattr(self, field.name))

    def check(self, settings: Settings) -> None:
        """Refuse a run whose settings ask for less than this floor."""
        if settings.method == "fedda" and not self.share_data:
            raise RefusedError(
                "`method=fedda` uploads traffic profiles, and it was not started with `share_data`"
            )
        if self.require_secure and not settings.summed:
            raise RefusedError(
                f"with `codec={settings.codec}` the coordinator sees single updates; train with "
                "`secure`, or start the site with `no_require_secure`"
            )
        if self.smallest_group and settings.smallest_group < self.smallest_group:
            raise RefusedError(f"it asks for `smallest_group={self.smallest_group}`")
        if self.max_epsilon and not (settings.epsilon and settings.epsilon <= self.max_epsilon):
            raise RefusedError(f"it asks for `epsilon={self.max_epsilon:g}` or less")
