"""The ledger's tables. Times are seconds since 1970 by the database's clock.

A change here needs a migration in `migrations/versions`; a test compares the two.
"""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Date,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    false,
    text,
    true,
)

metadata = MetaData(
    naming_convention={
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "pk": "pk_%(table_name)s",
    }
)

installation = Table(
    "installation",
    metadata,
    Column("name", Text, primary_key=True),
    Column("value", Text, nullable=False),
)

patients = Table(
    "patients",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("identifier", Text, nullable=False),
    Column("issuer", Text, nullable=False),
    UniqueConstraint("identifier", "issuer"),
)

scans = Table(
    "scans",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("key", Text, nullable=False, unique=True),
    Column("patient_id", ForeignKey("patients.id"), index=True),  # none without an identifier
    Column("accession", Text, nullable=False, index=True),
    Column("whole_instance_uid", Text),
    Column("received_at", Double, nullable=False, index=True),
    Column("eye", Text),  # this and the rest once it is analysed
    Column("day", Date),
    Column("birth_date", Date),
    Column("patient_name", Text),
    Column("searched_name", Text),  # without case or accents
    *(
        Column(name, Text, nullable=False, server_default="", index=True)
        for name in ("study_uid", "series_uid")
    ),
    Column("scanner", Text, nullable=False, server_default=""),
    Column("removal", Text, nullable=False, server_default=""),  # arrivals.py has these two
    Column("purpose", Integer, nullable=False, server_default="0"),
    Column("is_released", Boolean, nullable=False, server_default=false()),  # from silent mode
    Column("pixel_digest", Text, index=True),  # once no doubt about it is left
)

instances = Table(
    "instances",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("uid", Text, nullable=False, index=True),  # of several copies, the newest counts
    Column("sop_class_uid", Text, nullable=False),
    Column("file", Text, nullable=False, unique=True),
    Column("scan_id", ForeignKey("scans.id"), index=True),  # none for photos, PDFs and results
    Column("received_at", Double, nullable=False),
    Column("identifier", Text),  # its patient's, by which an erasure finds it
    Column("pixel_digest", Text),
    Column("is_cleared", Boolean, nullable=False, server_default=false()),  # of doubt
    Column("has_pixels", Boolean, nullable=False, server_default=true()),
    Index(None, "has_pixels", "received_at"),
)

analyses = Table(
    "analyses",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("scan_id", ForeignKey("scans.id"), nullable=False, index=True),
    Column("source_files", JSON, nullable=False),
    Column("outlines_file", Text),
    Column("message", LargeBinary, nullable=False),
)

reports = Table(
    "reports",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("scan_id", ForeignKey("scans.id"), nullable=False, index=True),
    Column("uid", Text, index=True),
    Column("sr_file", Text, nullable=False),
    Column("pdf_file", Text),
    Column("capture_file", Text),
    Column("flags", Text),  # for the worklist, one on each line
    Column("message", LargeBinary, nullable=False),
    Column("rejection_file", Text),
    Column("is_stale", Boolean, nullable=False, server_default=false()),  # so it is issued again
)

summaries = Table(
    "summaries",
    metadata,
    Column("scan_id", ForeignKey("scans.id"), primary_key=True),
    Column("merit", Integer, nullable=False),
    Column("is_exudative", Boolean),
    Column("model", Text, nullable=False),
    Column("message", LargeBinary, nullable=False),  # a condensed report
)

# For the next visit.
forecasts = Table(
    "forecasts",
    metadata,
    Column("scan_id", ForeignKey("scans.id"), primary_key=True),
    Column("from_day", Text, nullable=False),
    *(Column(name, Double, nullable=False) for name in ("letters", "low", "high")),
)

shadows = Table(
    "shadows",
    metadata,
    Column("label", Text, primary_key=True),  # of the models that were on trial
    Column("scan_id", ForeignKey("scans.id"), primary_key=True),
    *(Column(name, LargeBinary, nullable=False) for name in ("active", "candidate")),
)

# Instances that a rejection note named before they had arrived.
rejected = Table("rejected", metadata, Column("uid", Text, primary_key=True))

# Series that the PACS is being asked for.
requests = Table(
    "requests",
    metadata,
    Column("series_uid", Text, primary_key=True),
    Column("purpose", Integer, nullable=False),
)

finds = Table(
    "finds",
    metadata,
    Column("path", LargeBinary, primary_key=True),  # as the file system has it, in any encoding
    Column("part", Integer, primary_key=True),
    *(Column(name, Text, nullable=False) for name in ("stamp", "outcome", "reason")),
    Column("file", Text, index=True),
    Column("scan_id", ForeignKey("scans.id"), index=True),
)

# Only ever added to. chart/facts.py says what each column means, and chart/record.py what stands.
facts = Table(
    "facts",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("patient_id", ForeignKey("patients.id"), nullable=False),
    Column("digest", BigInteger, nullable=False),  # equal for a repeat from the same source
    *(Column(name, Text, nullable=False) for name in ("kind", "eye", "day", "name", "state")),
    Column("value", Double),
    Column("key", Text, nullable=False),
    Column("standing", Integer, nullable=False),
    Column("stated_at", Double, nullable=False),
    Column("resource", Text),  # the key again, where a correction can move it to another patient
    *(Column(name, Text, nullable=False) for name in ("source", "place", "text")),
    UniqueConstraint("patient_id", "digest"),
    Index(None, "resource", sqlite_where=text("resource IS NOT NULL")),
)

links = Table(
    "links",
    metadata,
    Column("retired_id", ForeignKey("patients.id"), primary_key=True),
    Column("surviving_id", ForeignKey("patients.id"), primary_key=True, index=True),
    Column("source", Text, primary_key=True),
    Column("is_alias", Boolean, nullable=False),
    Column("stated_at", Double, nullable=False),
)

# What a live feed sent that gave no fact, kept so that it can be mended and sent again.
rejections = Table(
    "rejections",
    metadata,
    Column("digest", BigInteger, primary_key=True, autoincrement=False),
    Column("received_at", Double, nullable=False, index=True),
    *(
        Column(name, Text, nullable=False)
        for name in ("source", "place", "reason", "cause", "text")
    ),
)

# Tokens and browser sessions. Only a digest is kept, so a copy of the ledger signs nobody in.
credentials = Table(
    "credentials",
    metadata,
    Column("digest", Text, primary_key=True),
    *(Column(name, Text, nullable=False) for name in ("kind", "name", "role")),
    Column("expires_at", Double, nullable=False),
)

audit = Table(
    "audit",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("at", Double, nullable=False),
    Column("name", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("scan_id", ForeignKey("scans.id"), index=True),  # none for a list
)

# What a clinician expected at the next visit, beside what the model did at that moment.
expectations = Table(
    "expectations",
    metadata,
    Column("scan_id", ForeignKey("scans.id"), primary_key=True),
    Column("name", Text, primary_key=True),
    Column("entered_on", Date, nullable=False),
    Column("last_day", Date, nullable=False),
    *(
        Column(n, Integer, nullable=False)
        for n in ("letters", "last_letters", "model_letters", "model_outlook")
    ),
)

grades = Table(
    "grades",
    metadata,
    Column("scan_id", ForeignKey("scans.id"), primary_key=True),
    Column("biomarker", Text, primary_key=True),
    Column("abnormal", Boolean, nullable=False),
    Column("name", Text, nullable=False),
    Column("at", Double, nullable=False),
)

jobs = Table(
    "jobs",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("stage", Text, nullable=False),
    Column("subject_id", Integer, nullable=False),  # a report if it is sent, otherwise the scan
    Column("scan_id", ForeignKey("scans.id"), nullable=False, index=True),
    Column("state", Text, nullable=False),
    Column("due_at", Double, nullable=False),  # while running, when its lease ends
    Column("queued_at", Double, nullable=False),
    Column("claim", Integer, nullable=False),  # only ever rises, which fences off a stale owner
    Column("tries", Integer, nullable=False),
    Column("reason", Text, nullable=False),
    Column("detail", Text, nullable=False),
    Column("destination", Text, nullable=False, server_default=""),
    Column("priority", Integer, nullable=False, server_default="0"),  # the lowest goes first
    Column("started_at", Double),  # its last try
    Column("ended_at", Double),
    UniqueConstraint("stage", "subject_id", "destination"),
    Index(None, "stage", "state", "due_at"),
)
