"""The third step: a `Report` gets its identity and its documents."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from maculink.dicom.attributes import parsing, read_header
from maculink.dicom.volume import read_frame
from maculink.documents.encapsulated import encapsulated_pdf, secondary_capture
from maculink.documents.page import one_page
from maculink.documents.pictures import Rgb, bscan_picture
from maculink.documents.sr import structured_report
from maculink.report.course import Course, Visit
from maculink.report.messages_pb2 import Outlines, Report
from maculink.report.timeline import Timeline
from maculink.runtime.digests import derived_uid


@dataclass(frozen=True)
class Issued:
    report: Report
    pdf: bytes
    instances: dict[str, bytes]  # DICOM files, by the names that the `documents` setting uses


def issue(
    draft: Report,
    course: Course,
    outlines: Outlines,
    sources: Sequence[Path],
    device_uid: str,
    *,
    superseded_sr: Path | None = None,
    with_capture: bool = False,
    has_pixels: bool = True,
) -> Issued:
    predecessor = read_header(superseded_sr) if superseded_sr else None
    supersedes_uid = str(predecessor.SOPInstanceUID) if predecessor else ""
    content = hashlib.sha256(draft.SerializeToString(deterministic=True)).hexdigest()
    report = Report(
        uid=derived_uid("report", content, supersedes_uid), supersedes_uid=supersedes_uid
    )
    report.MergeFrom(draft)
    report.issued_at.GetCurrentTime()

    def bscan(line: int) -> Rgb:
        pixels = read_frame(sources, report.analysis.frames[line]) if has_pixels else None
        return bscan_picture(pixels, report.analysis, outlines, line)

    timeline = None
    if not report.analysis.failure:
        visits = [*course.earlier, Visit(course.day, course.analysis)] if course.day else []
        timeline = Timeline.of(report.analysis.scan.eye, visits, course.record, report)
    pdf, headers = one_page(report, timeline, bscan), [read_header(path) for path in sources]
    with parsing("The scan's UIDs, patient or study are too malformed to be copied into a report."):
        instances = {
            "sr": structured_report(report, headers, device_uid, predecessor),
            "pdf": encapsulated_pdf(pdf, report, headers),
        }
        if with_capture:
            instances["capture"] = secondary_capture(pdf, report, headers)
    return Issued(report, pdf, instances)
