"""A trial's criteria, from a TOML file, and their verdict on a reading."""

import hashlib
import math
from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import Self

from pydantic import BaseModel, Field, StrictBool, ValidationError, model_validator

from maculink.research.readings import NUMBERS, READINGS, AtLeast
from maculink.runtime.settings import SettingsError, faults_of, read_toml, refuse_unknown

EXAMPLES = {path.stem: path for path in Path(__file__).with_name("examples").glob("*.toml")}


class Verdict(IntEnum):
    """The best first."""

    PASS = 0
    UNKNOWN = 1
    FAIL = 2


PASS, UNKNOWN, FAIL = Verdict


class Bounds(BaseModel, frozen=True, extra="forbid"):
    """Both count as within."""

    min: float = Field(-math.inf, allow_inf_nan=False, strict=True)
    max: float = Field(math.inf, allow_inf_nan=False, strict=True)

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        if not self.model_fields_set or self.min > self.max:
            raise ValueError("give min, max or both, with min no higher than max")
        return self


class Criteria(BaseModel, frozen=True, extra="forbid", coerce_numbers_to_str=True):
    name: str = Field(min_length=1)
    version: str = Field(min_length=1)
    rank_by: str = "atrophy_area_mm2"  # the highest first, among eyes of one verdict
    any_of: tuple[str, ...] = ()  # of these criteria, one is enough
    criteria: dict[str, Bounds | StrictBool] = Field(min_length=1)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        for name, wanted in self.criteria.items():
            if (name in NUMBERS) != isinstance(wanted, Bounds):
                form = "{ min = 1, max = 2 }" if name in NUMBERS else "true or false"
                raise ValueError(f"write {name} as {form}")
        if self.rank_by not in NUMBERS:
            raise ValueError(f"rank_by must be one of {', '.join(NUMBERS)}")
        if strays := set(self.any_of) - self.criteria.keys():
            raise ValueError(f"any_of names {min(strays)}, which is not among the criteria")
        return self

    @cached_property
    def label(self) -> str:
        """With a digest, since a file can change while its version does not."""
        digest = hashlib.sha256(self.model_dump_json().encode()).hexdigest()
        return f"{self.name}, version {self.version} ({digest[:8]})"

    @cached_property
    def judges(self) -> list[Callable[[float | None], Verdict]]:
        return list(map(_judge, self.criteria.values()))

    def overall(self, verdicts: Sequence[Verdict]) -> Verdict:
        """Unknown never passes."""
        if not self.any_of:
            return max(verdicts)
        by_name = dict(zip(self.criteria, verdicts, strict=True))
        best_alternative = min(by_name.pop(name) for name in set(self.any_of))
        return max([best_alternative, *by_name.values()])


def _judge(wanted: Bounds | bool) -> Callable[[float | None], Verdict]:
    low, high = (wanted.min, wanted.max) if isinstance(wanted, Bounds) else (wanted, wanted)

    def judge(reading: float | None) -> Verdict:
        if reading is None:
            return UNKNOWN
        if isinstance(reading, AtLeast) and reading <= high:
            return PASS if reading >= low and high == math.inf else UNKNOWN
        return PASS if low <= reading <= high else FAIL

    return judge


def load_criteria(example_or_path: str) -> Criteria:
    path = EXAMPLES.get(example_or_path, Path(example_or_path))
    if not path.exists():
        raise SettingsError(f"{path} is neither a file nor one of {', '.join(sorted(EXAMPLES))}.")
    content = read_toml(path)
    refuse_unknown(content, list(Criteria.model_fields), "key")
    if isinstance(named := content.get("criteria"), dict):
        refuse_unknown(named, list(READINGS), "criterion")
    try:
        return Criteria(**content)
    except ValidationError as error:
        raise SettingsError(f"Bad criteria in {path}. {faults_of(error)}") from None
