"""What a service was asked to do, and where that stands."""

from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from celltide.io.events import event_files
from celltide.io.options import ReadOptions
from celltide.io.sql.address import shown
from celltide.io.writing import Place
from celltide.service.jobs import Jobs
from celltide.service.options import Serving
from celltide.service.results import Results

STEPS = (
    *("model", "source"),
    *("forecast", "advice", "alerts", "report"),
    *("state", "out", "update", "worker"),
)


@dataclass(frozen=True)
class Setup:
    """What the user asked `celltide.serve` for."""

    data: Sequence[Place]
    model: Path
    reading: ReadOptions
    jobs: Jobs
    serving: Serving
    out: Place | None = None
    table: str | None = None

    @property
    def side_files(self) -> list[Path]:
        """The tables of cells and events, whose change calls for new results too."""
        cells = self.jobs.advice.get("cells")
        own = [cells] if isinstance(cells, str | Path) else []
        return [Path(path).expanduser() for path in (*own, *event_files(self.reading.events))]

    @property
    def state_file(self) -> Path:
        """Named after all that the results depend on, so that other options never get them."""
        model = self.model.absolute()
        folder = self.serving.state or model.with_name(f"{model.name}-served")
        asked = repr(([shown(place) for place in self.data], self.reading, self.jobs))
        name = sha256(asked.encode(errors="replace")).hexdigest()[:16]
        return Path(folder) / f"results-{name}.safetensors"


class Current:
    """All that the web app shows. The dicts are replaced and never changed, so need no lock.

    `problems` says, for each of the `STEPS` that failed when it last ran, why it did.
    """

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.results: Results = {}
        self.problems: dict[str, str] = {}
        self.trained_until: str | None = None  # of the model in use
