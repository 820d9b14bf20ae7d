"""Scans arrive in any order, and models change. This keeps the reports that lean on them true."""

from collections.abc import Mapping

from sqlalchemy import Connection

from maculink.ledger import arrivals, history, jobs, records
from maculink.ledger.arrivals import Purpose
from maculink.ledger.history import Person
from maculink.ledger.jobs import Lease, Stage
from maculink.report.catalogue import result_of
from maculink.report.changes import CHANGES
from maculink.report.course import has_atrophy, same_model, scan_day
from maculink.report.findings import NONE_DETECTED
from maculink.report.messages_pb2 import Analysis, Report, Result
from maculink.report.progression import PROGRESSION

FLUID_CHANGE = CHANGES[0]
MAX_RENEWED_SCANS = 12
# An archive brings a patient's scans together, and each would have all later ones summarised anew.
SUMMARY_DELAY_S = 5.0


def record_analysis(
    db: Connection, lease: Lease, person: Person, stored: records.StoredAnalysis
) -> bool:
    """Queue its report, and another look at those that lean on it. False if it is nothing new."""
    scan_id, analysis = lease.scan_id, stored.analysis
    earlier = records.latest_analysis(db, scan_id)
    if earlier and earlier.analysis.fingerprint == analysis.fingerprint:
        return False
    history.place_scan(db, scan_id, person, analysis.scan)
    records.add_analysis(db, scan_id, stored)
    leaning = {}
    for version in [analysis, earlier.analysis] if earlier else [analysis]:
        if (since := scan_day(version.scan)) and not version.failure:
            eye, both = analysis.scan.eye, has_atrophy(version)
            for scan in history.scans_that_lean_on(db, person, eye, since, of_both_eyes=both):
                leaning[scan.id] = scan
    for scan in leaning.values():
        # A backfill sends nothing to the PACS, not even a correction.
        follow_up(db, scan.id, may_send=lease.priority < Purpose.BACKFILL)
    follow_up(db, scan_id)
    return True


def follow_up(db: Connection, scan_id: int, *, may_send: bool = True) -> None:
    """Have an analysed scan set among the patient's others again."""
    scan = arrivals.scan(db, scan_id)
    if may_send and scan and scan.purpose == Purpose.CLINIC:
        jobs.enqueue(db, Stage.REPORT, scan_id)
    else:
        jobs.enqueue(
            db, Stage.SUMMARISE, scan_id, priority=Purpose.BACKFILL, delay_s=SUMMARY_DELAY_S
        )


def revise_later_reports(db: Connection, scan_id: int, person: Person) -> None:
    """After a scan has been withdrawn or restored: those that may show it are issued again."""
    stored = records.latest_analysis(db, scan_id)
    if not stored or stored.analysis.failure or not (day := scan_day(stored.analysis.scan)):
        return
    eye = stored.analysis.scan.eye
    for scan in history.scans_that_lean_on(db, person, eye, day, of_both_eyes=True):
        issued = records.latest_report(db, scan.id)
        if issued and not issued.report.analysis.failure:
            fellow = issued.report.findings.get("fellow_eye_atrophy", Result())
            if scan.eye == eye or str(day) in fellow.detail:
                records.mark_stale(db, issued.number)
        follow_up(db, scan.id)


def renew_outdated(db: Connection, analysis: Analysis, others: Mapping[int, Analysis]) -> None:
    """Have this eye's earlier scans measured by the same model, as no others are compared."""
    outdated = [
        scan_id
        for scan_id, other in sorted(
            others.items(), key=lambda o: o[1].scan.study_date, reverse=True
        )
        if other.scan.eye == analysis.scan.eye
        and not other.failure
        and not same_model(other, analysis)
    ]
    for scan_id in outdated[:MAX_RENEWED_SCANS]:
        jobs.enqueue(db, Stage.ANALYSE, scan_id, priority=Purpose.PRIOR)


def is_outdated(issued: Report, draft: Report) -> bool:
    before, now = issued.analysis, draft.analysis
    if before.fingerprint == now.fingerprint:
        # Without maps, no page could be drawn.
        return "thickness" in now.en_face.maps and _has_news(draft, issued)
    # A scan that was only measured again, by a newer model, keeps the report that it has.
    is_remeasured = before.scan == now.scan and dict(before.model_versions) != dict(
        now.model_versions
    )
    return bool(before.failure) or not is_remeasured


def _has_news(report: Report, issued: Report) -> bool:
    """Whether the patient's other scans have changed a value or a finding since `issued`."""

    def gist(result: Result | None) -> float | str:
        if result and result.HasField("value"):
            return result.value
        return result.state if result and result.state not in {NONE_DETECTED, "dry"} else ""

    return any(
        gist(result_of(e, report)) != gist(result_of(e, issued))
        for e in (FLUID_CHANGE, *PROGRESSION)
    )
