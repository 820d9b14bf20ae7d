"""The only code that takes patients' rows out of the ledger, and what retention may delete."""

import re
from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import Connection, Row, delete, exists, select, update

from maculink.ledger import jobs, summaries
from maculink.ledger import tables as t
from maculink.ledger.arrivals import Removal
from maculink.ledger.database import now
from maculink.ledger.history import searchable
from maculink.ledger.jobs import Stage, State

REPORT_FILES = ("sr_file", "pdf_file", "capture_file", "rejection_file")


def expired_instances(db: Connection, age_s: float, limit: int) -> Sequence[Row[Any]]:
    """Never of a scan with work left or a clinician's grade. They stay locked."""
    is_refused = jobs.where(stage=Stage.ANALYSE, state=State.FAILED) & (
        t.jobs.c.reason != "keeps_failing"
    )
    has_work = exists().where(
        t.jobs.c.scan_id == t.instances.c.scan_id,
        jobs.where(state=jobs.UNFINISHED_STATES),
        ~is_refused,
    )
    is_graded = exists().where(t.grades.c.scan_id == t.instances.c.scan_id)
    query = select(t.instances).where(
        t.instances.c.has_pixels.is_(True),
        t.instances.c.received_at < now(db) - age_s,
        ~has_work,
        ~is_graded,
    )
    return db.execute(query.limit(limit).with_for_update(skip_locked=True)).all()


def remove_instances(db: Connection, files: Collection[str]) -> None:
    db.execute(delete(t.instances).where(t.instances.c.file.in_(files)))


def companions(db: Connection, identifiers: Collection[str]) -> Sequence[Row[Any]]:
    """Those that may be theirs."""
    named = t.instances.c.identifier
    query = select(t.instances).filter_by(scan_id=None)
    return db.execute(query.where(named.in_(identifiers) | named.is_(None))).all()


def stored_files(db: Connection, scan_id: int | None = None) -> set[str]:
    """Every file that the ledger names, or that one scan does."""
    columns = [
        t.instances.c.file,
        t.analyses.c.outlines_file,
        *(t.reports.c[n] for n in REPORT_FILES),
    ]
    files: set[str] = set()
    for column in columns:
        query = select(column).where(column.is_not(None))
        files.update(db.scalars(query if scan_id is None else query.filter_by(scan_id=scan_id)))
    return files


def erase_scan(db: Connection, scan_id: int) -> set[str]:
    """Returns the files that it named."""
    files = stored_files(db, scan_id)
    jobs.close(db, jobs.where(scan_id=scan_id), State.CANCELLED, Removal.ERASED, "")
    summaries.remove(db, scan_id)
    db.execute(delete(t.finds).where(t.finds.c.file.in_(files)))
    for table in (t.finds, t.instances, t.analyses, t.reports, t.expectations, t.grades):
        db.execute(delete(table).filter_by(scan_id=scan_id))
    blank: dict[str, object] = {column.name: None for column in t.scans.columns if column.nullable}
    blank |= dict.fromkeys(["accession", "study_uid", "series_uid"], "")
    gone = {"key": f"erased {scan_id}", "removal": Removal.ERASED}
    db.execute(update(t.scans).filter_by(id=scan_id).values(blank | gone))
    return files


def erase_person(
    db: Connection, person: Collection[int], identifiers: Collection[str]
) -> tuple[int, set[str]]:
    """Returns how many scans they had, and those scans' files."""
    scans = db.execute(select(t.scans).where(t.scans.c.patient_id.in_(person))).all()
    files = set[str]().union(*(erase_scan(db, scan.id) for scan in scans))
    db.execute(delete(t.facts).where(t.facts.c.patient_id.in_(person)))
    is_linked = t.links.c.retired_id.in_(person) | t.links.c.surviving_id.in_(person)
    db.execute(delete(t.links).where(is_linked))
    db.execute(delete(t.patients).where(t.patients.c.id.in_(person)))
    mention = _any_of(identifiers)
    for digest, text in db.execute(select(t.rejections.c.digest, t.rejections.c.text)).all():
        if mention.search(text):
            db.execute(delete(t.rejections).filter_by(digest=digest))
    words = {word for scan in scans for word in (scan.searched_name or "").split()}
    _blot_audit(db, _any_of({*identifiers, *words, *(scan.accession for scan in scans)}))
    return len(scans), files


def _blot_audit(db: Connection, mention: re.Pattern[str]) -> None:
    """Who looked and when stays. What they typed goes."""
    for opening in ("searched for ", "listed reports of "):
        typed = select(t.audit.c.id, t.audit.c.action).where(t.audit.c.action.startswith(opening))
        for number, action in db.execute(typed).all():
            words = action.removeprefix(opening)
            if mention.search(words) or mention.search(searchable(words)):
                db.execute(update(t.audit).filter_by(id=number).values(action=f"{opening}(erased)"))


def _any_of(words: Collection[str]) -> re.Pattern[str]:
    return re.compile(
        rf"(?<!\w)({'|'.join(map(re.escape, filter(None, words)))})(?!\w)", re.IGNORECASE
    )
