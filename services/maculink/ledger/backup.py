"""A backup is a folder: the ledger as SQLite, whatever it runs on, and every file that it names."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, func, insert, select

from maculink.ledger import deletion, tables
from maculink.ledger.database import connect, migrate
from maculink.ledger.files import FileStore, sync
from maculink.ledger.ledger import Ledger
from maculink.runtime.errors import MaculinkError
from maculink.runtime.settings import Settings

SNAPSHOT = "snapshot.db"  # not a ledger's name, so that no service is started on a backup
ROWS_AT_ONCE = 200


def back_up(ledger: Ledger, settings: Settings, folder: Path) -> tuple[int, int]:
    """Safe while the services run. Returns how many files it holds, and how many were missing.

    An earlier backup in `folder` is brought up to date, and stays whole if this one is interrupted.
    """
    if folder.resolve().is_relative_to(settings.data_dir):
        raise MaculinkError("A backup must lie outside the data folder.")
    if folder.exists() and any(folder.iterdir()) and not any(folder.glob(f"{SNAPSHOT}*")):
        raise MaculinkError(f"{folder} is neither empty nor an earlier backup.")
    folder.mkdir(parents=True, exist_ok=True)
    for leftover in folder.glob(f"{SNAPSHOT}.*"):
        leftover.unlink()
    _snapshot(ledger.engine, draft := folder / f"{SNAPSHOT}.new")
    names, kept = _named_files(draft), FileStore(folder / "files")
    missing = sum(not _mirror(name, ledger.files, kept) for name in names)
    _copy_models_and_keys(settings, settings.data_dir, folder)
    draft.replace(folder / SNAPSHOT)
    sync(folder)
    for name in set(kept.names()) - names:  # so that an erasure reaches the backup too
        kept.delete(name)
    return len(names) - missing, missing


def restore(folder: Path, settings: Settings) -> tuple[int, int]:
    """Into an empty installation. Returns how many files it restored, and how many were missing."""
    if not (folder / SNAPSHOT).exists():
        raise MaculinkError(f"{folder} holds no finished backup.")
    with closing(Ledger(settings)) as ledger:
        ledger.migrate()
        with ledger.transaction() as db:
            if any(db.scalar(select(t.c.id).limit(1)) for t in (tables.patients, tables.scans)):
                raise MaculinkError("The ledger is not empty. Restore into a new one.")
        shutil.copyfile(folder / SNAPSHOT, current := ledger.files.incoming / SNAPSHOT)
        migrate(source := _sqlite(current))
        names, kept = _named_files(current), FileStore(folder / "files")
        missing = sum(not _mirror(name, kept, ledger.files) for name in names)
        _copy_models_and_keys(settings, folder, settings.data_dir)
        with source.begin() as rows, ledger.transaction() as db:
            _copy_rows(rows, db)
        source.dispose()
        for leftover in ledger.files.incoming.glob(f"{SNAPSHOT}*"):
            leftover.unlink()
    return len(names) - missing, missing


def _snapshot(engine: Engine, path: Path) -> None:
    """The ledger at one instant."""
    if engine.dialect.name == "sqlite":
        with (
            closing(sqlite3.connect(str(engine.url.database), timeout=30)) as source,
            closing(sqlite3.connect(path)) as target,
        ):
            source.backup(target)
        return
    migrate(copy := _sqlite(path))
    with (
        engine.connect().execution_options(isolation_level="REPEATABLE READ") as rows,
        copy.begin() as db,
    ):
        _copy_rows(rows, db)
    copy.dispose()


def _copy_rows(source: Connection, target: Connection) -> None:
    for table in reversed(tables.metadata.sorted_tables):
        target.execute(table.delete())
    for table in tables.metadata.sorted_tables:
        rows = source.execute(select(table).execution_options(yield_per=ROWS_AT_ONCE))
        for some in rows.mappings().partitions():
            target.execute(insert(table), list(map(dict, some)))
        if target.dialect.name == "postgresql" and "id" in table.c:
            counter = func.pg_get_serial_sequence(table.name, "id")
            target.execute(select(func.setval(counter, func.max(table.c.id))))


def _named_files(snapshot: Path) -> set[str]:
    with (engine := _sqlite(snapshot)).begin() as db:
        names = deletion.stored_files(db)
    engine.dispose()
    for journal in snapshot.parent.glob(f"{snapshot.name}-*"):
        journal.unlink()
    return names


def _mirror(name: str, source: FileStore, target: FileStore) -> bool:
    """The whole file, or else its header. False if there is neither."""
    (whole, header), (whole_copy, header_copy) = source.places(name), target.places(name)
    try:
        if whole.is_symlink() and not whole_copy.exists():
            return target.link(whole.readlink()) == name
        if not (whole.exists() and whole_copy.exists()):
            staged = Path(shutil.copyfile(whole, target.incoming / name))
            if (found := target.move_in(staged)) != name:
                target.delete(found)
                raise MaculinkError(f"{whole} is damaged: its content no longer fits its name.")
    except FileNotFoundError:
        if not header.exists():
            return False
        if whole_copy.exists() or not header_copy.exists():
            target.keep_only_header(name, header.read_bytes())
    return True


def _copy_models_and_keys(settings: Settings, source: Path, target: Path) -> None:
    models = settings.served_models_dir.name
    if (source / models).exists():
        shutil.copytree(source / models, target / models, dirs_exist_ok=True)
    for name in (settings.pseudonym_key_file.name, settings.token_file.name):
        if (source / name).exists():
            shutil.copy(source / name, target / name)


def _sqlite(path: Path) -> Engine:
    return connect(URL.create("sqlite", database=str(path)))
