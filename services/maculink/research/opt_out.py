"""Patients who must be in no export. In doubt, an identifier is taken to match."""

import re
from collections.abc import Iterable
from pathlib import Path

from maculink.chart.facts import Patient
from maculink.runtime.table import TableError, table_lines

HEADINGS = {"patient_id", "patientid", "patient", "id", "mrn", "identifier"}
ROUNDED_BY_A_SPREADSHEET = re.compile(r"\d[.,]\d+e\+\d+", re.IGNORECASE)


class OptOuts:
    def __init__(self, path: Path | None) -> None:
        """From a table with a `patient_id` column."""
        self._identifiers: set[str] = set()
        self._matched: set[str] = set()
        self._has_list = path is not None
        wanted = "a column called patient_id"
        for line in (
            table_lines(path, lambda names: bool(HEADINGS & set(names)), wanted) if path else ()
        ):
            if line.is_too_long:
                raise TableError(f"{path}, {line.place} has more cells than the header.")
            for name, cell in zip(line.names, line.cells, strict=False):
                if name in HEADINGS and ROUNDED_BY_A_SPREADSHEET.fullmatch(cell):
                    raise TableError(
                        f"{path}, {line.place}: a spreadsheet has rounded this identifier."
                    )
                if name in HEADINGS and cell:
                    self._identifiers.add(_plain(cell))

    @property
    def unmatched(self) -> int:
        return len(self._identifiers - self._matched)

    def excludes(self, identities: Iterable[Patient]) -> bool:
        """Someone without an identifier could be anyone on the list."""
        if not self._has_list:
            return False
        own = {_plain(patient.identifier) for patient in identities}
        self._matched |= (found := own & self._identifiers)
        return bool(found) or not own


def _plain(identifier: str) -> str:
    """As it would be after a spreadsheet, or someone typing it."""
    return re.sub(r"[\W_]", "", re.sub(r"[.,]0$", "", identifier.casefold())).lstrip("0")
