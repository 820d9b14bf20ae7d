"""The EHR's facts, links and rejections. Each function runs in the caller's transaction."""

import functools
import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from sqlalchemy import Connection, Row, Table, bindparam, delete, func, select

from maculink.chart.facts import (
    Claim,
    Fact,
    Kind,
    Link,
    Origin,
    Patient,
    Rejection,
    Standing,
    Version,
)
from maculink.chart.record import standing_facts
from maculink.ledger.database import DIALECTS, now, upsert
from maculink.ledger.people import identities
from maculink.ledger.tables import facts, links, patients, rejections, scans

FACT_COLUMNS = [column.name for column in facts.columns][2:]
FlatFact = tuple[Any, ...]  # an identifier, its issuer, and then `FACT_COLUMNS`
IDENTIFIERS_PER_QUERY = 5000
KINDS, STANDINGS = {k.value: k for k in Kind}, {s.value: s for s in Standing}
_BY_IDENTIFIER = select(patients).where(
    patients.c.identifier.in_(bindparam("wanted", expanding=True))
)


def flattened(fact: Fact) -> FlatFact:
    (kind, eye, day, name, state, value) = fact.claim
    (key, standing, stated_at, can_move) = fact.version
    said = (
        str(kind),
        eye,
        day,
        name,
        str(state),
        None if value is None else float(value),
        key,
        int(standing),
    )
    digest = _digest(said, fact.origin.source)
    return (
        *fact.patient,
        digest,
        *said,
        stated_at,
        key if can_move else None,
        *fact.origin,
        fact.text,
    )


def add_facts(db: Connection, flat: Sequence[FlatFact]) -> None:
    """A repeat adds nothing, but keeps the latest time at which it was stated."""
    if flat:
        ids = _patient_ids(db, {each[:2] for each in flat})
        rows = [
            dict(zip(FACT_COLUMNS, each[2:], strict=True), patient_id=ids[each[:2]])
            for each in flat
        ]
        db.execute(_keeping_latest(db.dialect.name, facts, "patient_id", "digest"), rows)


def remove_facts(db: Connection, flat: Sequence[FlatFact]) -> None:
    if flat:
        ids = _patient_ids(db, {each[:2] for each in flat})
        same = (facts.c.patient_id == bindparam("owner"), facts.c.digest == bindparam("same"))
        db.execute(
            delete(facts).where(*same), [{"owner": ids[each[:2]], "same": each[2]} for each in flat]
        )


def remove_all_but(db: Connection, source: str) -> None:
    for table in (facts, links, rejections):
        db.execute(delete(table).where(table.c.source != source))


def add_links(db: Connection, new: Sequence[Link]) -> None:
    if new:
        db.execute(
            _keeping_latest(db.dialect.name, links, *links.primary_key.columns.keys()),
            _link_rows(db, new),
        )


def remove_links(db: Connection, old: Sequence[Link]) -> None:
    for row in _link_rows(db, old):
        db.execute(
            delete(links).where(*(column == row[column.name] for column in links.primary_key))
        )


def add_rejections(db: Connection, new: Iterable[Rejection]) -> None:
    for origin, reason, cause, text, _ in new:
        values = origin._asdict() | {"reason": reason, "cause": cause, "text": text}
        statement = upsert(db, rejections).values(
            digest=_digest(origin.source, cause, text), received_at=now(db), **values
        )
        db.execute(statement.on_conflict_do_nothing())


def recent_rejections(db: Connection, limit: int) -> Sequence[Row[Any]]:
    return db.execute(
        select(rejections).order_by(rejections.c.received_at.desc()).limit(limit)
    ).all()


def facts_of(db: Connection, person: Collection[int]) -> list[Fact]:
    """Those that stand."""
    return facts_of_each(db, [person])[0]


def facts_of_each(db: Connection, people: Sequence[Collection[int]]) -> list[list[Fact]]:
    ids = [patient_id for person in people for patient_id in person]
    names, own, versions = identities(db, ids), defaultdict(list), defaultdict(list)
    for row in db.execute(select(facts).where(facts.c.patient_id.in_(ids))).all():
        own[row[1]].append(_fact(row, names[row[1]]))
    # A later version of a resource may name another patient, or none.
    resources = select(facts.c.resource).where(
        facts.c.patient_id.in_(ids), facts.c.resource.is_not(None)
    )
    for row in db.execute(
        select(facts).where(facts.c.resource.in_(resources), facts.c.resource.is_not(None))
    ):
        versions[row.resource].append(row)

    def standing(person: Collection[int]) -> list[Fact]:
        found = [fact for patient_id in person for fact in own[patient_id]]
        moved = {
            row
            for f in found
            if f.version.can_move
            for row in versions[f.version.key]
            if row.patient_id not in person
        }
        found += [_fact(row, Patient(""))._replace(claim=Claim(Kind.NOTHING)) for row in moved]
        return [fact for fact in standing_facts(found) if fact.claim.kind is not Kind.NOTHING]

    return [standing(person) for person in people]


def patients_with_doubtful_birth_dates(db: Connection) -> Sequence[int]:
    """Candidates only: those with a scan, and a link or a differing date under their number."""
    namesake = patients.alias()
    differs = (
        select(facts.c.id)
        .join(namesake, facts.c.patient_id == namesake.c.id)
        .where(namesake.c.identifier == patients.c.identifier, facts.c.kind == Kind.BIRTH)
        .where(facts.c.name != func.cast(scans.c.birth_date, facts.c.name.type))
    )
    is_linked = select(links).where(
        (links.c.retired_id == patients.c.id) | (links.c.surviving_id == patients.c.id)
    )
    query = (
        select(patients.c.id)
        .join(scans)
        .where(scans.c.birth_date.is_not(None), differs.exists() | is_linked.exists())
    )
    return db.scalars(query.distinct()).all()


def _fact(row: Any, patient: Patient) -> Fact:
    # By position, which is several times faster than by name.
    kind, eye, day, name, state, value, key, standing, stated_at, resource = row[3:13]
    source, place, text = row[13:]
    return Fact(
        patient,
        Claim(KINDS[kind], eye, day, name, state, value),
        Version(key, STANDINGS[standing], stated_at, resource is not None),
        Origin(source, place),
        text,
    )


def _link_rows(db: Connection, pairs: Sequence[Link]) -> list[dict[str, object]]:
    ids = _patient_ids(db, {each for link in pairs for each in link[:2]})
    return [
        {
            "retired_id": ids[link.retired],
            "surviving_id": ids[link.surviving],
            "source": link.origin.source,
            "is_alias": link.is_alias,
            "stated_at": link.stated_at,
        }
        for link in pairs
    ]


def _patient_ids(db: Connection, wanted: set[Any]) -> dict[Any, int]:
    def look_up() -> dict[Any, int]:
        names = sorted({identifier for identifier, _ in wanted})
        return {
            (row.identifier, row.issuer): row.id
            for start in range(0, len(names), IDENTIFIERS_PER_QUERY)
            for row in db.execute(
                _BY_IDENTIFIER, {"wanted": names[start : start + IDENTIFIERS_PER_QUERY]}
            )
        }

    if missing := sorted(wanted - (found := look_up()).keys()):
        rows = [{"identifier": identifier, "issuer": issuer} for identifier, issuer in missing]
        db.execute(_ignoring_repeats(db.dialect.name, patients), rows)
        return look_up()
    return found


@functools.cache
def _ignoring_repeats(dialect: str, table: Table) -> Any:
    return DIALECTS[dialect].insert(table).on_conflict_do_nothing()


@functools.cache
def _keeping_latest(dialect: str, table: Table, *key: str) -> Any:
    statement = DIALECTS[dialect].insert(table)
    later = statement.excluded.stated_at
    return statement.on_conflict_do_update(
        index_elements=key, set_={"stated_at": later}, where=later > table.c.stated_at
    )


def _digest(*parts: object) -> int:
    return int.from_bytes(
        hashlib.blake2b(repr(parts).encode(), digest_size=8).digest(), signed=True
    )
