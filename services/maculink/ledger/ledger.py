"""The database and the file store of one installation."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path

from sqlalchemy import URL, Connection, make_url

from maculink.ledger.database import connect, migrate
from maculink.ledger.files import FileStore
from maculink.ledger.people import People
from maculink.ledger.records import StoredAnalysis
from maculink.report.messages_pb2 import Outlines
from maculink.runtime.settings import Settings

SQLITE_FILE = "ledger.db"


def has_ledger(settings: Settings) -> bool:
    return bool(settings.database_url) or (settings.data_dir / SQLITE_FILE).exists()


class Ledger:
    def __init__(self, settings: Settings) -> None:
        self.lease_s = settings.lease_s
        self.people = People(settings.issuer_aliases)
        self.files = FileStore(settings.data_dir / "files")
        on_this_machine = URL.create("sqlite", database=str(settings.data_dir / SQLITE_FILE))
        self.engine = connect(make_url(settings.database_url or on_this_machine))

    def migrate(self) -> None:
        migrate(self.engine)

    def transaction(self) -> AbstractContextManager[Connection]:
        """Keep it short: on SQLite, it holds up every other process."""
        return self.engine.begin()

    def paths(self, files: Iterable[str]) -> list[Path]:
        return [self.files.path(file) for file in files]

    def outlines(self, stored: StoredAnalysis) -> Outlines:
        file = stored.outlines_file
        return Outlines.FromString(self.files.path(file).read_bytes()) if file else Outlines()

    def check(self) -> None:
        with self.transaction() as db:
            db.exec_driver_sql("SELECT 1 FROM jobs LIMIT 1")

    def close(self) -> None:
        self.engine.dispose()
