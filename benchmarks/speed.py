"""Every speed target in one run, on the same volumes. It writes its tables into docs/speed.md.

python -m benchmarks.speed [--peer-python PATH] [--float-graph FILE]
"""

import argparse
import copy
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import baselines, wire
from benchmarks.tables import cpu_s, median_s, peak_memory_mb, publish
from maculink.demo.eyes import DRUSEN_EYE
from maculink.demo.opt import generated_opt
from maculink.demo.pacs import StandInPacs
from maculink.demo.server import Server
from maculink.dicom.volume import read_volume
from maculink.inference.deepgaze import line_positions_mm
from maculink.inference.models import Models
from maculink.inference.repository import newest
from maculink.pipeline.analyse import analyse
from tests.support.peers import maculink, need_triton
from tests.support.scans import PACKINGS, real_data, real_opt, renewed, saved

QUEUE_LENGTH = 120


def verdict(is_met):
    return "met" if is_met else "**not met**"


class Run:
    def __init__(self, folder):
        self.folder, self.rows, self.small = folder, [], real_opt("amd2")
        self.large = generated_opt(DRUSEN_EYE, shape=(128, 1024, 512))
        self.path = saved(self.small, folder)
        self.models, self.volume = Models(partial(newest, None)), read_volume([self.path])
        self.pytorch_s = baselines.papers_networks_s(len(self.volume.bscans))

    def add(self, measure, seconds, beside="", target=""):
        self.rows.append(
            (measure, f"{seconds:.2f}", f"{seconds / self.pytorch_s:.3f}", beside, target)
        )

    def add_ratio(self, measure, seconds, other, other_s, target):
        beside = f"{other}: {other_s:.2f} s, so {other_s / seconds:.1f} times faster"
        self.add(
            measure, seconds, beside, f"{target} times: {verdict(other_s / seconds >= target)}"
        )

    def add_limit(self, measure, seconds, limit_s, beside=""):
        self.add(measure, seconds, beside, f"{limit_s} s: {verdict(seconds <= limit_s)}")

    def model_work_s(self, biomarkers, deepgaze):
        volume = self.volume

        def work():
            biomarkers.read(volume.bscans, volume.axial_um, volume.lateral_um)
            deepgaze.read(volume.bscans, volume.axial_um, line_positions_mm(volume.raster))

        work()
        return median_s(work, 9)

    def time_models(self, peer_python, float_graph):
        served, gaze = self.models.biomarkers, self.models.deepgaze
        exact = baselines.on_onnx_runtime(
            served, float_graph or baselines.without_quantisation(served.version.onnx_path)
        )
        whole_s = median_s(lambda: analyse(read_volume([self.path]), self.models), 9)
        if peer_python:
            other_s = baselines.peer_s(peer_python, self.small.pixel_array, self.folder)
            self.add_ratio("The whole analysis", whole_s, "eyesegpy's layers", other_s, 60)
        self.models_s = self.model_work_s(served, gaze)
        self.add_ratio(
            "All model work", self.models_s, "The papers' networks in PyTorch", self.pytorch_s, 15
        )
        other_s = self.model_work_s(exact, baselines.on_onnx_runtime(gaze, gaze.version.onnx_path))
        self.add_ratio(
            "The same", self.models_s, "Our graphs in float32 on ONNX Runtime", other_s, 3
        )
        return exact

    def time_commands(self):
        command = partial(maculink, check=True)
        self.add_limit(
            "`maculink analyze` from a cold start",
            median_s(lambda: command("analyze", self.path, "--out", self.folder), 5),
            3,
        )
        self.add_limit("`maculink --help`", median_s(lambda: command("--help"), 5), 0.3)

    def time_receiving(self):
        for size, (ours_s, other_s) in zip(
            (12, 64), wire.receiving_s([self.small, self.large], self.folder, 15), strict=True
        ):
            self.add_ratio(f"Receiving {size} MB durably", ours_s, "Orthanc", other_s, 1.5)

    def time_services(self):
        packed = [PACKINGS["JPEG 2000"](copy.deepcopy(scan)) for scan in (self.small, self.large)]
        cases = [
            ("49 × 496 × 512", self.small, 40, 1.5),
            ("128 × 1024 × 512", self.large, 20, 4),
            ("49 × 496 × 512 in JPEG 2000", packed[0], 20, 3),
            ("128 × 1024 × 512 in JPEG 2000", packed[1], 20, 7),
            ("490 × 496 × 512", generated_opt(DRUSEN_EYE, shape=(490, 496, 512)), 3, None),
        ]
        memory = []
        with (
            closing(StandInPacs(self.folder / "pacs")) as pacs,
            Server(self.folder, pacs=pacs.address) as server,
        ):
            paths, before = wire.copies(self.small, self.folder, QUEUE_LENGTH), cpu_s(server)
            hourly = wire.scans_an_hour(server, pacs, paths)
            cost = {
                name: f"{(spent - before[name]) / len(paths):.2f}"
                for name, spent in cpu_s(server).items()
            }
            beside = (
                f"{hourly:,.0f} an hour, {hourly * self.models_s / 36:.0f}% of the models' own rate"
            )
            self.add(
                "Each scan of a full queue",
                3600 / hourly,
                beside,
                f"5,000: {verdict(hourly >= 5000)}",
            )
            memory.append(("Peak MB, 49 lines", *peak_memory_mb(server).values()))
            for name, scan, runs, limit_s in cases:
                own = renewed(scan)
                # Each is a repeat of that day, which the report must weigh.
                own.PatientID = name[:3].strip()
                seconds = [
                    wire.last_byte_to_stored_s(
                        server, pacs, saved(renewed(own), self.folder, "push.dcm")
                    )
                    for _ in range(runs)
                ]
                measure = f"Last byte to SR and PDF stored, {name}"
                beside = f"Median {np.median(seconds):.2f} s of {runs}"
                slow_s = np.percentile(seconds, 95)
                if limit_s:
                    self.add_limit(measure, slow_s, limit_s, beside)
                else:
                    self.add(measure, slow_s, beside)
                if name in {cases[1][0], cases[-1][0]}:
                    memory.append((f"Peak MB, {name[:3]} lines", *peak_memory_mb(server).values()))
            assert "restarting" not in server.log_path.read_text()
        publish("cost", ["", *cost], [("Core-seconds for 49 lines", *cost.values()), *memory])


def publish_accuracy(served, exact):
    rows = []
    for unit, changes in zip(
        ("points of F1 or Dice", "µm of error"),
        baselines.accuracy_changes(served, exact, real_data()),
        strict=True,
    ):
        beyond = ", ".join(
            f"`{name}` {change:+.1f}" for name, change in sorted(changes.items()) if abs(change) > 1
        )
        rows.append(
            (unit, len(changes), f"{np.mean(list(changes.values())):+.2f}", beyond or "none")
        )
    publish("accuracy", ["Served less float32, in", "Figures", "Mean", "Beyond 1"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", type=Path, help="of an environment with eyesegpy")
    parser.add_argument("--float-graph", type=Path, help="the float32.onnx that training left")
    arguments = parser.parse_args()
    need_triton()
    with tempfile.TemporaryDirectory() as scratch:
        run = Run(Path(scratch))
        exact = run.time_models(arguments.peer_python, arguments.float_graph)
        run.time_services()
        run.time_receiving()
        run.time_commands()
    publish("targets", ["Measure", "Seconds", "Share of PyTorch's", "Beside", "Target"], run.rows)
    publish_accuracy(run.models.biomarkers, exact)


if __name__ == "__main__":
    main()
