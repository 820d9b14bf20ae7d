"""Named values of this installation, which all its processes share."""

from sqlalchemy import Connection, delete, select

from maculink.ledger.database import find_or_add, upsert
from maculink.ledger.tables import installation


def value(db: Connection, name: str) -> str | None:
    found: str | None = db.scalar(select(installation.c.value).filter_by(name=name))
    return found


def values_under(db: Connection, prefix: str) -> dict[str, str]:
    """By the rest of their names."""
    query = select(installation).where(installation.c.name.startswith(prefix, autoescape=True))
    return {row.name.removeprefix(prefix): row.value for row in db.execute(query)}


def set_value(db: Connection, name: str, new: str | None) -> None:
    """None removes it."""
    if new is None:
        db.execute(delete(installation).filter_by(name=name))
        return
    statement = upsert(db, installation).values(name=name, value=new)
    db.execute(statement.on_conflict_do_update(index_elements=["name"], set_={"value": new}))


def settle(db: Connection, name: str, offered: str) -> str:
    """The first that anyone offered."""
    return str(find_or_add(db, installation, {"name": name}, value=offered).value)


def take_turn(db: Connection, purpose: str) -> None:
    """Others who ask for the same purpose wait until this transaction ends."""
    settle(db, f"lock.{purpose}", "")
