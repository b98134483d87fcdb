"""The JSON API under /v1, and the report."""

from datetime import datetime, timedelta
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Response
from fastapi.responses import HTMLResponse
from markupsafe import Markup
from pydantic import BaseModel, ConfigDict

from celltide.advice.result import SCHEDULE
from celltide.core.wording import quoted
from celltide.report.page import REPORT
from celltide.service.results import Result
from celltide.service.setup import Current

MOST_CELLS = 1000  # in one request

Cells = Annotated[
    list[str], Query(max_length=MOST_CELLS, description="A cell's name. Repeat it for several.")
]
SomeCells = Annotated[
    list[str] | None, Query(max_length=MOST_CELLS, description="Only this cell, or these.")
]


class Problem(BaseModel):
    error: str


class Row(BaseModel):
    """A row of a result's table, with all of that table's columns."""

    model_config = ConfigDict(extra="allow")
    unique_id: str | int | float | None
    counter: str | None = None


class ForecastRow(Row):
    """Each band that is served adds two columns, such as celltide-lo-80 and celltide-hi-80."""

    ds: str
    celltide: float


class Age(BaseModel):
    issued: datetime
    age_seconds: float
    data_end: datetime
    data_age_seconds: float


class Status(BaseModel):
    """`ok` is false if any step failed when it last ran. `problems` then says which, and why."""

    ok: bool
    problems: dict[str, str]
    results: dict[str, Age]
    model_trained_until: str | None


def result_of(current: Current, job: str) -> Result:
    result = current.results.get(job)
    if result is None:
        why = current.problems.get(job, "it is being worked out")
        raise HTTPException(503, f"there is no {job} yet: {why}", {"Retry-After": "10"})
    return result


def check_known(current: Current, cells: list[str]) -> None:
    forecast = result_of(current, "forecast").tables["forecast"]
    unknown = [cell for cell in cells if not forecast.has(cell)]
    if unknown:
        raise HTTPException(404, f"there is no cell {quoted(unknown, 5)}")


def age_headers(current: Current, result: Result) -> dict[str, str]:
    """Every answer says how old it is, and whether the service has failed to renew it."""
    headers = {
        "Celltide-Issued": result.issue.issued.isoformat(timespec="seconds"),
        "Celltide-Data-End": result.issue.data_end.isoformat(),
        "Celltide-Age": f"{result.issue.age_seconds():.0f}",
        "Cache-Control": "no-store",
    }
    return headers | ({"Celltide-Failing": ", ".join(current.problems)} if current.problems else {})


def _age_note(current: Current, result: Result) -> Markup:
    """For the top of the report, which was rendered before it could know its own age."""
    age = timedelta(seconds=round(result.issue.age_seconds()))
    note = Markup('<p id="age" class="quiet">Issued {} ago, from data that end at {}.</p>')
    failure = Markup('<p class="note alarm">The step “{}” fails, so this may be old: {}</p>')
    failures = [failure.format(step, why) for step, why in current.problems.items()]
    return Markup("").join([*failures, note.format(age, result.issue.data_end)])


def routes(current: Current) -> APIRouter:
    """The handlers only look results up. As `async` ones they need not wait for a thread."""
    problems: dict[int | str, dict[str, Any]] = {"4XX": {"model": Problem}, 503: {"model": Problem}}
    router = APIRouter(responses=problems)

    def rows(job: str, table: str, cells: list[str] | None) -> Response:
        result = result_of(current, job)
        check_known(current, cells or [])
        text = result.tables[table].as_json(cells and list(dict.fromkeys(cells)))
        return Response(text, media_type="application/json", headers=age_headers(current, result))

    @router.get("/", response_class=HTMLResponse)
    async def report() -> Response:
        """The report on the advice and the alerts."""
        result = result_of(current, "report")
        note = _age_note(current, result).encode(errors="replace")
        page = result.files[REPORT].replace(b"</header>", b"</header>" + note, 1)
        return HTMLResponse(page, headers=age_headers(current, result))

    @router.get("/v1/forecast", response_model=list[ForecastRow])
    async def forecast(cell: Cells) -> Response:
        """The rows that `celltide forecast` writes for a cell."""
        return rows("forecast", "forecast", cell)

    @router.get("/v1/alerts", response_model=list[Row])
    async def alerts(cell: SomeCells = None) -> Response:
        """The last day's alerts, the most severe first. One about the network has no cell."""
        return rows("alerts", "alerts", cell)

    @router.get("/v1/sleep", response_model=list[Row])
    async def sleep(cell: SomeCells = None) -> Response:
        """Every quiet window. Act only on those in the schedule."""
        return rows("advice", "sleep", cell)

    @router.get("/v1/congestion", response_model=list[Row])
    async def congestion(cell: SomeCells = None) -> Response:
        """The cells at risk of passing their capacity."""
        return rows("advice", "congestion", cell)

    @router.get("/v1/down", response_model=list[Row])
    async def down(cell: SomeCells = None) -> Response:
        """The cells that are down or silent at the end of the data."""
        return rows("advice", "down", cell)

    @router.get("/v1/schedule", response_model=dict[str, Any])
    async def schedule() -> Response:
        """`schedule.json`. No cell may sleep by it after its `expires_at`."""
        result = result_of(current, "advice")
        headers = age_headers(current, result)
        return Response(result.files[SCHEDULE], media_type="application/json", headers=headers)

    @router.get("/v1/status")
    async def status() -> Status:
        """How old each result is, and what fails."""
        ages = {
            job: Age(
                issued=result.issue.issued,
                age_seconds=result.issue.age_seconds(),
                data_end=result.issue.data_end,
                data_age_seconds=result.issue.data_age_seconds(),
            )
            for job, result in current.results.items()
        }
        problems, until = current.problems, current.trained_until
        return Status(ok=not problems, problems=problems, results=ages, model_trained_until=until)

    return router
