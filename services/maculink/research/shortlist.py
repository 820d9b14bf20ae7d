"""A screening's files: the ranked table, a page of its first eyes, and the funnel."""

import base64
import json
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any

import jinja2

from maculink.documents.pictures import FundusView, encoded
from maculink.ledger import records
from maculink.ledger.ledger import Ledger
from maculink.report.messages_pb2 import Report
from maculink.research.criteria import Verdict
from maculink.research.eye_tables import OLDEST_AGE_YEARS, Pseudonyms
from maculink.research.readings import AtLeast
from maculink.research.screening import Judged, Screening
from maculink.runtime.table import write_table

EYES_ON_THE_PAGE = 200
THUMBNAIL_PIXELS = 120
WORDS = [verdict.name.lower() for verdict in Verdict]
TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("maculink.research"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
)


def write_shortlist(
    screening: Screening, ledger: Ledger, pseudonyms: Pseudonyms | None, out: Path
) -> dict[str, Any]:
    """Returns the funnel."""
    out.mkdir(parents=True, exist_ok=True, mode=0o700)
    names, funnel = list(screening.criteria.criteria), screening.funnel()
    header = [
        *("rank", "patient_id", "issuer", "eye", "verdict", "scan_date"),
        *(column for name in names for column in (name, f"{name}_value")),
        *("atrophy_evidence", "models", "criteria"),
    ]
    write_table(out / "eyes.csv", header, _rows(screening, pseudonyms))
    (out / "funnel.json").write_text(json.dumps(funnel, indent=2) + "\n")
    shown = zip(screening.eyes[:EYES_ON_THE_PAGE], _rows(screening, pseudonyms), strict=False)
    rows = [dict(zip(header, row, strict=True)) | _thumbnail(ledger, eye) for eye, row in shown]
    page = TEMPLATES.get_template("shortlist.html").render(
        rows=rows, funnel=funnel, criteria=screening.criteria, is_pseudonymised=bool(pseudonyms)
    )
    (out / "eyes.html").write_text(page, encoding="utf-8")
    return funnel


def _rows(screening: Screening, pseudonyms: Pseudonyms | None) -> Iterator[list[object]]:
    names, label = list(screening.criteria.criteria), screening.criteria.label
    for rank, eye in enumerate(screening.eyes, start=1):
        who, day, readings = tuple(eye.patient), eye.day, eye.readings
        if pseudonyms:
            who = pseudonyms.name(eye.name), ""
            day = day and day + timedelta(pseudonyms.shift_days(eye.name))
            readings = list(map(_unrevealing, names, readings))
        row: list[object] = [rank, *who, eye.eye, WORDS[eye.verdict], day or ""]
        for verdict, reading in zip(eye.verdicts, readings, strict=True):
            row += WORDS[verdict], _cell(reading)
        yield [*row, eye.evidence, eye.models, label]


def _unrevealing(name: str, reading: float | None) -> float | None:
    if name == "scan_age_days":  # it would give the true date away
        return None
    return min(reading, OLDEST_AGE_YEARS) if name == "age_years" and reading else reading


def _cell(reading: float | None) -> object:
    if isinstance(reading, bool):
        return "yes" if reading else "no"
    if isinstance(reading, AtLeast):
        return f"at least {reading}"
    return "" if reading is None else reading


def _thumbnail(ledger: Ledger, eye: Judged) -> dict[str, object]:
    with ledger.transaction() as db:
        stored = records.latest_analysis(db, eye.scan_id)
    if not stored or "thickness" not in stored.analysis.en_face.maps:
        return {"pictures": [], "notes": []}
    view = FundusView(stored.analysis, THUMBNAIL_PIXELS)
    pictures = (encoded(each, ".jpg") for each in (view.lesions(Report()), view.thickness()))
    return {
        "pictures": [base64.b64encode(p).decode() for p in pictures],
        "notes": list(stored.analysis.notes),
    }
