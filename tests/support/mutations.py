"""Feeds seeded mutations to one reader, under a cap on memory and on each one's time.

    python -m tests.support.mutations KIND COUNT

It prints how many ended which way. A crash, a hang or an outcome without a cause ends it.
"""

import json
import random
import resource
import signal
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from maculink.chart.facts import Fact, Rejection
from maculink.dicom.instances import describe
from maculink.dicom.volume import read_volume
from maculink.feeds.acuity import Scale, read_acuity
from maculink.feeds.faults import Unusable
from maculink.pipeline.analyse import failed_analysis
from maculink.pipeline.report import issue
from maculink.report.assessment import follow
from maculink.report.course import Course
from maculink.report.messages_pb2 import Outlines
from maculink.retina.rejections import ScanRejected, UnreadableScan
from maculink.runtime.errors import MaculinkError
from maculink.runtime.logs import configure_logs
from tests.support import ehr
from tests.support.scans import PACKINGS, raster_opt, saved

MORE_MEMORY_BYTES = 2**30
SECONDS_EACH = 20  # on a busy machine; a sound one takes milliseconds
EXTREMES = [
    b"\xff\xff\xff\xff",
    b"\xff\xff\xff\x7f",
    b"\0\0\0\0",
    b"9" * 40,
    b"-1",
    b"1e999",
    b"nan",
]
ACUITIES = [
    "20/40-2",
    "6/9+1",
    "0,5pp",
    "+1,25 -0,50 x 90° = 0,8",
    "0.30 logMAR",
    "81ltrs",
    "CF@3ft",
]
MARK = "MARKED"


def mutated(content, choices):
    content = bytearray(content)
    for _ in range(choices.randint(1, 3)):
        # Mostly near the start, where a file's structure is.
        at = choices.randrange(max(min(len(content), choices.choice([3000, 3000, 10**9])), 1))
        span, other = choices.randint(1, 12), choices.randrange(len(content) + 1)
        match choices.randrange(12):
            case 0:
                del content[at : at + span]
            case 1:
                content[at:at] = content[other : other + span] * choices.choice([1, 200])
            case 2:
                del content[at:]
            case 3 | 4 | 5:
                extreme = choices.choice(EXTREMES)
                content[at : at + len(extreme)] = extreme
            case _:
                content[at : at + 1] = choices.randbytes(1)
    return bytes(content)


def explained(fault):
    assert str(fault)
    assert MARK not in str(fault)
    return fault.reason


def dicom(folder):
    pixels = np.random.default_rng(0).integers(0, 40, (13, 96, 32), np.uint8)
    seeds = []
    for name in (
        "explicit",
        "implicit",
        "JPEG-LS",
        "JPEG 2000",
        "RLE",
        "JPEG Lossless",
        "deflated",
    ):
        scan = raster_opt(pixels, height_mm=3.0, axial_um=9)
        scan.PatientID = scan.PatientName = MARK
        seeds.append(saved(PACKINGS[name](scan), folder).read_bytes())

    def read(path, number):
        try:
            describe(path)
            volume = read_volume([path])
            assert volume.scan.eye == "R"
            assert volume.bscans.shape[0] == volume.raster.lines
            if number % 10 == 0 and (failure := failed_analysis([path], UnreadableScan("A test."))):
                course = Course(failure, [])
                issue(follow(course), course, Outlines(), [path], "2.25.1")
        except ScanRejected as rejection:
            return explained(rejection)
        return "read"

    return seeds, read


def _entries(path, _number):
    try:
        entries = ehr.entries_of(path)
    except MaculinkError as error:
        return explained(error)
    rejections = [entry for entry in entries if isinstance(entry, Rejection)]
    assert all(rejection.cause for rejection in rejections)
    acuity = ehr.record_of(entries)["acuity"]
    assert all(0 <= each["letters"] <= 100 and each["eye"] in {"R", "L"} for each in acuity)
    return (
        rejections[0].reason
        if rejections
        else "read"
        if any(isinstance(e, Fact) for e in entries)
        else "empty"
    )


def acuity(_folder):
    def read(path, number):
        try:
            letters = read_acuity(path.read_text("latin-1"), [None, *Scale][number % 5]).letters
        except Unusable as fault:
            return explained(fault)
        assert -65 <= letters <= 100
        return "read"

    return [written.encode("latin-1") for written in ACUITIES], read


KINDS = {
    "dicom": dicom,
    "hl7": lambda _: ([message.encode() for message in ehr.hl7_history()], _entries),
    "bdt": lambda _: ([ehr.bdt_history()], _entries),
    "acuity": acuity,
}


def main(kind, count):
    configure_logs()
    with tempfile.TemporaryDirectory() as scratch:
        (seeds, read), outcomes = KINDS[kind](Path(scratch)), Counter()
        cap = (
            int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
            + MORE_MEMORY_BYTES
        )
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
        for number in range(count):
            choices = random.Random(f"{kind} {number}")
            (path := Path(scratch, "mutant")).write_bytes(mutated(choices.choice(seeds), choices))
            print(number, file=sys.stderr)  # the last one names the culprit
            signal.alarm(SECONDS_EACH)
            outcomes[read(path, number)] += 1
    print(json.dumps(outcomes))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
