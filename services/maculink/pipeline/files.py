"""Tells what the files of a folder of anything are."""

import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydicom.misc import is_dicom

from maculink.dicom import heidelberg
from maculink.dicom.instances import Instance, describe
from maculink.retina.rejections import ScanRejected, UnreadableScan
from maculink.runtime.errors import Refusal, Skip


@dataclass(frozen=True)
class Skipped:
    path: Path
    reason: str  # in words
    code: str
    is_failure: bool  # false for what was never meant to be analysed

    @classmethod
    def refused(cls, path: Path, refusal: Refusal) -> "Skipped":
        return cls(path, str(refusal), refusal.reason, not isinstance(refusal, Skip))

    @classmethod
    def other_class(cls, path: Path) -> "Skipped":
        return cls(path, "This is not ophthalmic tomography.", "not_tomography", False)

    @classmethod
    def copy(cls, path: Path) -> "Skipped":
        return cls(path, "This is a copy of another file.", "duplicate", False)


def walk(paths: Sequence[Path], but: Collection[Path] = ()) -> Iterator[Path]:
    """By name, in flat memory. A folder that cannot be listed is itself given."""
    for path in paths:
        if not path.is_dir():
            yield path
            continue
        faults: list[OSError] = []
        for folder, subfolders, names in os.walk(path, onerror=faults.append):
            subfolders[:] = sorted(s for s in subfolders if Path(folder, s).resolve() not in but)
            yield from (Path(folder, name) for name in sorted(names))
        yield from (Path(fault.filename) for fault in faults)


def look_at(
    path: Path, scratch: Path, *, is_named: bool = False, issuer: str = ""
) -> Iterator[tuple[Path, Instance] | Skipped]:
    """Each instance in it. Those of a vendor's export are written to `scratch`."""
    try:
        if path.exists() and not path.is_file() and not path.is_dir():  # a pipe would never end
            yield Skipped(path, "This is not an ordinary file.", "not_dicom", is_named)
        elif is_dicom(path):
            if not (instance := describe(path, issuer)).sop_class_uid:
                raise UnreadableScan("The file is truncated or names no SOP class.")
            yield path, instance
        elif heidelberg.is_export(path):
            for each in heidelberg.convert(path, scratch):
                yield (
                    (each, describe(each, issuer))
                    if isinstance(each, Path)
                    else Skipped.refused(path, each)
                )
        else:
            # Exports hold viewers and indexes, but a file that was asked for was meant.
            is_meant = is_named or path.suffix.lower() == ".dcm"
            yield Skipped(path, "This is not a DICOM file.", "not_dicom", is_meant)
    except OSError as error:
        yield Skipped(path, f"Cannot read it: {error.strerror}.", UnreadableScan.reason, True)
    except ScanRejected as rejection:
        yield Skipped.refused(path, rejection)
