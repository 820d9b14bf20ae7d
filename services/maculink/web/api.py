"""The REST API for reports. Its description is served at /openapi.json."""

import datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, HTTPException, Path, Query, Response
from fastapi.responses import FileResponse
from pydantic import BaseModel, Field
from pydicom import dcmread

from maculink.documents.encapsulated import pdf_within
from maculink.ledger import access, listings, records
from maculink.ledger.access import User
from maculink.report.as_json import report_as_json
from maculink.web.case import READ_REPORT, require_standing
from maculink.web.site import MAX_ROW_NUMBER, Here, Reader, Site, Words

Uid = Annotated[str, Path(pattern=r"^[0-9.]{1,64}$", description="The SR's SOP Instance UID.")]
PDF, DICOM = "application/pdf", "application/dicom"

router = APIRouter(
    prefix="/api/reports",
    tags=["Reports"],
    responses={401: {"description": "The token is missing or not valid."}},
)


class Listed(BaseModel):
    uid: str
    patient_id: str | None
    issuer: str | None
    accession: str
    eye: Literal["R", "L"] | None
    date: datetime.date | None = Field(description="Of the scan.")
    flags: list[str] = Field(description="The worklist's, in words that may change.")
    superseded: bool = Field(description="Whether a later report of this scan replaces it.")
    withdrawn: bool = Field(description="If so, the report itself is gone: status 410.")


class Listing(BaseModel):
    reports: list[Listed]
    next: int | None = Field(description="Pass it as `after` for the rest. Null at the end.")


@router.get("")
def list_reports(
    site: Here,
    user: Reader,
    patient_id: Words | None = None,
    issuer: Words | None = None,
    accession: Words | None = None,
    after: Annotated[int, Query(ge=0, le=MAX_ROW_NUMBER)] = 0,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> Listing:
    """In the order of issue. `patient_id` also finds the identities merged with it."""
    with site.ledger.transaction() as db:
        wanted = [] if accession is None else [listings.with_accession(accession)]
        if patient_id is not None:
            people = site.ledger.people.called(db, patient_id, issuer)
            scanned = [
                p for p in people if listings.scans_where(db, listings.belonging_to(p), 0, 1)
            ]
            if len(scanned) > 1:
                raise HTTPException(409, "Several people have that patient_id. Give the issuer.")
            wanted.append(listings.belonging_to(set().union(*scanned)))
        rows = listings.reports_where(db, wanted, after, limit + 1)
        access.note(db, user, f"listed reports of {patient_id or accession or 'everyone'}")
    listed = [
        Listed(
            uid=row.uid,
            patient_id=row.identifier,
            issuer=row.issuer,
            accession=row.accession,
            eye=row.eye or None,
            date=row.day,
            flags=(row.flags or "").splitlines(),
            superseded=row.superseded,
            withdrawn=bool(row.removal),
        )
        for row in rows[:limit]
    ]
    return Listing(reports=listed, next=rows[limit - 1].id if len(rows) > limit else None)


@router.get("/{uid}")
def report(site: Here, user: Reader, uid: Uid) -> dict[str, Any]:
    """As it was issued, in the JSON form of docs/reports.md."""
    return report_as_json(_read(site, user, uid).report)


@router.get("/{uid}/pdf", response_class=Response, responses={200: {"content": {PDF: {}}}})
def page(site: Here, user: Reader, uid: Uid) -> Response:
    """The one-page PDF."""
    if not (file := _read(site, user, uid).files.get("pdf")):
        raise HTTPException(404, "This report was issued without a page.")
    return Response(pdf_within(dcmread(site.ledger.files.path(file))), media_type=PDF)


@router.get("/{uid}/sr", response_class=Response, responses={200: {"content": {DICOM: {}}}})
def structured_report(site: Here, user: Reader, uid: Uid) -> Response:
    """The DICOM file that the PACS was sent."""
    path = site.ledger.files.path(_read(site, user, uid).files["sr"])
    return FileResponse(path, media_type=DICOM, filename=f"{uid}.dcm")


def _read(site: Site, user: User, uid: str) -> records.StoredReport:
    with site.ledger.transaction() as db:
        if not (stored := records.report_where(db, uid=uid)):
            raise HTTPException(404, "There is no report with that UID.")
        require_standing(db, stored.scan_id)
        access.note(db, user, READ_REPORT, stored.scan_id)
    return stored
