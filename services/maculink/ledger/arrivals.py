"""Scans and their instances. Each function runs in the caller's transaction."""

from collections.abc import Collection, Sequence
from enum import IntEnum, StrEnum
from typing import Any

from sqlalchemy import Connection, Row, delete, exists, select, update

from maculink.ledger.database import find_or_add, now, upsert
from maculink.ledger.tables import instances, patients, rejected, requests, scans, summaries

Rows = Sequence[Row[Any]]


class Purpose(IntEnum):
    """Why a scan is here, in the order in which work is taken. Only the clinic's are reported."""

    CLINIC = 0
    PRIOR = 1
    BACKFILL = 2


class Removal(StrEnum):
    WITHDRAWN = "withdrawn"
    ERASED = "erased"  # the empty row stays, so that its number never means another scan


def find_or_add_patient(db: Connection, identifier: str, issuer: str) -> int:
    return int(find_or_add(db, patients, {"identifier": identifier, "issuer": issuer}).id)


def lock_or_add_scan(db: Connection, key: str, **about: object) -> Row[Any]:
    return find_or_add(db, scans, {"key": key}, **{"accession": "", "received_at": now(db)} | about)


def scan(db: Connection, scan_id: int) -> Row[Any] | None:
    return db.execute(select(scans).filter_by(id=scan_id)).first()


def locked_scan(db: Connection, scan_id: int) -> Row[Any] | None:
    return db.execute(select(scans).filter_by(id=scan_id).with_for_update()).first()


def update_scan(db: Connection, scan_id: int, **values: object) -> None:
    db.execute(update(scans).filter_by(id=scan_id).values(values))


def scan_issuer(db: Connection, scan_id: int) -> str:
    return db.scalar(select(patients.c.issuer).join(scans).where(scans.c.id == scan_id)) or ""


def study_has(db: Connection, study_uid: str, sop_class_uid: str) -> bool:
    both = select(instances.c.id).join(scans).where(scans.c.study_uid == study_uid)
    return bool(db.scalar(select(exists(both.where(instances.c.sop_class_uid == sop_class_uid)))))


def scan_with_pixels(db: Connection, digest: str, but_of: Collection[int]) -> int | None:
    """Of any patient but those."""
    others = scans.c.patient_id.not_in(but_of)
    found: int | None = db.scalar(
        select(scans.c.id).filter_by(pixel_digest=digest, removal="").where(others).limit(1)
    )
    return found


def locked_instance(db: Connection, file: str) -> Row[Any] | None:
    return db.execute(select(instances).filter_by(file=file).with_for_update()).first()


def add_instance(db: Connection, **values: object) -> None:
    db.execute(upsert(db, instances).values(received_at=now(db), **values).on_conflict_do_nothing())


def update_instances(db: Connection, files: Collection[str], **values: object) -> None:
    db.execute(update(instances).where(instances.c.file.in_(files)).values(values))


def instances_of(db: Connection, scan_id: int) -> Rows:
    """With every copy of each, oldest first."""
    return db.execute(select(instances).filter_by(scan_id=scan_id).order_by(instances.c.id)).all()


def scan_files(db: Connection, scan_id: int) -> list[str]:
    """The newest copy of each of the scan's instances."""
    return list({row.uid: row.file for row in instances_of(db, scan_id)}.values())


def copies(db: Connection, uids: Collection[str]) -> Rows:
    """Every instance of any scan under those UIDs, with what is known of its scan."""
    query = select(instances, scans.c.patient_id, scans.c.eye, scans.c.removal).join(scans)
    return db.execute(query.where(instances.c.uid.in_(uids)).order_by(instances.c.id)).all()


def note_rejected(db: Connection, uids: Collection[str]) -> None:
    for uid in uids:
        db.execute(upsert(db, rejected).values(uid=uid).on_conflict_do_nothing())


def any_rejected(db: Connection, uids: Collection[str]) -> bool:
    return bool(db.scalar(select(exists().where(rejected.c.uid.in_(uids)))))


def request_series(db: Connection, series_uid: str, purpose: Purpose | None) -> None:
    """What arrives of it has that purpose. None ends the request."""
    db.execute(delete(requests).filter_by(series_uid=series_uid))
    if purpose is not None:
        statement = upsert(db, requests).values(series_uid=series_uid, purpose=purpose)
        db.execute(statement.on_conflict_do_nothing())


def requested_for(db: Connection, series_uid: str) -> Purpose | None:
    purpose = db.scalar(select(requests.c.purpose).filter_by(series_uid=series_uid))
    return None if purpose is None else Purpose(purpose)


def scans_of_series(db: Connection, series_uid: str) -> Sequence[int]:
    return db.scalars(select(scans.c.id).filter_by(series_uid=series_uid)).all()


def has_series(db: Connection, series_uid: str, model: str) -> bool:
    """Whole, and measured by that model or with the pixels to be."""
    is_usable = instances.c.has_pixels | (summaries.c.model == model) | (scans.c.removal != "")
    found = (
        select(scans.c.id).join(instances).outerjoin(summaries, summaries.c.scan_id == scans.c.id)
    )
    is_here = db.scalar(select(exists(found.where(scans.c.series_uid == series_uid, is_usable))))
    return bool(is_here) and requested_for(db, series_uid) is None
