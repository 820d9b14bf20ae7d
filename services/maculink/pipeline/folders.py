"""The same steps without a ledger, for scans among files and folders."""

import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from maculink.dicom.pixels import NO_READABLE_OCT
from maculink.dicom.separation import separate
from maculink.dicom.volume import read_volume
from maculink.inference.models import Models
from maculink.pipeline.analyse import analyse, failed_analysis
from maculink.pipeline.files import Skipped, look_at, walk
from maculink.pipeline.report import issue
from maculink.report.assessment import follow
from maculink.report.course import Course
from maculink.report.messages_pb2 import Outlines, Report
from maculink.retina.rejections import VendorPrivate
from maculink.runtime.digests import derived_uid, file_digest
from maculink.runtime.errors import Refusal

DEVICE_UID = derived_uid("device", "command line")


@dataclass
class Found:
    scans: list[list[Path]] = field(default_factory=list)
    patients: list[tuple[str, str]] = field(default_factory=list)  # of each scan
    sources: dict[Path, Path] = field(default_factory=dict)  # of the instances that were converted
    skipped: list[Skipped] = field(default_factory=list)

    def refused(self, files: Sequence[Path], refusal: Refusal) -> Iterator[Skipped]:
        return (Skipped(self.sources[f], str(refusal), refusal.reason, True) for f in files)


@dataclass(frozen=True)
class Written:
    report: Report
    sr_path: Path
    pdf_path: Path


def report_on_files(
    paths: Sequence[Path], models: Callable[[], Models], out: Path, skip_words: Sequence[str] = ()
) -> Iterator[Written | Skipped]:
    """Write a report for each scan, and account for every other file."""
    with tempfile.TemporaryDirectory() as scratch:
        found = find_scans(paths, Path(scratch))
        yield from found.skipped
        by_patient = defaultdict(list)
        for patient, files in zip(found.patients, found.scans, strict=True):
            by_patient[patient].append(files)
        for scans in by_patient.values():
            analysed = []
            for files in scans:
                try:
                    analysed.append((files, *analyse(read_volume(files, skip_words), models())))
                except Refusal as refusal:
                    yield from found.refused(files, refusal)
                    if failure := failed_analysis(files, refusal):
                        analysed.append((files, failure, Outlines()))
            for files, analysis, outlines in analysed:
                course = Course(analysis, (other for _, other, _ in analysed))
                try:
                    yield _write(course, outlines, files, found.sources[files[0]], out)
                except Refusal as refusal:
                    yield from () if analysis.failure else found.refused(files, refusal)


def _write(
    course: Course, outlines: Outlines, files: Sequence[Path], source: Path, out: Path
) -> Written:
    issued = issue(follow(course), course, outlines, files, DEVICE_UID)
    side = "not-analysed" if course.analysis.failure else course.analysis.scan.eye
    stem = f"{source.stem[:60]}-{side}-{issued.report.uid[-8:]}"
    written = Written(issued.report, out / f"{stem}.sr.dcm", out / f"{stem}.pdf")
    written.sr_path.write_bytes(issued.instances["sr"])
    written.pdf_path.write_bytes(issued.pdf)
    return written


def find_scans(paths: Sequence[Path], scratch: Path) -> Found:
    """Vendors' exports are converted into `scratch`."""
    found, seen, whole_instances = Found(), set(), dict[str, str]()
    groups, studies, private = defaultdict(list), set(), []
    named = set(paths)
    for source in walk(paths):
        for each in look_at(source, scratch, is_named=source in named):
            if isinstance(each, Skipped):
                found.skipped.append(each)
                continue
            path, instance = each
            if instance.is_vendor_private:
                private.append((source, instance.study_uid))
            elif not instance.is_tomography:
                found.skipped.append(Skipped.other_class(source))
            elif (content := file_digest(path)) in seen:
                found.skipped.append(Skipped.copy(source))
            else:
                seen.add(content)
                studies.add(instance.study_uid)
                found.sources[path] = source
                # Files have no order of arrival, so one with a repeated UID replaces nothing.
                key = replace(instance, uid=content).scan_key(whole_instances.get)
                # Two empty identifiers are not one patient.
                groups[key, (instance.patient_id or key, instance.issuer)].append(path)
                if instance.is_whole:
                    whole_instances[key] = content
    for (_, patient), files in groups.items():
        for scan in separate(files):
            found.scans.append(scan)
            found.patients.append(patient)
    found.skipped += [
        Skipped.other_class(path)
        if study in studies
        else Skipped.refused(path, VendorPrivate(NO_READABLE_OCT))
        for path, study in private
    ]
    return found
