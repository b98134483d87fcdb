"""`--help`, with a command's everyday options first and the rest in sections."""

import re
from typing import Any

from typer.core import TyperCommand

EVERYDAY = "Options"
READING = "Reading the export"
CALENDAR = "Calendar"
TRAINING = "Training"
SIMULATION = "Research: simulated faults and radio"

# The section of an option, by the dataclass that declares it. Any other dataclass is a command's
# own, and so holds everyday options. A field can name another section in its metadata.
SECTION_OF_GROUP = {
    "ReadOptions": READING,
    "CalendarSettings": CALENDAR,
    "RunSettings": TRAINING,
    "PrivacySettings": "Privacy",
    "Serving": "Running the service",
    "Floor": "The least privacy that this site accepts",
    "ModelSettings": "Research: the model",
    "CompressionSettings": "Research: compression",
    "ClusterSettings": "Research: clustering",
    "AggregationSettings": "Research: aggregation",
    "TrainingFiles": SIMULATION,
    "Faults": SIMULATION,
}
SECTION_OF_OPTION = {
    "value_col": EVERYDAY,
    "timezone": EVERYDAY,
    "events": EVERYDAY,
    "port": EVERYDAY,
    "holidays": CALENDAR,
    "locations": "Research: clustering",
}
_FIRST_SECTIONS = ("Arguments", EVERYDAY, CALENDAR, READING, TRAINING, "Privacy")


def _without_list_type(usage: str) -> str:
    """Typer shows what may be repeated as <list[str]>, which invites typing brackets."""
    return re.sub(r"<list\[(\w+)]>", r"<\1>", usage).removesuffix(" <Any>")


class SectionedCommand(TyperCommand):
    """Typer draws sections only through Rich, which is slow to load."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {title: [] for title in _FIRST_SECTIONS}
        for parameter in self.get_params(ctx):
            if parameter.param_type_name == "argument":
                title = "Arguments"
            else:
                title = getattr(parameter, "rich_help_panel", None) or EVERYDAY
            if line := parameter.get_help_record(ctx):
                usage, text = line
                sections.setdefault(title, []).append((_without_list_type(usage), text))
        for title, lines in sections.items():
            if lines:
                with formatter.section(title):
                    formatter.write_dl(lines)
