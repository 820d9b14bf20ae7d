"""A wrong patient is the worst fault, so a scan that contradicts another waits for a person."""

import contextlib
from collections.abc import Collection, Mapping
from typing import Any

from sqlalchemy import Row

from maculink.dicom.volume import Volume, instance_digest
from maculink.ledger import arrivals, installed
from maculink.ledger.ledger import Ledger
from maculink.retina.rejections import ScanRejected
from maculink.runtime.errors import Doubt


class OtherPixels(Doubt):
    reason = "same_uid_other_pixels"


class OtherPatient(Doubt):
    reason = "same_uid_other_patient"


class OtherEye(Doubt):
    reason = "same_uid_other_eye"


class SamePixels(Doubt):
    reason = "same_pixels_other_patient"


class WithdrawnBefore(Doubt):
    reason = "withdrawn_before"


def clear_of_doubt(ledger: Ledger, scan_id: int, files: Collection[str], volume: Volume) -> None:
    """Raises `Doubt`. What has once been cleared, here or by an operator, stays so."""
    digests = volume.instance_digests
    with ledger.transaction() as db:
        known = arrivals.copies(db, digests)
    others = {
        row.file: row.pixel_digest or _digest_if_readable(ledger, row.file)
        for row in known
        if row.file not in files
    }
    with ledger.transaction() as db:
        installed.take_turn(db, "doubts")  # or two workers could each miss the other's scan
        copies, person = arrivals.copies(db, digests), ledger.people.of_scan(db, scan_id)
        own = {row.uid: row for row in copies if row.file in files}
        if not all(row.is_cleared for row in own.values()):
            for rival in (row for row in copies if row.file not in files):
                if (
                    (new := own.get(rival.uid))
                    and not new.is_cleared
                    and (rival.is_cleared or rival.id < new.id)
                ):
                    _compare(rival, new, person, volume, others, digests[new.uid])
            if arrivals.any_rejected(db, digests):
                raise WithdrawnBefore("The PACS has sent a rejection note for it.")
            if twin := person and arrivals.scan_with_pixels(db, volume.pixel_digest, person):
                raise SamePixels(f"Scan {twin} has the same pixels under another patient.")
        for uid, row in own.items():
            arrivals.update_instances(db, [row.file], pixel_digest=digests[uid], is_cleared=True)
        arrivals.update_scan(db, scan_id, pixel_digest=volume.pixel_digest)


def _compare(
    rival: Row[Any],
    new: Row[Any],
    person: Collection[int],
    volume: Volume,
    digests_by_file: Mapping[str, str | None],
    digest: str,
) -> None:
    """With an earlier instance under the same UID. A damaged one contradicts nothing."""
    where = "An earlier copy" if rival.scan_id == new.scan_id else f"Scan {rival.scan_id}"
    if person and rival.patient_id and rival.patient_id not in person:
        if not rival.removal:
            raise OtherPatient(f"{where} has the same UID under another patient.")
    elif rival.removal:
        raise WithdrawnBefore(f"{where} has the same UID, and was withdrawn.")
    elif digests_by_file.get(rival.file) not in {None, digest}:
        raise OtherPixels(f"{where} has the same UID, and other pixels.")
    elif rival.scan_id != new.scan_id and rival.eye not in {None, "", volume.scan.eye}:
        raise OtherEye(f"{where} has the same UID, for the other eye.")


def _digest_if_readable(ledger: Ledger, file: str) -> str | None:
    with contextlib.suppress(ScanRejected, FileNotFoundError):
        return instance_digest(ledger.files.path(file))
    return None
