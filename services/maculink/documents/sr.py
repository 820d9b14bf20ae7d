"""A report as a TID 1500 measurement report in a Comprehensive SR."""

import functools
from collections.abc import Iterator, Sequence
from datetime import UTC
from typing import Any, cast

import highdicom
from highdicom import sr
from pydicom import Dataset
from pydicom.uid import OphthalmicTomographyImageStorage
from pydicom.valuerep import DA, TM

from maculink import __version__
from maculink.documents.identity import (
    anonymous_reference,
    as_bytes,
    copy_identity,
    series_description,
)
from maculink.report.catalogue import DISCLAIMER, evidence_name, model_versions, results
from maculink.report.entries import PERCENT, PRIVATE_SCHEME, Code, Measurement, Unit, private
from maculink.report.messages_pb2 import Frame, Report, Result
from maculink.runtime.digests import derived_uid

SERIES_NUMBER = 9001
EYE = Code("81745001", "SCT", "Eye")
SIDES = {"R": Code("24028007", "SCT", "Right"), "L": Code("7771000", "SCT", "Left")}
IMAGING_PROCEDURE = Code("363679005", "SCT", "Imaging procedure")
COMMENT = Code("121106", "DCM", "Comment")
SOURCE_OF_MEASUREMENT = Code("121112", "DCM", "Source of Measurement")
ANALYSIS = private("ANALYSIS", "Analysis of the scan")
NOT_ASSESSED = private("NOT-ASSESSED", "Not assessed")
REASON = private("REASON", "Reason")
EVIDENCE = private("EVIDENCE", "Level of evidence")
BOUND, AT_LEAST = private("BOUND", "Bound"), private("AT-LEAST", "At least")
RANGE_LOW = private("RANGE-80-LOW", "Lower end of the 80% range")
RANGE_HIGH = private("RANGE-80-HIGH", "Upper end of the 80% range")
EVIDENCE_LEVELS = {
    name: private(name.upper(), name.title())
    for name in ("tested", "provisional", "demonstration", "recorded")
}


def structured_report(
    report: Report, sources: Sequence[Dataset], device_uid: str, predecessor: Dataset | None
) -> bytes:
    """The file's bytes. `sources` are the headers of the instances that were analysed."""
    references = [anonymous_reference(source) for source in sources]
    device = sr.DeviceObserverIdentifyingAttributes(uid=device_uid, name="Maculink")
    content = sr.MeasurementReport(
        observation_context=sr.ObservationContext(
            observer_device_context=sr.ObserverContext(
                sr.CodedConcept("121007", "DCM", "Device"), device
            )
        ),
        procedure_reported=_concept(IMAGING_PROCEDURE),
        imaging_measurements=[_eye_group(report, references)],
    )
    issued_at = report.issued_at.ToDatetime(UTC).astimezone()
    document = sr.ComprehensiveSR(
        evidence=references,
        content=content[0],
        series_instance_uid=derived_uid("series", report.uid),
        series_number=SERIES_NUMBER,
        series_description=series_description(report.analysis.scan.eye),
        sop_instance_uid=report.uid,
        instance_number=1,
        manufacturer="Maculink",
        manufacturer_model_name="Maculink",
        software_versions=__version__,
        is_complete=True,
        previous_versions=[predecessor] if predecessor else None,
        coding_schemes=[
            highdicom.coding_schemes.CodingSchemeIdentificationItem(
                PRIVATE_SCHEME, name="Maculink", responsible_organization="Maculink"
            )
        ],
    )
    # Only now, since highdicom copies and searches whatever it is given several times over.
    (group,) = document.ContentSequence[-1].ContentSequence
    group.ContentSequence.extend(_results(report))
    # Local time and no offset: an offset would also apply to the study's own, copied times.
    document.SeriesDate = document.ContentDate = DA(issued_at.date())
    document.SeriesTime = document.ContentTime = TM(issued_at.time())
    copy_identity(sources[0], document)
    return as_bytes(document)


def _eye_group(
    report: Report, references: Sequence[Dataset]
) -> sr.MeasurementsAndQualitativeEvaluations:
    scan = report.analysis.scan
    side = SIDES.get(scan.eye)  # unknown only in the report of a failure
    return sr.MeasurementsAndQualitativeEvaluations(
        tracking_identifier=sr.TrackingIdentifier(
            uid=derived_uid("macula", scan.study_uid, scan.eye),
            identifier=f"{side.meaning} macula" if side else "Macula",
        ),
        finding_sites=[sr.FindingSite(_concept(EYE), laterality=_concept(side) if side else None)],
        algorithm_id=sr.AlgorithmIdentification(
            name="Maculink",
            version=__version__,
            parameters=[f"{name} {version}" for name, version in model_versions(report).items()]
            or None,
        ),
        source_images=[
            sr.SourceImageForMeasurementGroup(image.SOPClassUID, image.SOPInstanceUID)
            for image in references
        ],
    )


def _results(report: Report) -> Iterator[sr.ContentItem]:
    if report.analysis.failure:
        yield _not_assessed(ANALYSIS, report.analysis.failure)
    for entry, result in results(report):
        if result.HasField("not_assessed"):
            yield _not_assessed(entry.code, result.not_assessed)
            continue
        if isinstance(entry, Measurement):
            item = _number(entry, result)
        else:
            item = _coded(entry.code, entry.states[result.state], "CONTAINS")
            for state in (state for state in entry.states if state in result.chances):
                name = private(f"CHANCE-{state.upper()}", f"Chance of the outlook {state}")
                _attach(item, _parameter(name, result.chances[state], PERCENT))
        _attach(item, _coded(EVIDENCE, EVIDENCE_LEVELS[evidence_name(result)], "HAS CONCEPT MOD"))
        if result.detail:
            _attach(item, _text(COMMENT, result.detail, "HAS PROPERTIES"))
        if result.HasField("best_bscan"):
            _attach(item, _image(result.best_bscan))
        yield item
    for note in (*report.analysis.notes, *report.notes, DISCLAIMER):
        yield _text(COMMENT, note, "CONTAINS")


def _not_assessed(name: Code, reason: str) -> sr.ContentItem:
    """An empty NUM is legal, but some readers fail on it and others may show a zero."""
    item = _coded(name, NOT_ASSESSED, "CONTAINS")
    _attach(item, _text(REASON, reason, "HAS PROPERTIES"))
    return item


def _number(entry: Measurement[Any], result: Result) -> sr.ContentItem:
    method = _concept(entry.method) if entry.method else None
    (first,) = sr.Measurement(_concept(entry.code), result.value, _unit(entry.unit), method=method)
    item = cast(sr.ContentItem, first)
    if result.at_least:
        _attach(item, _coded(BOUND, AT_LEAST, "HAS CONCEPT MOD"))
    if result.HasField("range"):
        for name, value in ((RANGE_LOW, result.range.low), (RANGE_HIGH, result.range.high)):
            _attach(item, _parameter(name, value, entry.unit))
    return item


def _parameter(name: Code, value: float, unit: Unit) -> sr.ContentItem:
    """This is the only relationship by which TID 300 admits a number of our own."""
    return sr.NumContentItem(_concept(name), value, _unit(unit), relationship_type="INFERRED FROM")


@functools.cache
def _unit(unit: Unit) -> sr.CodedConcept:
    return sr.CodedConcept(
        unit.ucum, "UCUM", {"1": "no units"}.get(unit.ucum, unit.ucum.strip("{}"))
    )


def _image(frame: Frame) -> sr.ContentItem:
    return sr.ImageContentItem(
        _concept(SOURCE_OF_MEASUREMENT),
        OphthalmicTomographyImageStorage,
        frame.instance_uid,
        frame.number,
        relationship_type="INFERRED FROM",
    )


def _coded(name: Code, value: Code, relationship: str) -> sr.ContentItem:
    return sr.CodeContentItem(_concept(name), _concept(value), relationship)


def _text(name: Code, value: str, relationship: str) -> sr.ContentItem:
    # The character set is the patient's, and ASCII is all that they have in common.
    return sr.TextContentItem(
        _concept(name), value.encode("ascii", "replace").decode(), relationship
    )


def _attach(parent: sr.ContentItem, child: sr.ContentItem) -> None:
    parent.ContentSequence = sr.ContentSequence([*parent.get("ContentSequence", []), child])


@functools.cache
def _concept(code: Code) -> sr.CodedConcept:
    return sr.CodedConcept(*code)
