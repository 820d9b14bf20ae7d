"""What each process counts for itself. Backlogs and drift come from the ledger instead."""

from prometheus_client import Counter, Histogram

INSTANCES_RECEIVED = Counter(
    "maculink_instances_received", "DICOM instances offered by C-STORE or STOW-RS.", ["outcome"]
)
SCANS = Counter("maculink_scans", "Tries at analysing a scan.", ["outcome", "reason"])
DELIVERIES = Counter(
    "maculink_deliveries", "Tries at sending a report.", ["destination", "outcome"]
)
EHR_MESSAGES = Counter(
    "maculink_ehr_messages", "Messages, bundles and pages of a live feed.", ["feed", "outcome"]
)
STAGE_SECONDS = Histogram(
    "maculink_stage_seconds",
    "Time that one try at a stage took.",
    ["stage"],
    buckets=(0.025, 0.05, 0.1, 0.25, 0.5, 1, 2, 4, 8, 30),
)
END_TO_END_SECONDS = Histogram(
    "maculink_end_to_end_seconds",
    "From a scan's first instance to its first report being stored at a destination.",
    ["destination"],
    buckets=(0.5, 1, 1.5, 2, 4, 8, 15, 30, 60, 120, 300, 1800),
)
