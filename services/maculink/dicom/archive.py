"""Finds OCT series in a PACS by C-FIND, and has them sent to our listener by C-MOVE."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

from pydicom import Dataset
from pydicom.uid import UID
from pynetdicom.association import Association

from maculink.dicom.attributes import is_uid, item, text
from maculink.dicom.network import (
    UNCOMPRESSED,
    DestinationAway,
    DestinationRefused,
    associated,
    refused_classes,
)
from maculink.report.course import read_day
from maculink.report.messages_pb2 import Scan
from maculink.runtime.errors import MaculinkError, Skip
from maculink.runtime.settings import Settings

FIND, MOVE = (UID(f"1.2.840.10008.5.1.4.1.2.2.{n}") for n in (1, 2))  # Study Root
PENDING = {0xFF00, 0xFF01}
MOVE_SILENCE_S = 300.0  # a study may have to come from slow storage
MAX_MATCHES = 20_000


class RetrievalFailed(MaculinkError):
    reason = "retrieval_failed"


class CannotBeAskedFor(Skip):
    reason = "identifier_with_wildcard"


@dataclass(frozen=True)
class Study:
    day: date
    uid: str


class Archive:
    """Every match is checked again, since a PACS may ignore any key that it is given."""

    def __init__(self, association: Association, own_ae_title: str) -> None:
        self._association, self._own_ae_title = association, own_ae_title
        self._name = association.acceptor.ae_title

    def studies_on(self, day: date) -> list[Study]:
        return [study for study, _ in self._studies(StudyDate=f"{day:%Y%m%d}") if study.day == day]

    def studies_before(self, scan: Scan, day: date) -> list[Study]:
        """Those of the scan's patient."""
        if set(scan.patient_id) & set("*?\\"):
            raise CannotBeAskedFor("A PACS would read this patient's identifier as a pattern.")
        born = read_day(scan.birth_date)
        found = self._studies(
            PatientID=scan.patient_id, IssuerOfPatientID="", PatientBirthDate="", StudyDate=""
        )
        return [
            study
            for study, match in found
            if study.day < day
            and text(match, "PatientID") == scan.patient_id
            and (not scan.issuer or text(match, "IssuerOfPatientID") in {"", scan.issuer})
            and (not born or read_day(text(match, "PatientBirthDate")) in {None, born})
        ]

    def oct_series(self, study: Study) -> list[str]:
        matches = self._find(
            "SERIES", StudyInstanceUID=study.uid, SeriesInstanceUID="", Modality="OPT"
        )
        uids = (text(m, "SeriesInstanceUID") for m in matches if text(m, "Modality") == "OPT")
        return sorted(set(filter(is_uid, uids)))

    def move(self, study: Study, series_uid: str) -> None:
        """Returns once the listener has all of it."""
        wanted = item(
            QueryRetrieveLevel="SERIES", StudyInstanceUID=study.uid, SeriesInstanceUID=series_uid
        )
        self._association.dimse_timeout = self._association.network_timeout = MOVE_SILENCE_S
        *_, (status, _) = self._association.send_c_move(wanted, self._own_ae_title, MOVE)
        self._require_success(
            status, f"Is {self._own_ae_title} a known destination there, and a sender here?"
        )

    def _studies(self, **keys: str) -> Iterator[tuple[Study, Dataset]]:
        for match in self._find("STUDY", StudyInstanceUID="", ModalitiesInStudy="OPT", **keys):
            uid, day = text(match, "StudyInstanceUID"), read_day(text(match, "StudyDate"))
            if day and is_uid(uid):
                yield Study(day, uid), match

    def _find(self, level: str, **keys: str) -> list[Dataset]:
        query, matches = item(QueryRetrieveLevel=level, **keys), list[Dataset]()
        if not "".join(keys.values()).isascii():
            query.SpecificCharacterSet = "ISO_IR 192"
        for status, match in self._association.send_c_find(query, FIND):
            if status.get("Status") not in PENDING:
                self._require_success(status, f"May {self._own_ae_title} query there?")
            elif len(matches) >= MAX_MATCHES:
                self._association.abort()
                raise DestinationRefused(f"{self._name} gave over {MAX_MATCHES:,} matches.")
            elif match:
                matches.append(match)
        return matches

    def _require_success(self, status: Dataset, hint: str) -> None:
        if "Status" not in status:
            raise DestinationAway(f"{self._name} did not answer. {hint}")
        if status.Status:
            raise RetrievalFailed(f"{self._name} answered with status {status.Status:04X}. {hint}")


@contextlib.contextmanager
def open_archive(settings: Settings) -> Iterator[Archive]:
    if not (peer := settings.archive):
        raise DestinationRefused("No PACS may be queried: set `archive` to its AE@HOST:PORT.")
    with associated(peer, settings, [(FIND, UNCOMPRESSED), (MOVE, UNCOMPRESSED)]) as association:
        if refused := refused_classes(association):
            raise DestinationRefused(f"{peer.ae_title} does not accept {refused}.")
        yield Archive(association, settings.ae_title)
