"""The operators' page: where each scan is, what can be done with it, and the sending switch."""

from itertools import groupby
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Form, HTTPException, Query, Request, Response
from fastapi.responses import RedirectResponse

from maculink.ledger import access
from maculink.ledger.jobs import State
from maculink.pipeline import sending
from maculink.pipeline.operations import NothingToDo, operate
from maculink.pipeline.whereabouts import whereabouts
from maculink.web.site import (
    MAX_ROW_NUMBER,
    ROWS_PER_PAGE,
    Author,
    Here,
    Operator,
    PageNumber,
    ScanId,
    Words,
    render,
)

NEEDING_ATTENTION = (State.HELD, State.FAILED)
ScanNumber = Annotated[int | None, Query(ge=1, le=MAX_ROW_NUMBER)]

router = APIRouter(prefix="/jobs", include_in_schema=False)


@router.get("")
def jobs_page(
    request: Request,
    site: Here,
    user: Operator,
    find: Words = "",
    attention: bool = False,
    scan: ScanNumber = None,
    page: PageNumber = 1,
) -> Response:
    find, states = find.strip(), NEEDING_ATTENTION if attention else ()
    with site.ledger.transaction() as db:
        access.note(db, user, f"searched for {find}" if find else "listed jobs")
        found = whereabouts(
            db,
            site.ledger.people,
            find,
            states,
            (page - 1) * ROWS_PER_PAGE,
            ROWS_PER_PAGE + 1,
            scan_id=scan,
        )
        is_stopped = sending.is_stopped(db)
    scans = [list(own)[::-1] for _, own in groupby(found, lambda job: job["scan"])]
    return render(
        request,
        "jobs",
        rows=[(own, _offered(own)) for own in scans],
        find=find,
        attention=attention,
        page=page,
        is_stopped=is_stopped,
        is_silent=site.settings.silent,
    )


@router.post("/sending")
def switch_sending(
    site: Here, user: Operator, _author: Author, stop: Annotated[bool, Form()]
) -> Response:
    with site.ledger.transaction() as db:
        sending.set_stopped(db, user, stopped=stop)
    return RedirectResponse("/jobs", 303)


@router.post("/{scan_id}/{operation}")
def operate_on_scan(
    site: Here,
    user: Operator,
    _author: Author,
    scan_id: ScanId,
    operation: Literal["retry", "release", "withdraw"],
) -> Response:
    try:
        with site.ledger.transaction() as db:
            operate(db, site.ledger.people, user, operation, scan_id)
    except NothingToDo as cause:
        raise HTTPException(409, str(cause)) from None
    return RedirectResponse(f"/jobs?scan={scan_id}", 303)


def _offered(jobs: list[dict[str, Any]]) -> dict[str, str]:
    """Each operation that applies, with the word on its button."""
    states, standing = {job["state"] for job in jobs}, jobs[0]["standing"]
    if standing == "withdrawn":
        return {"release": "Restore"}
    is_unsent = standing != "clinic" or any(job["reason"] == sending.Silent.reason for job in jobs)
    offered = {"retry": "Retry"} if State.FAILED in states else {}
    if State.HELD in states or is_unsent:
        offered["release"] = "Release" if State.HELD in states else "Send report"
    return offered
