"""The web app: the routes, their guard, and one form for all errors."""

from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.exceptions import HTTPException

from celltide.core.errors import CelltideError
from celltide.service import api, inference
from celltide.service.guard import Guard
from celltide.service.metrics import Measuring, registry_for
from celltide.service.setup import Current

LONGEST_ERROR = 1000


def app_for(current: Current, token: str | None) -> FastAPI:
    app = FastAPI(
        title="celltide",
        version=version("celltide"),
        docs_url=None,  # these two pages load their scripts from the internet
        redoc_url=None,
        strict_content_type=False,  # Triton's client sends JSON without saying so
    )
    app.include_router(api.routes(current))
    app.include_router(inference.routes(current))
    registry = registry_for(current)

    @app.get("/metrics", response_class=PlainTextResponse)
    def metrics() -> Response:
        """For Prometheus."""
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    for kind in (HTTPException, RequestValidationError, CelltideError):
        app.add_exception_handler(kind, _as_answer)
    app.add_middleware(Guard, token=token)
    app.add_middleware(Measuring, registry=registry)
    return app


async def _as_answer(_: Request, error: Exception) -> Response:
    """{"error": text}, as the Open Inference Protocol has it."""
    status, text, headers = 400, str(error), None
    if isinstance(error, HTTPException):
        status, text, headers = error.status_code, error.detail, error.headers
    elif isinstance(error, RequestValidationError):
        first = error.errors()[0]
        text = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    printable = text[:LONGEST_ERROR].encode(errors="replace").decode()
    return JSONResponse({"error": printable}, status, headers)
