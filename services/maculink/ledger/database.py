"""Connections to SQLite or PostgreSQL that behave alike, and the schema's migration."""

import sqlite3
from contextlib import closing
from typing import Any

from sqlalchemy import (
    URL,
    ColumnElement,
    Connection,
    Double,
    Engine,
    Row,
    Table,
    create_engine,
    event,
    literal_column,
    select,
    text,
)
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import DBAPIError

from maculink.runtime.errors import MaculinkError

MAX_KEPT_JOURNAL_BYTES = 2**22
MIGRATION_LOCK = 0x4D4C4E4B
FIRST_SQLITE_WITH_SAFE_WAL = (3, 51, 3)  # before it, a checkpoint can lose a commit
# A server that has vanished must not hang us, nor a frozen client keep its rows locked.
POSTGRESQL_LIMITS = {
    "connect_timeout": "5",
    "keepalives_idle": "20",
    "tcp_user_timeout": "30000",
    "options": "-c idle_in_transaction_session_timeout=120s",
}
DIALECTS: dict[str, Any] = {"sqlite": sqlite, "postgresql": postgresql}
CLOCKS = {
    "sqlite": "((julianday('now') - 2440587.5) * 86400)",
    "postgresql": "CAST(extract(epoch FROM clock_timestamp()) AS double precision)",
}


def connect(url: URL) -> Engine:
    if url.get_backend_name() != "sqlite":
        return _postgresql(url)
    engine = create_engine(url, hide_parameters=True, connect_args={"timeout": 30})

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _record: object) -> None:
        connection.isolation_level = None
        connection.execute("PRAGMA foreign_keys = ON")
        connection.execute("PRAGMA secure_delete = ON")
        # Keeping the journal's file spares each commit the syncs of making and deleting it.
        has_safe_wal = sqlite3.sqlite_version_info >= FIRST_SQLITE_WITH_SAFE_WAL
        connection.execute(f"PRAGMA journal_mode = {'WAL' if has_safe_wal else 'PERSIST'}")
        connection.execute(f"PRAGMA journal_size_limit = {MAX_KEPT_JOURNAL_BYTES}")
        connection.execute("PRAGMA synchronous = EXTRA")

    @event.listens_for(engine, "begin")
    def begin_as_writer(connection: Connection) -> None:
        # A reader that goes on to write fails at once if another wrote first, whatever the timeout.
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    return engine


def _postgresql(url: URL) -> Engine:
    url = url.set(drivername="postgresql+psycopg", query={**POSTGRESQL_LIMITS, **url.query})
    try:
        return create_engine(url, hide_parameters=True, pool_pre_ping=True)
    except ImportError:
        raise MaculinkError("PostgreSQL needs Maculink's `postgresql` extra.") from None


def now(connection: Connection) -> ColumnElement[float]:
    """The database's clock, so that machines with different ones agree on leases."""
    return literal_column(CLOCKS[connection.dialect.name], Double[float]())


def clock_s(db: Connection) -> float:
    return float(db.execute(select(now(db))).scalar_one())


def upsert(connection: Connection, table: Table) -> Any:
    """An INSERT that takes ON CONFLICT clauses."""
    return DIALECTS[connection.dialect.name].insert(table)


def find_or_add(db: Connection, table: Table, key: dict[str, str], **others: object) -> Row[Any]:
    """The row stays locked until the transaction ends."""
    locked = select(table).filter_by(**key).with_for_update()
    if not (row := db.execute(locked).first()):
        db.execute(upsert(db, table).values(**key, **others).on_conflict_do_nothing())
    return row or db.execute(locked).one()


def forget_deleted_rows(engine: Engine) -> None:
    """SQLite's journal still holds the pages as they were."""
    if engine.dialect.name == "sqlite":
        with closing(sqlite3.connect(str(engine.url.database), timeout=30)) as own:
            if own.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[1] < 0:  # no WAL
                own.execute("PRAGMA journal_mode = TRUNCATE")
                own.execute("PRAGMA user_version = 0")  # any commit then empties it


def migrate(engine: Engine) -> None:
    from alembic import command, config, util  # slow to import, and needed only at start-up

    alembic = config.Config()
    alembic.set_main_option("script_location", "maculink.ledger:migrations")
    try:
        with engine.begin() as connection:
            if connection.dialect.name == "postgresql":
                connection.execute(text(f"SELECT pg_advisory_xact_lock({MIGRATION_LOCK})"))
            alembic.attributes["connection"] = connection
            command.upgrade(alembic, "head")
    except DBAPIError as error:
        raise MaculinkError(f"Cannot open the ledger: {error.orig}") from None
    except util.CommandError:
        raise MaculinkError("The ledger was written by a newer release of Maculink.") from None
