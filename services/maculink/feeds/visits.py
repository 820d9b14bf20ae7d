"""A table of visits, in CSV or Excel. docs/ehr.md lists its columns."""

import re
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from maculink.chart.facts import Claim, Entry, Link, Origin, Patient, Standing, Version
from maculink.feeds.acuity import Scale
from maculink.feeds.dates import YEAR_LAST, Order, order_shown_by, read_day
from maculink.feeds.faults import BadValue, Malformed, PatientInDoubt, Unusable
from maculink.feeds.interpreter import YES_NO, Claims, Interpreter, Sites
from maculink.feeds.rules import Coded, named
from maculink.feeds.statements import UNVERSIONED, Source, patient
from maculink.runtime.table import Line, Progress, TableError, column_name, table_lines

ACUITIES = {"va": "", **{f"va_{scale}": scale.value for scale in Scale}}
CODE_SYSTEMS = {"icd10": "ICD-10", "icd10cm": "ICD-10-CM", "icd10gm": "ICD-10-GM", "snomed": "SCT"}
STATED = {
    *ACUITIES,
    *CODE_SYSTEMS,
    "injected",
    "drug",
    "diagnosis",
    "procedure",
    "medication",
    "note",
    "crt_um",
}
CONTEXT = {
    "patient_id",
    "issuer",
    "eye",
    "date",
    "birth_date",
    "sex",
    "status",
    "merged_into",
    "correction",
    "va_modifier",
}
SIDE_SUFFIX = re.compile(r"(.+?)(?:_(r|od|re|right)|_(l|os|le|left))?")
DELETED_WORDS = {
    "deleted",
    "cancelled",
    "canceled",
    "entered-in-error",
    "void",
    "storniert",
    "gelöscht",
}
DELETED = Version(standing=Standing.DELETED)


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    columns: Mapping[str, str] = field(default_factory=dict)  # by heading
    date_order: Order | None = None
    id_digits: int = 0  # for putting lost zeros back
    issuer: str = ""
    stripped_identifiers: Set[str] = frozenset()  # known only with zeros in front


class VisitTable:
    def __init__(self, path: Path, interpreter: Interpreter, options: TableOptions) -> None:
        self._path, self._interpreter, self._options = path, interpreter, options
        self._stated = STATED | set(interpreter.rules.names("finding"))
        self._renamed = interpreter.rules.columns | {
            column_name(h): c for h, c in options.columns.items()
        }
        if unknown := sorted(
            c for c in self._renamed.values() if not self._meaning(c, renamed=False)
        ):
            raise TableError(f"There is no column called {unknown[0]} to map a heading to.")
        self.ignored: set[str] = set()
        self._order = options.date_order

    def entries(self, on_progress: Progress = lambda _: None) -> Iterator[Entry]:
        names: list[str] = []
        person: tuple[object, ...] = ()
        for line in self._lines(on_progress):
            if line.names is not names:  # each sheet has a header of its own
                names, (context, stated) = line.names, self._layout(line.names)
            origin, cells = Origin(self._path.name, line.place), line.cells
            row = {name: cells[index] for name, index in context.items()}
            try:
                if line.is_too_long:
                    raise Malformed(
                        "It has more cells than the header. Is a decimal comma unquoted?"
                    )
                source = Source([self._patient(row["patient_id"], row)], origin)
                if survivor := row.get("merged_into"):
                    yield Link(source.patients[0], self._patient(survivor, row), origin)
            except Unusable as fault:
                yield fault.at(origin, ",".join(cells))
                continue
            born, sex = row.get("birth_date", ""), row.get("sex", "")
            if person != (person := (source.patients[0], born, sex)):
                yield from source.demographics(born, partial(self._day, is_birth=True), sex)
            day = partial(self._day, row.get("date", ""))
            version = DELETED if row.get("status", "").lower() in DELETED_WORDS else UNVERSIONED
            for (name, side), index in stated:
                if cell := cells[index]:
                    beside = (
                        {key[0]: cells[at] for key, at in stated if key[1] == side}
                        if name in {"drug", "injected"}
                        else row
                    )
                    if (
                        name.startswith("va")
                        and (at := context.get(f"va_modifier{side}")) is not None
                    ):
                        cell = f"{cell} {cells[at]}".strip() if cells[at].strip("0") else cell
                    claims = partial(self._claims, name, cell, side, row, beside)
                    yield from source.entries(f"{names[index]}: {cell}", claims, day, version)

    def _lines(self, on_progress: Progress = lambda _: None) -> Iterator[Line]:
        def is_header(names: list[str]) -> bool:
            return ("patient_id", "") in map(self._meaning, names)

        wanted = "a patient_id column. Name yours with --column HEADING=patient_id"
        return table_lines(self._path, is_header, wanted, on_progress)

    def _meaning(self, heading: str, *, renamed: bool = True) -> tuple[str, str] | None:
        """A known column, and the side that its name ends with."""
        parts = SIDE_SUFFIX.fullmatch(self._renamed.get(heading, heading) if renamed else heading)
        if parts and parts[1] in self._stated | CONTEXT:
            return parts[1], "R" if parts[2] else "L" if parts[3] else ""
        return None

    def _layout(self, names: list[str]) -> tuple[dict[str, int], list[tuple[tuple[str, str], int]]]:
        context, stated = dict[str, int](), []
        for index, heading in enumerate(names):
            if not (meaning := self._meaning(heading)):
                self.ignored.update([heading] if heading else [])
            elif meaning[0] in self._stated:
                stated.append((meaning, index))
            elif context.setdefault("".join(meaning), index) != index:
                raise TableError(f"{self._path} has two columns for {meaning[0]}.")
        if not stated and not context.keys() & {"birth_date", "sex", "merged_into"}:
            raise TableError(
                f"{self._path} has no column of acuity, treatment or diagnosis with a usual "
                "heading. Name one with, for example, --column 'Visus RA=va_decimal_r'."
            )
        return context, stated

    def _patient(self, identifier: str, row: dict[str, str]) -> Patient:
        if identifier.isdecimal():
            identifier = identifier.zfill(self._options.id_digits)
            if not self._options.id_digits and identifier in self._options.stripped_identifiers:
                raise PatientInDoubt(
                    "The identifier seems to have lost its leading zeros: a patient is known by "
                    "the same number with them. Put them back with --id-digits."
                )
        elif re.fullmatch(r"\d[.,]\d+E\+\d+", identifier, re.IGNORECASE):
            raise PatientInDoubt(
                "A spreadsheet has rounded the identifier. Export that column as text."
            )
        return patient(identifier, row.get("issuer") or self._options.issuer)

    def _day(self, written: str, *, is_birth: bool = False) -> str:
        if not self._order and (parts := YEAR_LAST.fullmatch(written.lower())) and parts[2] != ".":
            self._order = order_shown_by(self._all_dates())
            if not self._order:
                raise TableError(
                    f"{self._path}: its dates do not show whether the day or the month comes "
                    "first. Give --date-order dmy or --date-order mdy."
                )
        return written and read_day(written, self._order, is_birth=is_birth)

    def _all_dates(self) -> Iterator[str]:
        names: list[str] = []
        for line in self._lines():
            if line.names is not names:
                names = line.names
                dates = [at for name, at in self._layout(names)[0].items() if name.endswith("date")]
            yield from (line.cells[at] for at in dates)

    def _claims(
        self, name: str, cell: str, side: str, row: dict[str, str], beside: dict[str, str]
    ) -> tuple[Claim | Unusable, ...]:
        interpreter, value = self._interpreter, Coded(text=cell)
        sites = _sites(side or row.get("eye", "").upper())
        if name in ACUITIES:
            how = (Coded(text=row.get("correction", "")),)
            if name == "va_snellen" and "/" not in cell and re.fullmatch(r"[\d.,]{1,4}", cell):
                raise BadValue("A Snellen acuity is a fraction, such as 20/40 or 6/12.")
            return interpreter.observation(Coded(text="acuity"), value, ACUITIES[name], sites, how)
        match name:
            case "injected" | "drug":
                return self._injection(name, cell, sites, beside)
            case "diagnosis":
                return interpreter.diagnosis(Coded((("ICD-10", cell),), cell), sites)
            case "procedure":
                return interpreter.treatment(
                    Coded((("CPT", cell), ("OPS", cell), ("SCT", cell)), cell), sites
                )
            case "medication":
                return interpreter.medication(Coded((("ATC", cell),), cell))
            case "note":
                return interpreter.note(cell, interpreter.side(*sites))
            case "crt_um":
                return interpreter.observation(Coded(text="CRT"), value, "", sites)
        if name in CODE_SYSTEMS:
            return interpreter.diagnosis(Coded(((CODE_SYSTEMS[name], cell),)), sites)
        return interpreter.charted(name, cell, interpreter.side(*sites))

    def _injection(self, name: str, cell: str, sites: Sites, beside: dict[str, str]) -> Claims:
        said = YES_NO.get(cell.lower())
        # A drug in a row with no injection describes the series, not that day.
        if said is False or (
            name == "drug" and "injected" in beside and not YES_NO.get(beside["injected"].lower())
        ):
            return ()
        what = Coded((("ATC", cell), ("HCPCS", cell)), "" if said else cell)
        if said is None and not named(self._interpreter.rules.terms(what), "drug"):
            raise BadValue("It is neither yes, no, nor a known drug. A site's rules can add one.")
        return self._interpreter.treatment(what, sites, is_injection=True)


def _sites(eye: str) -> Sites:
    return (Coded(text={"B": "both"}.get(eye, eye)),)
