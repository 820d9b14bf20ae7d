"""The dashboard, the API and the HTTP feeds, as one application."""

import secrets

from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles
from starlette.middleware.sessions import SessionMiddleware

from maculink.ledger import installed
from maculink.ledger.ledger import Ledger
from maculink.pipeline.broker import Waker
from maculink.pipeline.ingest import Intake
from maculink.runtime.settings import Settings
from maculink.runtime.supervisor import Assignment
from maculink.web import api, images, operations, patient, sign_in, worklist
from maculink.web.fhir import fhir_router
from maculink.web.guards import guard
from maculink.web.metrics import LedgerCollector
from maculink.web.overviews import overview_router
from maculink.web.probes import probe_router
from maculink.web.site import Site
from maculink.web.stow import stow_router

SIGN_IN_KEY = "sign_in_key"
SIGN_IN_S = 600


def add_everything(app: FastAPI, assignment: Assignment) -> Site:
    settings, ledger = assignment.settings, Ledger(assignment.settings)
    site = app.state.site = Site(settings, ledger)
    guard(app, settings)
    app.mount("/static", StaticFiles(packages=[("maculink.web", "static")]))
    for module in (sign_in, worklist, patient, images, operations, api):
        app.include_router(module.router)
    app.include_router(overview_router(ledger))
    app.include_router(fhir_router(settings, ledger))
    app.include_router(stow_router(settings, Intake(ledger, settings, Waker(assignment).wake)))
    app.include_router(probe_router(assignment, LedgerCollector(ledger, settings)))
    if settings.oidc_issuer:
        _add_oidc(app, settings, ledger)
    return site


def _add_oidc(app: FastAPI, settings: Settings, ledger: Ledger) -> None:
    """The signed cookie only carries a sign-in that is under way, to whichever replica ends it."""
    with ledger.transaction() as db:
        key = installed.settle(db, SIGN_IN_KEY, secrets.token_hex(32))
    app.include_router(sign_in.oidc_router(settings))
    app.add_middleware(
        SessionMiddleware,
        secret_key=key,
        session_cookie="maculink_sign_in",
        max_age=SIGN_IN_S,
        path="/sign-in",
        https_only=settings.is_web_secure,
    )
