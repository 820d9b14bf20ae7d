"""Puts a result into its source's study."""

import contextlib
import copy
import io

from pydicom import DataElement, Dataset, config
from pydicom.datadict import dictionary_VR
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_data_element

TEXT_KINDS = {"PN", "LO", "SH"}
# Present in every result, even if empty.
REQUIRED = (
    "PatientID",
    "PatientName",
    "PatientBirthDate",
    "PatientSex",
    "StudyDate",
    "StudyTime",
    "StudyID",
    "AccessionNumber",
    "ReferringPhysicianName",
)
OPTIONAL = (
    "SpecificCharacterSet",
    "IssuerOfPatientID",
    "IssuerOfPatientIDQualifiersSequence",
    "OtherPatientIDsSequence",
    "IssuerOfAccessionNumberSequence",
    "StudyDescription",
    "PatientAge",
    "PatientIdentityRemoved",
    "DeidentificationMethod",
    "DeidentificationMethodCodeSequence",
)


def anonymous_reference(source: Dataset) -> Dataset:
    """The source's UIDs alone. highdicom refuses identities that real scanners write."""
    reference = Dataset()
    for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "SOPClassUID"):
        reference[keyword] = source[keyword]
    for keyword in REQUIRED:
        setattr(reference, keyword, None)
    return reference


def copy_identity(source: Dataset, result: Dataset) -> None:
    """Copy the patient and study as they are, in their own character set. Our text is ASCII."""
    scratch = DicomBytesIO()
    scratch.is_little_endian, scratch.is_implicit_VR = True, False
    for keyword in (each for each in REQUIRED + OPTIONAL if each in source):
        stored, kind = source.get_item(keyword), dictionary_VR(keyword)
        if stored.is_raw and kind in TEXT_KINDS:  # byte for byte, as senders mislabel their sets
            result.add(DataElement(stored.tag, kind, stored.value, validation_mode=config.IGNORE))
            continue
        # What cannot be read and written again is left out.
        with contextlib.suppress(Exception):
            write_data_element(scratch, source[keyword], source.get("SpecificCharacterSet"))
            result[keyword] = copy.deepcopy(source[keyword])


def series_description(eye: str) -> str:
    """An SR has no attribute for the eye, so a PACS's list would not show it otherwise."""
    side = {"R": "right", "L": "left"}.get(eye, "unknown")
    return f"Maculink {side} eye (research use)"


def as_bytes(result: Dataset) -> bytes:
    file = io.BytesIO()
    result.save_as(file, enforce_file_format=True)
    return file.getvalue()
