"""A generated archive in which it is known which eyes have atrophy, and which went on to it."""

from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path

from maculink.demo.eyes import DRUSEN_EYE, Dome, GeneratedEye
from maculink.demo.opt import generated_opt
from maculink.runtime.table import write_table

SHAPE, BORN, ISSUER = (25, 384, 256), date(1948, 5, 2), "MACULINK"
LARGE_DRUSE = Dome(nasal_mm=-1.0, superior_mm=1.0, radius_mm=0.45, height_um=95)
ATROPHY = Dome(nasal_mm=-1.0, superior_mm=1.0, radius_mm=1.15, height_um=80)


def write_archive(folder: Path, patients: int) -> None:
    """Each has two visits a year apart. In every second one, a large druse becomes atrophy."""
    (folder / "scans").mkdir(parents=True, exist_ok=True)
    rows = []
    for number in range(patients):
        identifier = f"GENERATED-{number}"
        for is_later, days_ago in ((False, 395), (True, 30)):
            day, eye = date.today() - timedelta(days_ago), _eye(number, is_later=is_later)
            scan = generated_opt(eye, shape=SHAPE)
            scan.PatientID, scan.IssuerOfPatientID = identifier, ISSUER
            scan.PatientBirthDate, scan.StudyDate = f"{BORN:%Y%m%d}", f"{day:%Y%m%d}"
            scan.save_as(folder / "scans" / f"{number}-{day}.dcm", enforce_file_format=True)
            rows.append((identifier, ISSUER, day, "R", 75 - number % 10))
    write_table(folder / "visits.csv", ("patient_id", "issuer", "date", "eye", "va_letters"), rows)


def _eye(number: int, *, is_later: bool) -> GeneratedEye:
    eye = replace(DRUSEN_EYE, thickness_um=275 + 3 * (number % 10), seed=2 * number + is_later)
    if number % 2:
        return eye
    if is_later:
        lesion = replace(ATROPHY, radius_mm=ATROPHY.radius_mm + 0.02 * (number % 10))
        return replace(eye, atrophy=(lesion,), elevations=eye.elevations[::3])
    return replace(eye, elevations=(*eye.elevations, LARGE_DRUSE))
