"""Names that follow from content."""

import hashlib
import uuid
from pathlib import Path

NAMESPACE = uuid.UUID("6f1d6f0e-5a0b-4c8e-9d57-3b6a1c0e7a42")


def derived_uid(*parts: str) -> str:
    """The same parts always give the same UID, so repeated work makes no second object."""
    return f"2.25.{uuid.uuid5(NAMESPACE, repr(parts)).int}"


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
