"""The record of a run: one entry for each round."""

from typing import Any

import msgspec

from celltide.codecs import Distortion
from celltide.federation.messages import Stage


class Entry(msgspec.Struct, frozen=True):
    """Bytes are the lengths of real messages. Losses are relative to the initial weights'."""

    round: int
    stage: Stage
    uploads: dict[str, int]  # bytes by site
    missing: list[str]  # sites that were asked and did not answer in time
    rejected: dict[str, str]  # why each of these uploads was refused
    uplink_bytes: int
    downlink_bytes: int
    quorum: bool  # whether the round counted

    loss: float | None = None
    halfway_loss: float | None = None  # of the mean of the initial and the trained weights
    previous_loss: float | None = None  # of the weights before an update
    attention: dict[str, float] | None = None  # each site's share in the step
    groups: list[list[str]] | None = None  # in a round of sums: the sites in each
    absent: list[str] | None = None  # in a real federation: sites that could not be asked

    # What only a simulation knows.
    distortion: Distortion | None = None
    airtime_s: float | None = None
    latency_s: float | None = None
    waves: int | None = None

    @property
    def asked(self) -> int:
        return len({*self.uploads, *self.missing})

    @property
    def answered(self) -> int:
        """How many sites gave a sound answer in every exchange of the round."""
        return self.asked - len({*self.missing, *self.rejected})

    def with_(self, **fields: Any) -> "Entry":
        """A copy with other values in these fields."""
        return msgspec.structs.replace(self, **fields)

    def as_dict(self) -> dict[str, Any]:
        """As `Forecaster.ledger` gives it: without the keys that do not apply to this round."""
        always = ("loss",) if self.stage is Stage.TRAIN and self.quorum else ()
        fields = msgspec.to_builtins(self)
        return {key: value for key, value in fields.items() if value is not None or key in always}
