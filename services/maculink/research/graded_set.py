"""Clinicians' grades with their B-scans, as a set that `train` and `evaluate` read."""

from collections.abc import Iterator
from pathlib import Path

import cv2

from maculink.dicom.volume import read_volume
from maculink.ledger import annotations, people, records
from maculink.ledger.ledger import Ledger
from maculink.pipeline.analyse import GENERATED_DEVICE
from maculink.research.eye_tables import Pseudonyms
from maculink.retina.grid import onto_grid
from maculink.retina.signs import Biomarker
from maculink.runtime.errors import MaculinkError
from maculink.runtime.table import write_table

COLUMNS = (
    *("file", "patient_id", "volume_id", "slice_index", "eye", "make"),
    *("mm_per_px_z", "mm_per_px_x", "start_x_mm", "start_y_mm", "end_x_mm", "end_y_mm"),
    *(f"volume_{biomarker}" for biomarker in Biomarker),
)


def export_grades(ledger: Ledger, pseudonyms: Pseudonyms, out: Path) -> int:
    """Returns the number of volumes. Generated eyes are left out: they are no evidence."""
    with ledger.transaction() as db:
        graded = annotations.graded_scans(db)
    out.mkdir(parents=True, exist_ok=True)
    volumes = [rows for n in graded if (rows := list(_export(ledger, n, pseudonyms, out)))]
    if not volumes:
        raise MaculinkError("No scan of a patient has been graded yet.")
    write_table(out / "labels.csv", COLUMNS, (row for rows in volumes for row in rows))
    return len(volumes)


def _export(
    ledger: Ledger, scan_id: int, pseudonyms: Pseudonyms, out: Path
) -> Iterator[list[object]]:
    with ledger.transaction() as db:
        stored, grades = records.latest_analysis(db, scan_id), annotations.grades_of(db, scan_id)
        names = people.identities(db, ledger.people.of_scan(db, scan_id))
    assert stored, "only an analysed scan can be graded"
    scan = stored.analysis.scan
    if scan.device_model == GENERATED_DEVICE or stored.analysis.failure:
        return
    if not all(map(ledger.files.is_whole, stored.source_files)):  # graded after retention
        return
    volume = read_volume(ledger.paths(stored.source_files))
    patient = pseudonyms.name(people.lasting_name(names.keys(), names) if names else scan.study_uid)
    name = pseudonyms.name(scan.instance_uids[0])
    (out / name).mkdir(exist_ok=True)
    answers = [("no", "yes")[grades[b].abnormal] if b in grades else "" for b in Biomarker]
    raster = volume.raster
    for line, across_mm in enumerate(raster.positions_mm(1)[1][:, 0]):
        file, pixels = f"{name}/{line:03}.png", volume.bscans[line]
        (out / file).write_bytes(cv2.imencode(".png", onto_grid(pixels, pixels.shape))[1].tobytes())
        ends_mm: list[float] = []
        for along_mm in (-raster.width_mm / 2, raster.width_mm / 2):
            place_mm = (along_mm, across_mm)
            nasal, superior = place_mm if raster.axes is None else place_mm @ raster.axes
            # The table's x runs to the patient's left, and its y downwards.
            ends_mm += [float(nasal if scan.eye == "R" else -nasal), float(-superior)]
        scale_mm = volume.axial_um / 1000, volume.lateral_um / 1000
        about = file, patient, name, line, scan.eye, scan.manufacturer
        yield [*about, *scale_mm, *ends_mm, *answers]
