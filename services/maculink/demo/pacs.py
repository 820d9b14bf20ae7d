"""A stand-in PACS that keeps what it is sent in a folder."""

import hashlib
import shutil
from pathlib import Path

from pydicom.uid import ComprehensiveSRStorage

from maculink.dicom.receiver import Arrival, Receiver, Status

AE_TITLE = "DEMO_PACS"


class StandInPacs:
    def __init__(self, folder: Path, port: int = 0) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self.received: list[Path] = []  # with repeats
        self.reports: list[Path] = []  # the SRs among them
        self._server = Receiver(AE_TITLE, ("127.0.0.1", port), self._store)
        self.port = self._server.port
        self.address = f"{AE_TITLE}@127.0.0.1:{self.port}"

    def path(self, instance_uid: str) -> Path:
        return self._folder / f"{hashlib.sha256(instance_uid.encode()).hexdigest()[:12]}.dcm"

    def forget(self) -> None:
        self.received.clear()
        self.reports.clear()

    def close(self) -> None:
        self._server.close()

    def _store(self, arrival: Arrival) -> Status:
        path = self.path(arrival.instance_uid)
        shutil.copyfile(arrival.path, path)
        self.received.append(path)
        if arrival.sop_class_uid == ComprehensiveSRStorage:
            self.reports.append(path)
        return Status.SUCCESS
