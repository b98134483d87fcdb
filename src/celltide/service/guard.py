"""Who may ask the service, and how much they may send."""

import ipaddress
import os
import secrets
from base64 import b64decode
from contextlib import suppress
from pathlib import Path

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from celltide.core.errors import CelltideError
from celltide.service.options import Serving

TOKEN_VARIABLE = "CELLTIDE_TOKEN"
SHORTEST_TOKEN = 16
MOST_BODY_BYTES = 4_000_000
MOST_HEADER_BYTES = 65_536  # with the request's address
OPEN_PATHS = ("/v2/health/live", "/v2/health/ready")  # they tell nothing, and probes bring no token


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def token_for(serving: Serving) -> str | None:
    """The token that requests must bring. Only a service on loopback can do without."""
    if serving.token_file:
        token = Path(serving.token_file).read_text("utf-8-sig", errors="replace").strip()
    else:
        token = os.environ.get(TOKEN_VARIABLE, "").strip()
        if not token and is_loopback(serving.host):
            return None
    if len(token) < SHORTEST_TOKEN or not (token.isascii() and token.isprintable()):
        raise CelltideError(
            f"serving on {serving.host} needs a token of at least {SHORTEST_TOKEN} ASCII "
            f"characters, in `token_file` or in {TOKEN_VARIABLE}"
        )
    return token


class Guard:
    """ASGI middleware that refuses a request without the token, or with too large a body."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, _counting(receive), send)

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        headers = Headers(scope=scope)
        if self._token is None:
            # A web page can point its own name at loopback, and would then read all that is served.
            host = headers.get("host", "localhost")
            if not (is_loopback(host) or is_loopback(host.rpartition(":")[0])):
                return _error(403, "without a token, the service answers only to localhost")
        elif scope["path"] not in OPEN_PATHS:
            offered = _offered_token(headers.get("authorization", ""))
            if not secrets.compare_digest(offered, self._token.encode()):
                ask = {"WWW-Authenticate": 'Basic realm="celltide"'}  # which a browser understands
                return _error(401, "send the token as Authorization: Bearer TOKEN", ask)
        if len(scope["query_string"]) > MOST_HEADER_BYTES:
            return _error(414, f"an address may have {MOST_HEADER_BYTES:,} bytes")
        if int(headers.get("content-length", 0)) > MOST_BODY_BYTES:
            return _error(413, _too_large().detail)
        return None


def _offered_token(authorization: str) -> bytes:
    """A bearer token, or the password that a browser sends with any user's name."""
    scheme, _, credentials = authorization.partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return b64decode(credentials).partition(b":")[2]
    return credentials.strip().encode() if scheme.lower() == "bearer" else b""


def _counting(receive: Receive) -> Receive:
    """`receive`, which gives up on a body that turns out too large only as it arrives."""
    received = 0

    async def counted() -> Message:
        nonlocal received
        message = await receive()
        received += len(message.get("body", b""))
        if received > MOST_BODY_BYTES:
            raise _too_large()
        return message

    return counted


def _too_large() -> HTTPException:
    return HTTPException(413, f"a request may have {MOST_BODY_BYTES:,} bytes")


def _error(status: int, text: str, headers: dict[str, str] | None = None) -> JSONResponse:
    return JSONResponse({"error": text}, status, headers)
