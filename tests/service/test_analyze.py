import json
import os
import sys
from pathlib import Path

from pydicom.uid import OphthalmicPhotography8BitImageStorage

from tests.support.peers import maculink, program, run
from tests.support.scans import frames, renewed, saved, sr_numbers


def test_a_folder_of_anything_gives_a_report_for_each_scan(scan, tmp_path):
    (folder := tmp_path / "export" / "deep").mkdir(parents=True)
    saved(scan, folder, "whole")
    saved(scan, folder, "whole copy")
    chunked = renewed(scan)
    chunked.PatientID = "chunks"
    saved(frames(chunked, range(10)), folder)
    saved(frames(chunked, range(10, 25)), folder)
    saved(renewed(scan, SOPClassUID=OphthalmicPhotography8BitImageStorage), folder, "photo.dcm")
    (folder / "readme.txt").write_text("hello")

    result = maculink("analyze", folder.parent, "--out", tmp_path / "out", "--json")

    assert result.returncode == 0, result.stderr
    output = json.loads(result.stdout)
    first, second = output["reports"]
    assert {first["patient_id"], second["patient_id"]} == {"GENERATED", "chunks"}
    for key, result in first["measurements"].items():
        assert result.get("value") == second["measurements"][key].get("value")
    assert first["findings"]["fovea"]["state"] == "located"
    centre = first["measurements"]["thickness_centre"]
    assert (centre["value"], centre["unit"]) == (sr_numbers(first["sr_path"])["57109-1"], "um")
    assert len(list((tmp_path / "out").glob("*.sr.dcm"))) == 2
    assert {Path(s["path"]).name for s in output["skipped"]} == {
        "whole copy",
        "photo.dcm",
        "readme.txt",
    }


def test_bad_files_are_explained_and_the_others_are_finished(scan, tmp_path):
    cut = saved(renewed(scan), tmp_path)
    cut.write_bytes(cut.read_bytes()[:1_000_000])

    result = maculink(
        "analyze", cut, tmp_path / "absent", saved(scan, tmp_path), "--out", tmp_path / "out"
    )

    assert result.returncode == 1
    assert "truncated" in result.stderr
    assert "No such file" in result.stderr
    assert "Thickness, centre" in result.stdout
    has_numbers = [bool(sr_numbers(path)) for path in (tmp_path / "out").glob("*.sr.dcm")]
    assert sorted(has_numbers) == [False, True]


def test_it_opens_no_connection(scan, tmp_path):
    quiet_by_accident = ("CI", "OPENVINO_TELEMETRY_OPTOUT", "ORT_DISABLE_TELEMETRY")
    environment = {k: v for k, v in os.environ.items() if k not in quiet_by_accident}
    trace = tmp_path / "trace"
    command = [
        sys.executable,
        "-m",
        "maculink",
        "analyze",
        saved(scan, tmp_path),
        "--out",
        tmp_path,
    ]
    run(
        program("strace"),
        "-f",
        "--seccomp-bpf",
        "-e",
        "trace=connect,sendto",
        "-o",
        trace,
        *command,
        env=environment,
        check=True,
    )
    assert "AF_INET" not in trace.read_text()
