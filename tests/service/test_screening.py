"""`maculink screen` on a generated archive whose eligible eyes are known."""

import csv
import json
import shutil
import sqlite3
import subprocess
from contextlib import closing, suppress
from dataclasses import replace

import pytest
from pydicom import uid

from maculink.demo.eyes import DRUSEN_EYE, Dome
from maculink.demo.opt import generated_opt
from maculink.demo.server import COMMAND
from maculink.retina.raster import Eye
from maculink.runtime.table import write_table
from tests.support.browser import chromium
from tests.support.peers import maculink, wait_for
from tests.support.scans import PACKINGS, atrophic, frames, renewed, saved

FORMULA = "=1+1<img src=x>"
AS_OF = "--as-of", "2024-06-01"


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("screening")
    (files := folder / "archive").mkdir()
    wet = replace(DRUSEN_EYE, subretinal_fluid=(Dome(radius_mm=1.2, height_um=130),))
    risky = replace(DRUSEN_EYE, elevations=(Dome(nasal_mm=0.6, radius_mm=0.55, height_um=95),))

    def generated(eye, patient, side=Eye.RIGHT):
        return renewed(
            generated_opt(eye, side, shape=(25, 384, 256)), PatientID=patient, StudyDate="20240301"
        )

    scans = [
        atrophic(2, "20230301", "fast"),
        atrophic(5, "20240301", "fast"),
        atrophic(4, "20240301", FORMULA),
        atrophic(1, "20240301", "small"),
        atrophic(4, "20200301", "long ago"),
        atrophic(4, "20240301", "injected"),
        atrophic(4, "20240301", "no record"),
        atrophic(4, "20240301", "0042"),  # who has opted out
        generated(risky, "risky"),
        generated(replace(DRUSEN_EYE, elevations=DRUSEN_EYE.elevations[2:]), "risky", Eye.LEFT),
        generated(risky, "wet fellow"),
        generated(wet, "wet fellow", Eye.LEFT),
    ]
    scans[-2].PixelData = scans[-2].PixelData[:-1] + b"\1"
    for scan in scans:
        scan.PatientBirthDate = "19450607"
    paths = [saved(scan, files, f"{n:02}.dcm") for n, scan in enumerate(scans[1:])]
    saved(frames(scans[0], range(10)), files)
    saved(frames(scans[0], range(10, 25)), files)
    shutil.copy(paths[0], files / "copy of a scan")
    saved(PACKINGS["JPEG-LS"](scans[4]), files, "the same, compressed")
    saved(renewed(scans[0], SOPClassUID=uid.OphthalmicPhotography8BitImageStorage), files)
    saved(renewed(scans[0], ProtocolName="Optic Disc Cube"), files)
    (files / "cut.dcm").write_bytes(saved(renewed(scans[3]), folder).read_bytes()[:900_000])
    (files / "broken.dcm").write_bytes(b"x" * 500)
    (files / "notes.txt").write_text("hello")
    charted = [s for s in scans if s.PatientID != "no record"]
    rows = [
        (
            s.PatientID,
            "MACULINK",
            "2024-03-01",
            s.ImageLaterality,
            70,
            "Eylea" * (s.PatientID == "injected"),
        )
        for s in charted
    ]
    with (folder / "visits.csv").open("w", newline="") as file:
        csv.writer(file).writerows(
            [("patient_id", "issuer", "date", "eye", "va_letters", "drug"), *rows]
        )
    write_table(folder / "opt-out.csv", ["patient_id"], [[42]])
    return folder


def arguments(archive, out):
    ehr = "--ehr", archive / "visits.csv", "--opt-out", archive / "opt-out.csv"
    return (
        "screen",
        archive / "archive",
        "--out",
        archive / out,
        "--work",
        archive / "work",
        *ehr,
        *AS_OF,
    )


def screened(archive, out, *options):
    result = maculink(*arguments(archive, out), *options)
    assert result.returncode == 0, result.stderr
    with (archive / out / "eyes.csv").open() as file:
        return list(csv.DictReader(file)), json.loads((archive / out / "funnel.json").read_text())


def analysed(archive):
    """How often each scan's analysis was begun, of those that are done."""
    with (
        suppress(sqlite3.Error),
        closing(sqlite3.connect(f"file:{archive}/work/ledger.db?mode=ro", uri=True)) as db,
    ):
        return dict(
            db.execute("SELECT scan_id, claim FROM jobs WHERE stage = 'analyse' AND state = 'done'")
        )
    return {}


def test_a_killed_run_resumes_and_the_shortlist_is_exact(archive):
    with subprocess.Popen([*COMMAND, *map(str, arguments(archive, "ga"))]) as killed:
        wait_for(lambda: len(analysed(archive)) >= 3)
        killed.kill()
    finished = analysed(archive)
    rows, funnel = screened(archive, "ga")
    assert len(finished) < len(analysed(archive))
    assert finished.items() <= analysed(archive).items()

    assert [(row["patient_id"], row["verdict"]) for row in rows[:3]] == [
        ("fast", "pass"),
        (f"'{FORMULA}", "pass"),
        ("no record", "unknown"),
    ]
    failed = {
        row["patient_id"]: [k for k, v in row.items() if v == "fail" and k != "verdict"]
        for row in rows[3:]
    }
    assert (failed["long ago"], failed["small"]) == (
        ["scan_age_days"],
        ["atrophy_area_mm2", "largest_lesion_mm2"],
    )
    assert failed["injected"] == ["neovascular_study_eye", "injections_study_eye"]
    assert [funnel[key] for key in ("found", "unreadable", "skipped", "analysed")] == [20, 2, 5, 13]
    assert funnel["found"] == len(list((archive / "archive").iterdir()))
    assert funnel["eyes"] == {"found": 11, "opted_out": 1, "pass": 2, "unknown": 1, "fail": 7}
    assert funnel["criteria"] == rows[0]["criteria"]
    assert funnel["models"] == [rows[0]["models"]] != [""]


def test_the_other_example_finds_the_eye_at_risk(archive):
    rows, _ = screened(archive, "risk", "--criteria", "likely-to-convert")
    assert [(row["patient_id"], row["eye"]) for row in rows if row["verdict"] == "pass"] == [
        ("risky", "R")
    ]
    assert rows[0]["conversion_risk_percent"] == "unknown"
    with chromium() as browser:
        page = browser.new_page()
        page.goto((archive / "risk/eyes.html").as_uri())
        assert page.locator("tbody tr").count() == len(rows)
        assert page.evaluate("[...document.images].map(i => i.naturalWidth)") == [120] * 2 * len(
            rows
        )
        assert page.get_by_text(FORMULA).count() == 1


def test_a_row_that_is_taken_out_of_the_ehr_file_no_longer_counts(archive):
    visits = archive / "visits.csv"
    original = visits.read_text()
    for content, verdict in ((original.replace("Eylea", ""), "pass"), (original, "fail")):
        visits.write_text(content)
        rows, _ = screened(archive, "corrected")
        assert [row["verdict"] for row in rows if row["patient_id"] == "injected"] == [verdict]


def test_a_pseudonymised_export_names_nobody_and_follows_the_folder(archive):
    (archive / "archive/00.dcm").unlink()
    (archive / "archive/01.dcm").unlink()
    rows, funnel = screened(archive, "hidden", "--pseudonymise")
    everything = "".join(path.read_text() for path in (archive / "hidden").iterdir())
    assert (funnel["found"], funnel["eyes"]["pass"]) == (18, 1), "the copy stands in for the first"
    assert not any(
        mark in everything for mark in ("no record", "wet fellow", "MACULINK", "2024-03-01", ".dcm")
    )
    assert rows[0]["scan_age_days_value"] == ""
