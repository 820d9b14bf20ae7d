"""What holds for every answer: its headers, the limits on forms, and how a fault is told."""

from collections.abc import Awaitable, Callable
from urllib.parse import urlencode, urlsplit

import structlog
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from sqlalchemy.exc import DBAPIError
from starlette.exceptions import HTTPException as AnyHttpFault

from maculink.runtime.errors import MaculinkError
from maculink.runtime.settings import Settings
from maculink.web.site import render

MAX_FORM_BYTES = 16_384
FEEDS = ("/fhir", "/dicom-web/")  # which have limits and guards of their own
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; "
    "form-action 'self'; frame-ancestors 'none'",
    "Cache-Control": "no-store",  # clinics' computers are shared
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}

log = structlog.get_logger()


def guard(app: FastAPI, settings: Settings) -> None:
    @app.middleware("http")
    async def answer(request: Request, route: Callable[[Request], Awaitable[Response]]) -> Response:
        is_form = request.method == "POST" and not request.url.path.startswith(FEEDS)
        fault = _form_fault(request, settings) if is_form else None
        response = _told(request, fault) if fault else await route(request)
        response.headers.update(HEADERS)
        return response

    for kind in (AnyHttpFault, RequestValidationError, DBAPIError, MaculinkError):
        app.add_exception_handler(kind, _told)


def _form_fault(request: Request, settings: Settings) -> HTTPException | None:
    own_hosts = {request.headers.get("host"), urlsplit(settings.web_url).netloc or None}
    origin = request.headers.get("origin")
    if origin and origin.partition("://")[2] not in own_hosts:
        return HTTPException(403, "That form was sent from another site.")
    length = request.headers.get("content-length", "0")
    if "transfer-encoding" in request.headers or int(length) > MAX_FORM_BYTES:
        return HTTPException(
            413, f"A form must state its length, of {MAX_FORM_BYTES} bytes at most."
        )
    return None


def _told(request: Request, error: Exception) -> Response:
    headers = None
    if isinstance(error, AnyHttpFault):
        status, cause, headers = error.status_code, error.detail, error.headers
    elif isinstance(error, RequestValidationError):
        status, cause = 422, "; ".join(f"{e['loc'][-1]}: {e['msg']}" for e in error.errors())
    else:
        log.error("request failed", error=type(error).__qualname__)
        is_ours = isinstance(error, MaculinkError)
        status, cause = 503, str(error) if is_ours else "The ledger does not answer. Try again."
    if request.url.path.startswith("/api/") or "text/html" not in request.headers.get("accept", ""):
        return JSONResponse({"detail": cause}, status, headers)
    if status == 401:
        wanted = f"{request.url.path}?{request.url.query}".rstrip("?")
        then = wanted if request.method == "GET" else "/"
        return RedirectResponse(f"/sign-in?{urlencode({'then': then})}", 303)
    return render(request, "fault", status, cause=cause)
