"""Model versions on disk, in Triton's layout."""

import shutil
import stat
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

import maculink
from maculink.inference.card import Card
from maculink.runtime.digests import file_digest
from maculink.runtime.errors import Outage

BIOMARKERS, GA_PROGRESSION = SERVED = ("biomarkers", "ga_progression")
ACUITY = "acuity"
MODELS = (*SERVED, ACUITY)
CONFIG = "config.pbtxt"
AnyCard = TypeVar("AnyCard", bound=Card)


class ModelUnusable(Outage):
    """Scans wait until the model is mended."""

    reason = "model_unusable"


@dataclass(frozen=True)
class ModelVersion:
    repository: Path
    name: str
    number: int

    @property
    def folder(self) -> Path:
        return self.repository / self.name / str(self.number)

    @property
    def onnx_path(self) -> Path:
        return self.folder / "model.onnx"

    @property
    def card_path(self) -> Path:
        return self.folder / "card.json"

    @property
    def known_answer_path(self) -> Path:
        return self.folder / "known_answer.png"

    @property
    def patients_path(self) -> Path:
        """Digests of the patients whom it has seen, and on whom it is therefore never scored."""
        return self.folder / "patients.txt"

    def checksum(self) -> str:
        return file_digest(self.onnx_path)

    @cached_property
    def card(self) -> Card:
        return self.read_card(Card)

    def read_card(self, kind: type[AnyCard]) -> AnyCard:
        try:
            card = kind.model_validate_json(self.card_path.read_bytes())
            checksum = self.checksum()
        except (OSError, ValidationError) as error:
            raise ModelUnusable(f"Cannot read the model in {self.folder}: {error}") from None
        if checksum != card.sha256:
            raise ModelUnusable(f"{self.onnx_path} is not the file that its card describes.")
        return card

    @property
    def label(self) -> str:
        """Names these weights wherever they are installed, under whatever number."""
        return f"{self.card.trained_on}+{self.card.sha256[:8]}"


def shipped_repository() -> Path:
    package = Path(maculink.__file__).parent
    in_wheel = package / "model_repository"
    return in_wheel if in_wheel.exists() else package.parents[1] / "model_repository"


def versions(repository: Path, name: str) -> list[ModelVersion]:
    numbers = [int(path.name) for path in repository.glob(f"{name}/*") if path.name.isdigit()]
    return [ModelVersion(repository, name, number) for number in sorted(numbers)]


def newest(repository: Path | None, name: str) -> ModelVersion:
    """From `repository`, or else from the shipped one: a site may retrain one model alone."""
    if repository and not any(repository.glob("*/*/card.json")):
        raise ModelUnusable(f"{repository} holds no version of any model.")
    found = (versions(repository, name) if repository else []) or versions(
        shipped_repository(), name
    )
    if not found:
        raise ModelUnusable(f"There is no version of the {name} model.")
    return found[-1]


def install(source: ModelVersion, repository: Path) -> ModelVersion:
    """Copy a version into `repository` under the next number, unless it is there already."""
    source.read_card(Card)
    present = versions(repository, source.name)
    for version in present:
        if version.card_path.read_bytes() == source.card_path.read_bytes():
            return version
    target = ModelVersion(repository, source.name, present[-1].number + 1 if present else 1)
    target.folder.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source.folder.parent / CONFIG, target.folder.parent / CONFIG)
    # Renamed into place, so that nobody sees half a version. Triton reads only numbered folders.
    with tempfile.TemporaryDirectory(dir=target.folder.parent) as staging:
        copy = shutil.copytree(
            source.folder, Path(staging, "version"), copy_function=shutil.copyfile
        )
        copy.chmod(stat.S_IMODE(target.folder.parent.stat().st_mode))
        copy.rename(target.folder)
    return target
