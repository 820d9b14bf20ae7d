"""The paper's four tables with one row for each eye, pseudonymised."""

import hashlib
import hmac
import itertools
import math
import secrets
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Self

from maculink.acuity.history import ALWAYS, COMORBIDITIES, DISEASES, SYSTEMIC, History
from maculink.evaluation.eyes import MAX_DAYS, Eye
from maculink.runtime.errors import MaculinkError
from maculink.runtime.table import write_table

MIN_KEY_BYTES = 16
MAX_SHIFT_DAYS = 365
CYCLE_GAP_DAYS = 182  # a longer pause between injections begins a new cycle
OLDEST_AGE_YEARS = 90  # higher ages are so rare that they would point to a person
When = Callable[[int | None], object]
Cells = dict[str, object]


@dataclass(frozen=True)
class Pseudonyms:
    """The same key gives a patient the same pseudonym and the same shift in every export."""

    key: bytes

    @classmethod
    def from_file(cls, path: Path) -> Self:
        if not path.exists():
            path.touch(mode=0o600)
            path.write_text(secrets.token_hex(32))
        if len(key := path.read_bytes().strip()) < MIN_KEY_BYTES:
            raise MaculinkError(f"The key in {path} is too short to keep identifiers secret.")
        return cls(key)

    def name(self, patient_id: str) -> str:
        return "P" + self._digest("name", patient_id).hex()[:20]

    def shift_days(self, patient_id: str) -> int:
        """Backwards, and never zero."""
        return -1 - int.from_bytes(self._digest("shift", patient_id)) % MAX_SHIFT_DAYS

    def _digest(self, purpose: str, patient_id: str) -> bytes:
        return hmac.digest(self.key, f"{purpose}:{patient_id}".encode(), hashlib.sha256)


def write_eye_tables(eyes: Iterable[Eye], pseudonyms: Pseudonyms, out: Path) -> None:
    tables: dict[str, list[Cells]] = {name: [] for name in TABLES}
    # In the pseudonyms' order, since the order of registration would tell something too.
    for name, eye in sorted(
        ((pseudonyms.name(e.patient_id), e) for e in eyes), key=lambda pair: (pair[0], pair[1].side)
    ):
        if not eye.history.days:
            continue
        shift_days = pseudonyms.shift_days(eye.patient_id)

        def when(day: int | None, shift_days: int = shift_days) -> object:
            if day is None or day == ALWAYS:
                return "" if day is None else "undated"
            # A count of days needs no shift.
            return day if day <= MAX_DAYS else date.fromordinal(day + shift_days)

        for table, cells in TABLES.items():
            tables[table].append({"patient": name, "eye": eye.side} | cells(eye.history, when))
    for table, rows in tables.items():
        header = list(dict.fromkeys(column for row in rows for column in row))
        write_table(
            out / f"eyes_{table}.csv",
            header,
            ([row.get(column, "") for column in header] for row in rows),
        )


def _anamnesis(history: History, when: When) -> Cells:
    age_years = (history.days[0] - history.birth_day) / 365.25
    stopped = [day for day, is_taken in history.steps("blood_thinner")[-1:] if not is_taken]
    return {
        "sex": history.sex,
        "age_at_first_visit": ""
        if math.isnan(age_years)
        else min(int(age_years), OLDEST_AGE_YEARS),
        **{f"{name}_from": when(history.first_day(name)) for name in SYSTEMIC},
        "blood_thinner_until": when(min(stopped, default=None))
        if history.first_day("blood_thinner") is not None
        else "",
        "last_eye_surgery": when(max(history.surgery_days, default=None)),
    }


def _diseases(history: History, when: When) -> Cells:
    names = (name for name in (*DISEASES, *COMORBIDITIES) if name not in SYSTEMIC)
    return {f"{name}_from": when(history.first_day(name)) for name in names}


def _injections(history: History, when: When) -> Cells:
    days = history.injection_days
    starts = [n for n in range(len(days)) if n == 0 or days[n] - days[n - 1] > CYCLE_GAP_DAYS]
    cells: Cells = {"injections": len(days), "cycles": len(starts)}
    for number, (start, stop) in enumerate(itertools.pairwise([*starts, len(days)]), start=1):
        cells |= {
            f"cycle_{number}_from": when(days[start]),
            f"cycle_{number}_until": when(days[stop - 1]),
            f"cycle_{number}_injections": stop - start,
            f"cycle_{number}_drugs": " ".join(sorted(set(history.drugs[start:stop]) - {""})),
        }
    return cells


def _acuity(history: History, when: When) -> Cells:
    return {
        "visits": len(history.days),
        "first_visit": when(history.days[0]),
        "last_visit": when(history.days[-1]),
        "first_letters": history.letters[0],
        "last_letters": history.letters[-1],
        "best_letters": max(history.letters),
        "worst_letters": min(history.letters),
    }


TABLES = {
    "anamnesis": _anamnesis,
    "diseases": _diseases,
    "injections": _injections,
    "acuity": _acuity,
}
