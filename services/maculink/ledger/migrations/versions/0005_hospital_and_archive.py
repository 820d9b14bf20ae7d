"""Destinations, priorities, holds, withdrawal, retention, summaries, shadows and backfill."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    _add("scans", sa.Text, "", "study_uid", "series_uid", "scanner", "removal")
    _add("scans", sa.Integer, "0", "purpose")
    _add("scans", sa.Boolean, sa.false(), "is_released")
    _add("scans", sa.Text, None, "pixel_digest")
    _add("instances", sa.Text, None, "identifier", "pixel_digest")
    _add("instances", sa.Boolean, sa.false(), "is_cleared")
    _add("instances", sa.Boolean, sa.true(), "has_pixels")
    _add("reports", sa.Text, None, "rejection_file")
    _add("reports", sa.Boolean, sa.false(), "is_stale")
    _add("jobs", sa.Text, "", "destination")
    _add("jobs", sa.Integer, "0", "priority")
    _add("jobs", sa.Double, None, "started_at", "ended_at")
    with op.batch_alter_table("jobs") as jobs:
        jobs.drop_constraint("uq_jobs_stage_subject_id", type_="unique")
        jobs.create_unique_constraint(
            "uq_jobs_stage_subject_id_destination", ["stage", "subject_id", "destination"]
        )
    for table, *columns in (
        ("scans", "study_uid"),
        ("scans", "series_uid"),
        ("scans", "pixel_digest"),
        ("instances", "uid"),
        ("instances", "has_pixels", "received_at"),
    ):
        op.create_index("_".join(["ix", table, *columns]), table, columns)

    op.create_table(
        "summaries",
        _scan(primary_key=True),
        sa.Column("merit", sa.Integer, nullable=False),
        sa.Column("is_exudative", sa.Boolean),
        sa.Column("model", sa.Text, nullable=False),
        sa.Column("message", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "forecasts",
        _scan(primary_key=True),
        sa.Column("from_day", sa.Text, nullable=False),
        *(sa.Column(name, sa.Double, nullable=False) for name in ("letters", "low", "high")),
    )
    op.create_table(
        "shadows",
        sa.Column("label", sa.Text, primary_key=True),
        _scan(primary_key=True),
        *(sa.Column(name, sa.LargeBinary, nullable=False) for name in ("active", "candidate")),
    )
    op.create_table("rejected", sa.Column("uid", sa.Text, primary_key=True))
    op.create_table(
        "requests",
        sa.Column("series_uid", sa.Text, primary_key=True),
        sa.Column("purpose", sa.Integer, nullable=False),
    )
    op.create_table(
        "finds",
        sa.Column("path", sa.LargeBinary, primary_key=True),
        sa.Column("part", sa.Integer, primary_key=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("stamp", "outcome", "reason")),
        sa.Column("file", sa.Text, index=True),
        _scan(index=True),
    )

    op.execute("UPDATE jobs SET destination = 'pacs' WHERE stage = 'deliver'")
    op.execute("UPDATE jobs SET state = 'skipped' WHERE reason = 'not_a_macular_volume'")
    op.execute(
        "UPDATE instances SET is_cleared = true WHERE scan_id IN (SELECT scan_id FROM analyses)"
    )
    op.execute(
        "INSERT INTO jobs (stage, subject_id, scan_id, state, due_at, queued_at, claim, tries, "
        "reason, detail, priority) SELECT 'summarise', id, id, 'queued', 0, received_at, 0, 0, "
        "'', '', 2 FROM scans WHERE id IN (SELECT scan_id FROM analyses)"
    )


def _add(table: str, kind: Any, default: Any, *names: str) -> None:
    for name in names:
        op.add_column(
            table, sa.Column(name, kind, nullable=default is None, server_default=default)
        )


def _scan(**options: Any) -> sa.Column[int]:
    return sa.Column("scan_id", sa.Integer, sa.ForeignKey("scans.id"), **options)
