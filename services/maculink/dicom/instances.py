"""Tells what an instance is and which scan it belongs to, without reading its pixels."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from pydicom import Dataset, uid

from maculink.dicom.attributes import frame_count, parsing, read_header, text
from maculink.dicom.geometry import read_eye
from maculink.dicom.suitability import check_size
from maculink.dicom.volume import DAMAGED_HEADER, read_layout, study_date
from maculink.retina.raster import MIN_LINES
from maculink.retina.rejections import ScanRejected, TooFewLines

SAME_IN_ONE_SCAN = ("StudyInstanceUID", "SeriesInstanceUID", "AcquisitionNumber")
# For quality, for patient safety, and for a wrong worklist entry. An expired retention says nothing
# against a scan.
REJECTION_TITLES = {"113001", "113037", "113038"}


@dataclass(frozen=True, kw_only=True)
class Instance:
    uid: str
    sop_class_uid: str
    patient_id: str = ""
    issuer: str = ""
    accession: str = ""
    study_uid: str = ""
    series_uid: str = ""
    study_date: str = ""
    scanner: str = ""
    group: str = ""  # equal for the instances that may be parts of one scan
    is_whole: bool = False  # a whole macular field by itself
    is_vendor_private: bool = False  # an OCT device's Raw Data
    rejects: tuple[str, ...] = ()  # the tomography that a rejection note names

    @property
    def is_tomography(self) -> bool:
        return self.sop_class_uid == uid.OphthalmicTomographyImageStorage

    @property
    def may_be_a_part(self) -> bool:
        return bool(self.group) and not self.is_whole

    def scan_key(self, whole_instance_of: Callable[[str], str | None]) -> str:
        """Parts join their group's scan. A second whole field in a group is a scan of its own."""
        rival = self.is_whole and whole_instance_of(self.group) not in {None, self.uid}
        if self.group and not rival:
            return self.group
        return _digest(self.group, self.patient_id, self.uid)


def describe(path: Path, default_issuer: str = "") -> Instance:
    """Raises `ScanRejected` if not even the header can be read."""
    header = read_header(path)
    meta = header.file_meta
    instance = Instance(
        uid=text(header, "SOPInstanceUID") or text(meta, "MediaStorageSOPInstanceUID"),
        sop_class_uid=text(header, "SOPClassUID") or text(meta, "MediaStorageSOPClassUID"),
        patient_id=text(header, "PatientID"),
        issuer=text(header, "IssuerOfPatientID") or default_issuer,
        accession=text(header, "AccessionNumber"),
        study_uid=text(header, "StudyInstanceUID"),
        series_uid=text(header, "SeriesInstanceUID"),
        study_date=study_date(header),
        scanner=_scanner(header),
    )
    owner = instance.patient_id, instance.issuer
    if instance.sop_class_uid == uid.KeyObjectSelectionDocumentStorage:
        with parsing(DAMAGED_HEADER):
            return replace(instance, rejects=_rejected_tomography(header))
    if instance.sop_class_uid == uid.RawDataStorage and text(header, "Modality") == "OPT":
        return replace(instance, group=_digest(*owner, instance.study_uid), is_vendor_private=True)
    if not instance.is_tomography:
        return instance
    try:
        with parsing(DAMAGED_HEADER):
            check_size([header])
            eye = read_eye([header])
            is_whole = (
                frame_count(header) >= MIN_LINES
                and read_layout([header]).arrangement.raster.spans_whole_field
            )
    except TooFewLines:
        is_whole = False
    except ScanRejected:  # it stays alone, so it spoils no other scan, and the worker records why
        return instance
    group = _digest(*owner, eye, *(text(header, keyword) for keyword in SAME_IN_ONE_SCAN))
    return replace(instance, group=group, is_whole=is_whole)


def _scanner(header: Dataset) -> str:
    model = text(header, "ManufacturerModelName") or text(header, "Manufacturer")
    which = text(header, "DeviceSerialNumber") or text(header, "StationName")
    return f"{model} {which}".strip() or "unnamed"


def _rejected_tomography(note: Dataset) -> tuple[str, ...]:
    titles = {text(title, "CodeValue") for title in note.get("ConceptNameCodeSequence") or []}
    return tuple(
        text(reference, "ReferencedSOPInstanceUID")
        for study in note.get("CurrentRequestedProcedureEvidenceSequence") or []
        for series in study.get("ReferencedSeriesSequence") or []
        for reference in series.get("ReferencedSOPSequence") or []
        if titles & REJECTION_TITLES
        and text(reference, "ReferencedSOPClassUID") == uid.OphthalmicTomographyImageStorage
    )


def _digest(*parts: str) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()
