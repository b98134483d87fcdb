"""The Open Inference Protocol (KServe v2), over HTTP with JSON tensors.

A tensor is one column of a table. A request with `unique_id` alone gets the served forecasts of
those cells. One that adds `ds` and a tensor for each counter gets forecasts from that history.
"""

import threading
from datetime import timedelta
from importlib.metadata import version
from typing import Any, Literal

import polars as pl
from fastapi import APIRouter, HTTPException, Response
from pydantic import BaseModel, Field

from celltide.core.errors import CelltideError
from celltide.forecasting.forecaster import Forecaster
from celltide.io.writing import for_json
from celltide.service.api import MOST_CELLS, age_headers, check_known, result_of
from celltide.service.setup import Current

MODEL = "celltide"
MOST_GRID_VALUES = 5_000_000  # cells times periods in the history that a request may bring


class Tensor(BaseModel):
    name: str
    datatype: str
    shape: list[int]
    data: list[Any]


class Wanted(BaseModel):
    name: str


class InferenceRequest(BaseModel):
    id: str | None = None
    inputs: list[Tensor] = Field(max_length=32)
    outputs: list[Wanted] | None = Field(None, max_length=64)


class InferenceResponse(BaseModel):
    model_name: Literal["celltide"] = "celltide"
    id: str | None = None
    outputs: list[Tensor]


def _datatype(column: pl.Series) -> str:
    return "FP64" if column.dtype.is_float() else "BYTES"


def _as_column(tensor: Tensor) -> pl.Series:
    if tensor.shape not in ([len(tensor.data)], [len(tensor.data), 1]):
        raise CelltideError(f"the tensor {tensor.name!r} must have the shape [{len(tensor.data)}]")
    values = [each[0] if isinstance(each, list) and each else each for each in tensor.data]
    if tensor.name in ("unique_id", "ds"):
        texts = [str(value).encode(errors="backslashreplace").decode() for value in values]
        return pl.Series(tensor.name, texts, pl.String)
    try:
        return pl.Series(tensor.name, [None if v is None else float(v) for v in values], pl.Float64)
    except (TypeError, ValueError, OverflowError):
        raise CelltideError(f"the tensor {tensor.name!r} must hold numbers") from None


def _as_table(tensors: list[Tensor]) -> pl.DataFrame:
    names = [tensor.name for tensor in tensors]
    if "unique_id" not in names or len(set(names)) < len(names):
        raise CelltideError("the inputs must include unique_id, and each name only once")
    if len({len(tensor.data) for tensor in tensors}) > 1:
        raise CelltideError("the inputs must all have the same length")
    table = pl.DataFrame([_as_column(tensor) for tensor in tensors])
    if table["unique_id"].n_unique() > MOST_CELLS:
        raise CelltideError(f"a request may name {MOST_CELLS:,} cells")
    return table


def _check_span(history: pl.DataFrame) -> None:
    """A few rows that lie far apart would make a grid that fills the memory."""
    if "ds" not in history.columns or history.is_empty():
        raise CelltideError("a history needs rows of unique_id, ds and the model's counters")
    clock = history["ds"].str.replace("T", " ").str.replace(r"^(.{10})$", "$1 00:00").str.head(16)
    times = clock.str.to_datetime("%F %H:%M", strict=False)
    if times.has_nulls():
        raise CelltideError("ds must hold ISO 8601 times, such as 2026-03-01T22:00")
    times = times.unique().sort()
    step = times.diff().drop_nulls().sort().first() or timedelta(days=1)
    periods = (times[-1] - times[0]) / step
    if history["unique_id"].n_unique() * periods > MOST_GRID_VALUES:
        raise CelltideError(f"a history may span {MOST_GRID_VALUES:,} periods over all its cells")


def _as_tensors(table: pl.DataFrame, wanted: list[Wanted] | None) -> list[Tensor]:
    tensors = []
    for name in dict.fromkeys(each.name for each in wanted) if wanted else table.columns:
        if name not in table.columns:
            raise CelltideError(f"there is no output {name!r}, only {', '.join(table.columns)}")
        column = table[name] if table[name].dtype.is_float() else table[name].cast(pl.String)
        data = column.to_list()
        tensors.append(Tensor(name=name, datatype=_datatype(column), shape=[len(data)], data=data))
    return tensors


def routes(current: Current) -> APIRouter:
    router = APIRouter(prefix="/v2", tags=["Open Inference Protocol"])
    one_at_a_time = threading.Lock()

    def check_name(model_name: str) -> None:
        if model_name != MODEL:
            raise HTTPException(404, f"the only model is {MODEL}")

    def forecast_from(history: pl.DataFrame) -> pl.DataFrame:
        _check_span(history)
        jobs = current.setup.jobs
        with one_at_a_time:
            try:
                forecaster = Forecaster.load(current.setup.model)
            except (CelltideError, OSError) as error:
                raise HTTPException(503, f"the model cannot be loaded: {error}") from None
            return for_json(forecaster.predict(history, horizon=jobs.horizon, level=jobs.level))

    @router.get("")
    async def server_metadata() -> dict[str, Any]:
        return {"name": "celltide", "version": version("celltide"), "extensions": []}

    @router.get("/health/live")
    async def live() -> dict[str, bool]:
        return {"live": True}

    @router.get("/health/ready")
    async def ready(response: Response) -> dict[str, bool]:
        response.status_code = 200 if "forecast" in current.results else 503
        return {"ready": "forecast" in current.results}

    @router.get("/models/{model_name}/ready")
    async def model_ready(model_name: str) -> dict[str, Any]:
        check_name(model_name)
        result_of(current, "forecast")
        return {"name": MODEL, "ready": True}

    @router.get("/models/{model_name}")
    async def model_metadata(model_name: str) -> dict[str, Any]:
        check_name(model_name)
        table = result_of(current, "forecast").tables["forecast"].table
        return {
            "name": MODEL,
            "platform": "celltide",
            "inputs": [{"name": "unique_id", "datatype": "BYTES", "shape": [-1]}],
            "outputs": [{"name": c.name, "datatype": _datatype(c), "shape": [-1]} for c in table],
        }

    @router.post("/models/{model_name}/infer", response_model_exclude_none=True)
    def infer(model_name: str, request: InferenceRequest, response: Response) -> InferenceResponse:
        check_name(model_name)
        given = _as_table(request.inputs)
        if given.width > 1:
            table = forecast_from(given)
        else:
            cells = given["unique_id"].unique(maintain_order=True).to_list()
            check_known(current, cells)
            result = result_of(current, "forecast")
            response.headers.update(age_headers(current, result))
            table = for_json(result.tables["forecast"].of(cells))
        return InferenceResponse(id=request.id, outputs=_as_tensors(table, request.outputs))

    return router
