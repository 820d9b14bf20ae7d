"""The page as DICOM: an Encapsulated PDF, or a Secondary Capture for viewers that show no PDF."""

import threading
from collections.abc import Sequence
from datetime import UTC

from pydicom import Dataset, FileMetaDataset, uid

from maculink import __version__
from maculink.documents.identity import (
    REQUIRED,
    as_bytes,
    copy_identity,
    series_description,
)
from maculink.report.messages_pb2 import Report
from maculink.runtime.digests import derived_uid

CAPTURE_DPI = 150
_rendering = threading.Lock()  # PDFium allows one thread at a time


def encapsulated_pdf(pdf: bytes, report: Report, sources: Sequence[Dataset]) -> bytes:
    dataset = _instance(report, sources[0], uid.EncapsulatedPDFStorage, "DOC", 9002)
    dataset.DocumentTitle = dataset.SeriesDescription
    dataset.ConceptNameCodeSequence, dataset.AcquisitionDateTime = [], None
    dataset.SourceInstanceSequence = [_reference(source) for source in sources]
    dataset.MIMETypeOfEncapsulatedDocument = "application/pdf"
    dataset.EncapsulatedDocumentLength = len(pdf)
    dataset.EncapsulatedDocument = pdf + b"\0" * (len(pdf) % 2)
    return as_bytes(dataset)


def pdf_within(dataset: Dataset) -> bytes:
    return bytes(dataset.EncapsulatedDocument[: dataset.EncapsulatedDocumentLength])


def secondary_capture(pdf: bytes, report: Report, sources: Sequence[Dataset]) -> bytes:
    import pypdfium2

    with _rendering:
        document = pypdfium2.PdfDocument(pdf)
        pixels = document[0].render(CAPTURE_DPI / 72, rev_byteorder=True).to_numpy()[..., :3].copy()
        document.close()
    dataset = _instance(report, sources[0], uid.SecondaryCaptureImageStorage, "OT", 9003)
    dataset.ImageType, dataset.PatientOrientation = ["DERIVED", "SECONDARY"], None
    dataset.set_pixel_data(pixels, "RGB", 8, generate_instance_uid=False)
    return as_bytes(dataset)


def _instance(
    report: Report, source: Dataset, sop_class: uid.UID, modality: str, series_number: int
) -> Dataset:
    dataset, issued_at = Dataset(), report.issued_at.ToDatetime(UTC).astimezone()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    attributes = {
        **dict.fromkeys(REQUIRED),
        "SOPClassUID": sop_class,
        "SOPInstanceUID": derived_uid(modality, report.uid),
        "StudyInstanceUID": source.StudyInstanceUID,
        "SeriesInstanceUID": derived_uid("series", modality, report.uid),
        "Modality": modality,
        "SeriesNumber": series_number,
        "InstanceNumber": 1,
        "SeriesDescription": series_description(report.analysis.scan.eye),
        "ImageLaterality": report.analysis.scan.eye or "U",
        "ContentDate": f"{issued_at:%Y%m%d}",
        "ContentTime": f"{issued_at:%H%M%S}",
        "Manufacturer": "Maculink",
        "SoftwareVersions": __version__,
        "ConversionType": "WSD",
        "BurnedInAnnotation": "YES",
    }
    dataset.update(attributes)  # type: ignore[arg-type]
    copy_identity(source, dataset)
    return dataset


def _reference(source: Dataset) -> Dataset:
    item = Dataset()
    item.ReferencedSOPClassUID = source.SOPClassUID
    item.ReferencedSOPInstanceUID = source.SOPInstanceUID
    return item
