"""What every route shares: the ledger, the signed-in user, and the rendering of a page."""

import base64
import hashlib
import hmac
from datetime import datetime
from typing import Annotated

import jinja2
from fastapi import Depends, Form, HTTPException, Path, Query, Request
from fastapi.responses import HTMLResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from maculink.ledger import access
from maculink.ledger.access import Kind, Role, User
from maculink.ledger.ledger import Ledger
from maculink.pipeline.model_versions import ActiveModels
from maculink.report.catalogue import DISCLAIMER
from maculink.report.summary import EYE_NAMES
from maculink.runtime.settings import Settings

SESSION_COOKIE = "maculink_session"
ROWS_PER_PAGE = 100
MAX_ROW_NUMBER = 2**31 - 1

ScanId = Annotated[int, Path(ge=1, le=MAX_ROW_NUMBER)]
PageNumber = Annotated[int, Query(ge=1, le=100_000)]
Words = Annotated[str, Query(max_length=200, pattern=r"^[^\x00]*$")]

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("maculink.web"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.globals |= {"DISCLAIMER": DISCLAIMER, "EYE_NAMES": EYE_NAMES, "ROWS": ROWS_PER_PAGE}
TEMPLATES.filters["clock"] = lambda at, form="%Y-%m-%d %H:%M": (
    f"{datetime.fromtimestamp(at):{form}}"
)
TEMPLATES.filters["base64"] = lambda content: base64.b64encode(content).decode()


class Site:
    def __init__(self, settings: Settings, ledger: Ledger) -> None:
        self.settings, self.ledger = settings, ledger
        self.models = ActiveModels(ledger, settings)


async def _site(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


Here = Annotated[Site, Depends(_site)]
_Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


def _signed_in(request: Request, site: Here, bearer: _Bearer) -> User:
    kind = Kind.TOKEN if bearer else Kind.SESSION
    if secret := bearer.credentials if bearer else request.cookies.get(SESSION_COOKIE):
        with site.ledger.transaction() as db:
            request.state.user = user = access.holder(db, kind, secret)
        if user and user.role is Role.SENDER:
            raise HTTPException(403, "A sender's token can only store scans.")
        if user:
            return user
    raise HTTPException(401, "Sign in, or send a token.", {"WWW-Authenticate": "Bearer"})


Reader = Annotated[User, Depends(_signed_in)]


async def _operator(user: Reader) -> User:
    if user.role is not Role.OPERATOR:
        raise HTTPException(403, "This page is for operators.")
    return user


async def _author(request: Request, user: Reader, seal: Annotated[str, Form()] = "") -> User:
    if not hmac.compare_digest(seal.encode(), _seal(request).encode()):
        raise HTTPException(403, "That form is out of date. Open the page again.")
    return user


Operator = Annotated[User, Depends(_operator)]
Author = Annotated[User, Depends(_author)]  # of a form that one of our own pages gave them


def render(request: Request, template: str, status: int = 200, **values: object) -> HTMLResponse:
    common = {"user": getattr(request.state, "user", None), "seal": _seal(request)}
    page = TEMPLATES.get_template(f"{template}.html").render(url=request.url, **common, **values)
    return HTMLResponse(page, status)


def _seal(request: Request) -> str:
    """Another site cannot read the cookie, so it cannot make this."""
    secret = request.cookies.get(SESSION_COOKIE, "")
    return hmac.new(secret.encode(), b"form", hashlib.sha256).hexdigest()
