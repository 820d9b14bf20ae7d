"""`maculink serve` as a subprocess on free ports, for the demo, the tests and the benchmarks."""

import http.client
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Self

from maculink.dicom.sender import c_store
from maculink.ledger import jobs
from maculink.ledger.ledger import Ledger
from maculink.runtime.errors import MaculinkError
from maculink.runtime.peers import Peer
from maculink.runtime.settings import ENV_PREFIX, Settings
from maculink.runtime.supervisor import free_port

COMMAND = (sys.executable, "-P", "-m", "maculink")
PATIENCE_S = 120.0
SENDER_AE_TITLE = "DEMO_PACS"


class Server:
    """It inherits no setting but `triton_dir`, so it cannot touch a real ledger or PACS."""

    def __init__(self, folder: Path, **settings: object) -> None:
        own = {"data_dir": folder / "data", "port": free_port(), "web_port": free_port()}
        own |= {"min_free_gb": 0.2} | settings
        self.port, self.web_port = int(str(own["port"])), int(str(own["web_port"]))
        self.data_dir, self.log_path = Path(str(own["data_dir"])), folder / "serve.log"
        self._settings = own
        self.environment: Mapping[str, str] = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(ENV_PREFIX) or name == f"{ENV_PREFIX}TRITON_DIR"
        } | {
            ENV_PREFIX + name.upper(): json.dumps(value)
            if isinstance(value, list | dict)
            else str(value)
            for name, value in own.items()
        }

    def __enter__(self) -> Self:
        self.start()
        try:
            self.wait_until(lambda: self.get("/readyz")[0] == 200, "become ready")
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self, *arguments: str) -> None:
        self.log_path.parent.mkdir(parents=True, exist_ok=True)
        with self.log_path.open("ab") as log:
            command = [*COMMAND, "serve", *arguments]
            self.process = subprocess.Popen(command, env=self.environment, stdout=log, stderr=log)

    def stop(self) -> None:
        self.process.terminate()
        self.process.wait()

    def ledger(self) -> Ledger:
        database_url = str(self._settings.get("database_url", ""))
        return Ledger(Settings.model_construct(data_dir=self.data_dir, database_url=database_url))

    @property
    def token(self) -> str:
        return Settings.model_construct(data_dir=self.data_dir).token_file.read_text()

    def push(self, path: Path) -> None:
        listener = Peer(ae_title="MACULINK", host="127.0.0.1", port=self.port)
        c_store([path], listener, Settings.model_construct(ae_title=SENDER_AE_TITLE))

    def run(self, *arguments: object) -> subprocess.CompletedProcess[str]:
        """A `maculink` command with the same settings."""
        command = [*COMMAND, *map(str, arguments)]
        return subprocess.run(
            command, env=self.environment, capture_output=True, text=True, check=False
        )

    def import_record(self, path: Path) -> None:
        self.run("ehr", "import", path).check_returncode()

    def get(self, path: str) -> tuple[int, str]:
        """The status and the body, or status 0 if nothing answers."""
        connection = http.client.HTTPConnection("127.0.0.1", self.web_port, timeout=10)
        try:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()
        except (OSError, http.client.HTTPException):
            return 0, ""
        finally:
            connection.close()

    @staticmethod
    def is_idle(ledger: Ledger) -> bool:
        with ledger.transaction() as db:
            return not jobs.count_open(db, jobs.where(stage=list(jobs.Stage)))

    def wait_until_idle(self) -> None:
        with closing(self.ledger()) as ledger:
            self.wait_until(lambda: self.is_idle(ledger), "finish its work")

    def wait_until(self, condition: Callable[[], object], aim: str) -> None:
        deadline = time.monotonic() + PATIENCE_S
        while not condition():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise MaculinkError(
                    f"The server did not {aim}. Its log:\n{self.log_path.read_text()}"
                )
            time.sleep(0.05)
