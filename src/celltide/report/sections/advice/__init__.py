"""Advice: the cells that are down, those that can sleep, and those that may congest."""

from collections.abc import Sequence

from celltide.advice.result import Advice
from celltide.core.wording import counted
from celltide.report.cards import Card, Map, Phrase, Section, Strong, Text
from celltide.report.sections import accuracy, federation, problems
from celltide.report.sections.advice import congestion, network, sleep
from celltide.report.sections.advice.cells import views_of
from celltide.report.views import Chapter
from celltide.report.wording import duration, sentence


def chapter(advice: Advice) -> Chapter:
    views = views_of(advice)
    pictures: list[Card] = [network.outlook_chart(advice)]
    if views[0].places is not None:
        pictures.append(Map("Where", "By longitude and latitude. Choose a dot to see its cell."))
    rows: list[Sequence[Card]] = [pictures, network.record_tables(advice)]
    across = Section("network", "Across the network", "Across the network", rows)

    appendices = accuracy.trust(advice.evaluation) if advice.evaluation else []
    appendices.append(federation.section(advice.panel, advice.model))
    appendices.append(problems.section(advice.panel, advice.cells.remarks))
    return Chapter("advice", advice.panel, [_answer(advice), across], views, appendices)


def _answer(advice: Advice) -> Section:
    figures: list[Card] = [sleep.figure(advice), *sleep.energy_figures(advice)]
    figures.append(congestion.figure(advice))
    notes: list[Text] = [sentence(remark) for remark in advice.remarks]
    if advice.evaluation and advice.evaluation.accuracy:
        figures.append(accuracy.gain_figure(advice.evaluation.accuracy))
    elif advice.evaluation:
        notes.append(accuracy.NOT_SCORED)

    schedule = advice.schedule
    tables: list[Card] = [congestion.table(advice), *sleep.tables(advice)]
    return Section(
        "advice",
        "Advice",
        _headline(advice),
        [network.down_tables(advice), figures, tables],
        lead=f"In the {duration(schedule.expires_at - schedule.starts_at)} from "
        f"{schedule.starts_at:%A %d %B %Y, %H:%M}, at a risk of {100 * schedule.risk:g}% in each "
        f"period. Issued {schedule.issued_at:%d %b %Y %H:%M}; the schedule "
        f"{'expired' if schedule.expired else 'expires'} {schedule.expires_at:%d %b %Y %H:%M}.",
        notes=notes,
        alarms=[sentence(warning) for warning in advice.warnings],
    )


def _headline(advice: Advice) -> list[Phrase]:
    sleeping, congested = advice.figures.sleep_cells, advice.figures.congested_cells
    phrases: list[Phrase] = [Strong(counted(sleeping, "cell"), "sleep") if sleeping else "No cell"]
    only_quiet = sleeping and not advice.figures.scheduled_hours
    if only_quiet:
        phrases.append(f" {'has' if sleeping == 1 else 'have'} quiet hours, and ")
    else:
        phrases.append(" can sleep, and ")
    if not congested:
        return [*phrases, f"none is likely to pass its {advice.limit_name}"]
    limit = f" may pass {'its' if congested == 1 else 'their'} {advice.limit_name}"
    return [*phrases, Strong(counted(congested, "cell"), "risk"), limit]
