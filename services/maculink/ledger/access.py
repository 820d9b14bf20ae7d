"""Who may sign in, and what each has looked at."""

import hashlib
import secrets
from collections.abc import Sequence
from enum import StrEnum, auto
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, delete, exists, insert, select

from maculink.ledger.database import now
from maculink.ledger.tables import audit, credentials, patients, scans

NEVER_S = 1e12


class Role(StrEnum):
    READER = auto()
    OPERATOR = auto()  # a reader who also sees the audit trail, and manages jobs
    SENDER = auto()  # a system that stores scans by STOW-RS, and reads nothing


class Kind(StrEnum):
    TOKEN = auto()
    SESSION = auto()


class User(NamedTuple):
    name: str
    role: Role


def grant(db: Connection, kind: Kind, user: User, lifetime_s: float = NEVER_S) -> str:
    """Returns the secret, which cannot be read again."""
    secret = secrets.token_urlsafe(32)
    db.execute(delete(credentials).where(credentials.c.expires_at < now(db)))
    values = {"digest": _digest(secret), "kind": kind, "expires_at": now(db) + lifetime_s}
    db.execute(insert(credentials).values(**values, **user._asdict()))
    return secret


def holder(db: Connection, kind: Kind, secret: str) -> User | None:
    query = select(credentials).filter_by(digest=_digest(secret), kind=kind)
    row = db.execute(query.where(credentials.c.expires_at > now(db))).first()
    return User(row.name, Role(row.role)) if row else None


def withdraw(db: Connection, secret: str) -> None:
    db.execute(delete(credentials).filter_by(digest=_digest(secret)))


def revoke(db: Connection, name: str) -> bool:
    """Their token and their open sessions. False if there were none."""
    return bool(db.execute(delete(credentials).filter_by(name=name)).rowcount)


def note(db: Connection, user: User, action: str, scan_id: int | None = None) -> None:
    db.execute(insert(audit).values(at=now(db), name=user.name, action=action, scan_id=scan_id))


def has_done(
    db: Connection, user: User, action: str, scan_id: int, within_s: float = NEVER_S
) -> bool:
    done = select(audit).filter_by(name=user.name, action=action, scan_id=scan_id)
    return bool(db.scalar(select(exists(done.where(audit.c.at > now(db) - within_s)))))


def trail(db: Connection, identifier: str, offset: int, limit: int) -> Sequence[Row[Any]]:
    """Newest first. For one patient identifier, unless that is empty."""
    query = select(audit, patients.c.identifier).select_from(audit)
    if identifier:
        query = query.join(scans).join(patients).where(patients.c.identifier == identifier)
    else:
        query = query.outerjoin(scans).outerjoin(patients)
    return db.execute(query.order_by(audit.c.id.desc()).offset(offset).limit(limit)).all()


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
