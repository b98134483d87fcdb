"""What a real site holds every request to, whatever the coordinator says."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from celltide.core.errors import RefusedError
from celltide.federation.messages import Group
from celltide.federation.privacy import budget
from celltide.federation.privacy.floor import Floor
from celltide.settings import SMALLEST_GROUP, Settings

if TYPE_CHECKING:  # it loads the cryptography, which a run in one process may not need
    from celltide.federation.privacy.identity import Identity


@dataclass(frozen=True)
class Guard:
    """`budget_file` counts what all runs have spent. `sites` is the federation's size, if the site
    knows it from a source other than the coordinator."""

    identity: "Identity"
    floor: Floor = field(default_factory=Floor)
    budget_file: Path | None = None
    sites: int | None = None

    def check(self, settings: Settings, spent: float = 0.0) -> None:
        """Refuse a run that is below the floor, or that the budget cannot pay for.

        `spent` is that of the site's state, if it is in this run already.
        """
        self.floor.check(settings)
        if settings.epsilon:
            self._check_budget(budget.rho_of(settings.epsilon) - spent)

    def check_group(self, settings: Settings, group: Group) -> None:
        if not group.masked and (self.floor.require_secure or settings.epsilon):
            raise RefusedError("the coordinator asks for numbers without masks")
        smallest = self.floor.smallest_group or (2 if self.sites == 2 else SMALLEST_GROUP)
        chosen = self.floor.require_secure or self.floor.smallest_group
        if chosen and group.fewest < smallest:
            raise RefusedError(
                f"the coordinator asks for a sum over {group.fewest} sites, and it takes part only "
                f"in sums over {smallest}, unless it is started with a lower `smallest_group`"
            )

    def spend(self, rho: float) -> None:
        """Book `rho` before the numbers that cost it go out."""
        self._check_budget(rho)
        if self.budget_file:
            budget.record_spending(self.budget_file, rho)

    def _check_budget(self, rho: float) -> None:
        spent, most = budget.spent_so_far(self.budget_file), self.floor.max_epsilon
        if most and spent + rho > budget.rho_of(most) * (1 + 1e-9):
            raise RefusedError(
                f"its privacy budget would be overdrawn: epsilon {budget.epsilon_of(spent):.2f} of "
                f"`max_epsilon={most:g}` is spent"
            )
