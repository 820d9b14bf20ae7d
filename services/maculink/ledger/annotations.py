"""What clinicians enter: the acuity that they expect, and their grades of a scan's findings."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import date
from typing import Any

from sqlalchemy import Connection, Row, delete, insert, select

from maculink.ledger.database import now, upsert
from maculink.ledger.tables import expectations, grades, scans


@dataclass(frozen=True, kw_only=True)
class Expectation:
    """For the next visit, beside the model's at that moment."""

    scan_id: int
    name: str
    letters: int
    entered_on: date
    last_day: date
    last_letters: int
    model_letters: int
    model_outlook: int


def add_expectation(db: Connection, expectation: Expectation) -> None:
    """The first one stands."""
    db.execute(upsert(db, expectations).values(asdict(expectation)).on_conflict_do_nothing())


def expected_letters(db: Connection, scan_id: int, name: str) -> int | None:
    query = select(expectations.c.letters).filter_by(scan_id=scan_id, name=name)
    letters: int | None = db.scalar(query)
    return letters


def all_expectations(db: Connection) -> Sequence[Row[Any]]:
    return db.execute(
        select(expectations, scans.c.eye, scans.c.birth_date).join(scans).filter_by(removal="")
    ).all()


def set_grade(
    db: Connection, scan_id: int, biomarker: str, name: str, *, abnormal: bool | None
) -> None:
    """None takes a grade back."""
    key = {"scan_id": scan_id, "biomarker": biomarker}
    db.execute(select(scans.c.id).filter_by(id=scan_id).with_for_update())
    db.execute(delete(grades).filter_by(**key))
    if abnormal is not None:
        db.execute(insert(grades).values(**key, abnormal=abnormal, name=name, at=now(db)))


def grades_of(db: Connection, scan_id: int) -> dict[str, Row[Any]]:
    return {row.biomarker: row for row in db.execute(select(grades).filter_by(scan_id=scan_id))}


def graded_scans(db: Connection) -> Sequence[int]:
    return db.scalars(
        select(grades.c.scan_id)
        .join(scans)
        .filter_by(removal="")
        .distinct()
        .order_by(grades.c.scan_id)
    ).all()


def grades_by_scan(db: Connection, biomarker: str) -> dict[int, bool]:
    rows = db.execute(select(grades).filter_by(biomarker=biomarker))
    return {row.scan_id: row.abnormal for row in rows}
