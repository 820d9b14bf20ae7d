"""Deleting: pixels when they are old, and everything of one patient on request."""

import contextlib
from collections.abc import Collection
from pathlib import Path

from maculink.dicom.attributes import parsing, read_header, text
from maculink.documents.identity import as_bytes
from maculink.ledger import access, arrivals, deletion
from maculink.ledger.database import forget_deleted_rows
from maculink.ledger.ledger import Ledger
from maculink.ledger.people import identities
from maculink.retina.rejections import ScanRejected

FILES_PER_TRANSACTION = 10
DAY_S = 86_400


def expire_pixels(ledger: Ledger, keep_days: float) -> bool:
    """A few at a time, and False if there were none. The header stays, for later reports."""
    with ledger.transaction() as db:
        expired = deletion.expired_instances(db, keep_days * DAY_S, FILES_PER_TRANSACTION)
        # While their rows are locked, or a copy that arrived just now could be lost.
        for instance in expired:
            if instance.scan_id:
                header = _header_bytes(ledger.files.path(instance.file))
                ledger.files.keep_only_header(instance.file, header)
            else:
                ledger.files.delete(instance.file)
        arrivals.update_instances(db, [each.file for each in expired], has_pixels=False)
        deletion.remove_instances(db, [each.file for each in expired if not each.scan_id])
    return bool(expired)


def erase_patient(
    ledger: Ledger, user: access.User, identifier: str, person: Collection[int]
) -> tuple[int, int]:
    """Returns how many scans and files are gone. If it is interrupted, it can be run again."""
    with ledger.transaction() as db:
        identifiers = {identifier, *(each.identifier for each in identities(db, person).values())}
        candidates = deletion.companions(db, identifiers)
    companions = {
        row.file for row in candidates if row.identifier or _owner(ledger, row.file) in identifiers
    }
    with ledger.transaction() as db:
        scans, files = deletion.erase_person(db, person, identifiers)
        deletion.remove_instances(db, companions)
        access.note(db, user, f"erased a patient with {scans} scans")
    with ledger.transaction() as db:
        kept = deletion.stored_files(db)
    # A process that was killed may have left a file of theirs that no row names.
    unnamed = set(ledger.files.names()) - kept
    doomed = [
        f for f in unnamed if f in files or f in companions or _owner(ledger, f) in identifiers
    ]
    for file in doomed:
        ledger.files.delete(file)
    forget_deleted_rows(ledger.engine)
    return scans, len(doomed)


def _header_bytes(path: Path) -> bytes:
    with contextlib.suppress(ScanRejected, FileNotFoundError), parsing("It cannot be written."):
        return as_bytes(read_header(path))
    return b""  # then it has no report either


def _owner(ledger: Ledger, file: str) -> str | None:
    with contextlib.suppress(ScanRejected, FileNotFoundError):
        return text(read_header(ledger.files.path(file)), "PatientID")
    return None
