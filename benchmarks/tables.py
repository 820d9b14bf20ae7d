"""Timing, and writing each benchmark's table into its place in docs/speed.md."""

import re
import statistics
import time
from pathlib import Path

import psutil

MANUAL = Path(__file__).parents[1] / "docs/speed.md"


def timed(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def median_s(work, runs):
    return statistics.median(timed(work) for _ in range(runs))


def publish(name, header, rows):
    """Between the manual's two marks of that name."""
    lines = [header, ["---"] * len(header), *rows]
    table = "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)
    print(table, flush=True)
    place = re.compile(rf"(<!-- {name} -->\n).*?(<!-- end -->)", re.DOTALL)
    MANUAL.write_text(place.sub(lambda found: found[1] + table + found[2], MANUAL.read_text()))


def processes_of(server):
    """Each with the name of what it runs."""
    root = psutil.Process(server.process.pid)
    for process in (root, *root.children(recursive=True)):
        line = process.cmdline()
        yield (
            line[-1]
            if "maculink" in line
            else process.name().replace("triton_python_backend_stub", "model"),
            process,
        )


def peak_memory_mb(server):
    """Of the largest process of each kind."""
    peaks = {}
    for name, process in processes_of(server):
        peak_kb = int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0])
        peaks[name] = max(peaks.get(name, 0), peak_kb // 1024)
    return dict(sorted(peaks.items()))


def cpu_s(server):
    spent = {}
    for name, process in processes_of(server):
        spent[name] = spent.get(name, 0) + sum(process.cpu_times()[:2])
    return dict(sorted(spent.items()))
