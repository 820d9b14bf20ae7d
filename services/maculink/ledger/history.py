"""One person's scans, under whichever identity they came."""

import unicodedata
from collections.abc import Collection, Sequence
from datetime import date
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, func, select, update

from maculink.ledger.arrivals import Purpose
from maculink.ledger.tables import analyses, patients, scans
from maculink.report.course import birth_date, scan_day
from maculink.report.messages_pb2 import Analysis, Scan
from maculink.report.wording import person_name

Person = Collection[int]  # the numbers of all their identities


def place_scan(db: Connection, scan_id: int, person: Person, scan: Scan) -> None:
    # Two workers with scans of one patient take turns, so that one of them sees the other's.
    db.execute(
        select(patients.c.id).where(patients.c.id == min(person, default=0)).with_for_update()
    )
    name = person_name(scan.patient_name)
    values = {
        "eye": scan.eye,
        "day": scan_day(scan),
        "birth_date": birth_date(scan),
        "patient_name": name,
    }
    db.execute(
        update(scans).where(scans.c.id == scan_id).values(searched_name=searchable(name), **values)
    )


def searchable(name: str) -> str:
    plain = (
        c for c in unicodedata.normalize("NFKD", name.casefold()) if not unicodedata.combining(c)
    )
    return " ".join("".join(plain).replace(",", " ").replace("^", " ").split())


def analyses_until(db: Connection, person: Person, day: date) -> dict[int, Analysis]:
    """The newest analysis of each scan, by the scan's number."""
    newest = (
        select(func.max(analyses.c.id))
        .join(scans)
        .where(_theirs(person), scans.c.day <= day)
        .group_by(analyses.c.scan_id)
    )
    rows = db.execute(select(analyses).where(analyses.c.id.in_(newest)))
    return {row.scan_id: Analysis.FromString(row.message) for row in rows}


def scans_that_lean_on(
    db: Connection, person: Person, eye: str, day: date, *, of_both_eyes: bool
) -> Sequence[Row[Any]]:
    leans = (scans.c.eye == eye) & (scans.c.day > day)
    if of_both_eyes:
        leans |= (scans.c.eye != eye) & (scans.c.day >= day)
    return db.execute(select(scans).where(_theirs(person), leans).order_by(scans.c.id)).all()


def scanned_among(db: Connection, patient_ids: Collection[int]) -> set[int]:
    return set(db.scalars(select(scans.c.patient_id).where(scans.c.patient_id.in_(patient_ids))))


def scans_of(db: Connection, person: Person) -> Sequence[Row[Any]]:
    query = select(scans).where(_theirs(person), scans.c.eye.is_not(None))
    return db.execute(query.order_by(scans.c.day, scans.c.id)).all()


def earlier_scans_to_come(db: Connection, person: Person) -> Sequence[int]:
    """Those from the archive that have not been analysed."""
    waiting = _theirs(person), scans.c.purpose == Purpose.PRIOR, scans.c.eye.is_(None)
    return db.scalars(select(scans.c.id).where(*waiting)).all()


def _theirs(person: Person) -> ColumnElement[bool]:
    return scans.c.patient_id.in_(person) & (scans.c.removal == "")
