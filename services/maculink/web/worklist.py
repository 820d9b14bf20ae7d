"""Finding a scan: the day's list, the search, and the link that an EHR opens."""

from datetime import date, timedelta
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.responses import RedirectResponse

from maculink.ledger import access, listings
from maculink.pipeline.whereabouts import matching
from maculink.web.site import ROWS_PER_PAGE, Here, PageNumber, Reader, Words, render

Day = Annotated[date | None, Query(ge=date(1971, 1, 1), le=date(2999, 1, 1))]

router = APIRouter(include_in_schema=False)


@router.get("/")
def worklist(
    request: Request, site: Here, user: Reader, q: Words = "", day: Day = None, page: PageNumber = 1
) -> Response:
    q, day = q.strip(), day or date.today()
    with site.ledger.transaction() as db:
        access.note(db, user, f"searched for {q}" if q else f"listed {day}")
        wanted = (
            listings.named(q) | matching(db, site.ledger.people, q)
            if q
            else listings.received_on(day)
        )
        rows = listings.scans_where(db, wanted, (page - 1) * ROWS_PER_PAGE, ROWS_PER_PAGE + 1)
    return render(request, "worklist", rows=rows, q=q, day=day, one_day=timedelta(1), page=page)


@router.get("/open")
def open_from_ehr(
    request: Request,
    site: Here,
    user: Reader,
    patient: Words = "",
    issuer: Words | None = None,
    accession: Words = "",
) -> Response:
    """The newest report. Where the link fits several people, the reader chooses."""
    if not patient and not accession:
        raise HTTPException(422, "The link needs a patient or an accession.")
    with site.ledger.transaction() as db:
        wanted = listings.with_accession(accession)
        if patient:
            own = listings.belonging_to(
                set().union(*site.ledger.people.called(db, patient, issuer))
            )
            wanted = wanted & own if accession else own
        if not (
            rows := listings.scans_where(db, wanted & listings.standing(), limit=ROWS_PER_PAGE)
        ):
            raise HTTPException(404, "Maculink has no scan for that link.")
        person = site.ledger.people.of_scan(db, rows[0].id)
        # A scan that still waits has no day, and must not be passed over for an older one.
        newest = max(rows, key=lambda row: (row.day or date.max, row.id))
        if (newest.uid or (newest.purpose and newest.eye)) and all(
            row.patient_id in person for row in rows
        ):
            return RedirectResponse(f"/scans/{newest.id}", 303)
        access.note(db, user, f"searched for {patient or accession}")
    return render(request, "worklist", rows=rows, q=patient or accession, page=1)
