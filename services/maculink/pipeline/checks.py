"""Tries everything that the services will need, and says how to mend what fails."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

import httpx2
from cryptography import x509
from pydicom import uid
from sqlalchemy import inspect
from sqlalchemy.exc import DBAPIError

from maculink.dicom.archive import open_archive
from maculink.dicom.network import UNCOMPRESSED, VERIFICATION, associated, refused_classes
from maculink.dicom.sender import web_client
from maculink.inference.acuity import AcuityModel
from maculink.inference.models import Models
from maculink.inference.repository import ACUITY, MODELS, newest
from maculink.ledger import jobs
from maculink.ledger.ledger import Ledger, has_ledger
from maculink.pipeline import sending
from maculink.pipeline.broker import celery_app
from maculink.pipeline.feeds import site_interpreter
from maculink.pipeline.ingest import Intake
from maculink.pipeline.model_versions import ActiveModels
from maculink.runtime.errors import MaculinkError
from maculink.runtime.peers import Destination
from maculink.runtime.settings import Settings
from maculink.runtime.supervisor import Assignment
from maculink.runtime.tls import client_context

SOP_CLASSES = {
    "sr": uid.ComprehensiveSRStorage,
    "pdf": uid.EncapsulatedPDFStorage,
    "capture": uid.SecondaryCaptureImageStorage,
}
RENEW_WITHIN_DAYS = 14


class Checked(NamedTuple):
    name: str
    ok: bool
    found: str
    remedy: str = ""


def check_everything(settings: Settings) -> Iterator[Checked]:
    """It sends no patient data, and migrates nothing."""
    for name, check, remedy in _checks(settings):
        try:
            yield Checked(name, True, check(settings))
        except DBAPIError as error:
            yield Checked(name, False, str(error.orig).strip().partition("\n")[0], remedy)
        except (MaculinkError, OSError) as error:
            yield Checked(name, False, str(error), remedy)


def _checks(settings: Settings) -> Iterator[tuple[str, Callable[[Settings], str], str]]:
    title = settings.ae_title
    yield "settings", _settings, "Mend the file that it names."
    yield "disk", _disk, "Make data_dir this user's. For room, free some or set keep_pixels_days."
    yield (
        "database",
        _database,
        "Check database_url, and that the server admits this machine and user.",
    )
    yield "broker", _broker, "Start Redis, and check broker_url."
    yield (
        "models",
        _models,
        "Have Triton serve data_dir/models, or go back by `maculink models rollback`.",
    )
    if settings.tls_certificate or settings.tls_ca:
        yield "tls", _tls, "Put a current certificate and its key where the settings say."
    for destination in settings.all_destinations:
        remedy = (
            f"Check its host, port and AE title, and let {title} store there."
            if destination.dicom
            else "Check its url, which ends before /studies, and its token."
        )
        yield f"destination {destination.name}", partial(_destination, destination), remedy
    if settings.archive:
        yield "archive", _archive, f"Let {title} query and retrieve there."
    yield (
        "outbox",
        _outbox,
        "Name that destination in the settings, or run `maculink sending drop NAME`.",
    )


def _settings(settings: Settings) -> str:
    site_interpreter(settings)
    if not settings.senders:
        return "Valid. No sender is named, so only this machine can send scans."
    return f"Valid, with {len(settings.senders)} senders."


def _disk(settings: Settings) -> str:
    with closing(Ledger(settings)) as ledger, tempfile.TemporaryFile(dir=ledger.files.incoming):
        Intake(ledger, settings).require_room()
        return f"{ledger.files.free_bytes() / 1e9:,.0f} GB free in {settings.data_dir}."


def _has_tables(settings: Settings) -> bool:
    with closing(Ledger(settings)) as ledger:
        return has_ledger(settings) and inspect(ledger.engine).has_table("summaries")


def _is_installed(settings: Settings) -> bool:
    """The database's own check tells of its faults."""
    try:
        return _has_tables(settings) and settings.served_models_dir.exists()
    except (DBAPIError, MaculinkError, OSError):
        return False


def _database(settings: Settings) -> str:
    return "It answers." if _has_tables(settings) else "`maculink serve` will make its tables."


def _broker(settings: Settings) -> str:
    if not settings.broker_url:
        return "Files in the data folder."
    app = celery_app(Assignment(settings=settings, services=(), run_dir=Path()))
    try:
        with app.connection_for_write() as connection:
            connection.ensure_connection(max_retries=0)
    except Exception as error:  # noqa: BLE001 - each transport has its own
        raise MaculinkError(f"Redis does not answer: {error}") from None
    return "Redis answers."


def _models(settings: Settings) -> str:
    if _is_installed(settings):
        with closing(Ledger(settings)) as ledger:
            versions = ActiveModels(ledger, settings).lineup().active
        Models(versions.__getitem__, settings)
    else:  # so Triton has nothing to serve yet
        versions = {name: newest(settings.models_dir, name) for name in MODELS}
        Models(versions.__getitem__)
    AcuityModel(versions[ACUITY])
    return "Each gives its known answer: " + ", ".join(
        f"{n} {v.label}" for n, v in versions.items()
    )


def _tls(settings: Settings) -> str:
    client_context(settings)
    if not settings.tls_certificate:
        return "The authority's certificate can be read."
    ends = x509.load_pem_x509_certificate(settings.tls_certificate.read_bytes()).not_valid_after_utc
    if (ends - datetime.now(UTC)).days < RENEW_WITHIN_DAYS:
        raise MaculinkError(f"The certificate ends on {ends:%Y-%m-%d}.")
    return f"The certificate is valid until {ends:%Y-%m-%d}."


def _destination(destination: Destination, settings: Settings) -> str:
    if not destination.dicom:
        return _web_destination(destination, settings)
    needed = [SOP_CLASSES[name] for name in settings.documents_for(destination)]
    offered = [VERIFICATION, *needed, uid.KeyObjectSelectionDocumentStorage]
    with associated(
        destination.dicom, settings, [(c, UNCOMPRESSED) for c in offered]
    ) as association:
        accepted = {context.abstract_syntax for context in association.accepted_contexts}
        if VERIFICATION in accepted:
            association.send_c_echo()
        refused = refused_classes(association)
    if not accepted.issuperset(needed):
        raise MaculinkError(f"It does not accept {refused}.")
    return (
        f"It accepts every document, but not {refused}."
        if refused
        else "It accepts every document."
    )


def _web_destination(destination: Destination, settings: Settings) -> str:
    """By asking for a study that nobody has."""
    try:
        with web_client(destination, settings) as client:
            status = client.get("studies", params={"StudyInstanceUID": "2.25.0"}).status_code
    except httpx2.HTTPError as error:
        raise MaculinkError(f"It cannot be reached: {error}") from None
    if status not in {200, 204, 405, 501}:  # the last two from one that only stores
        raise MaculinkError(f"It answers with HTTP status {status}.")
    return "It answers."


def _archive(settings: Settings) -> str:
    with open_archive(settings):
        return (
            f"It accepts C-FIND and C-MOVE. It must also know {settings.ae_title} as a destination."
        )


def _outbox(settings: Settings) -> str:
    known, is_stopped = {destination.name for destination in settings.all_destinations}, False
    if _is_installed(settings):
        with closing(Ledger(settings)) as ledger, ledger.transaction() as db:
            waiting = {row.destination for row in jobs.tally(db) if row.destination}
            is_stopped = sending.is_stopped(db)
        if strays := waiting - known:
            raise MaculinkError(f"Reports wait for {min(strays)}, which the settings do not name.")
    if is_stopped:
        return "Sending is stopped, until `maculink sending start`."
    if settings.silent:
        return "Silent mode: only released scanners' reports are sent."
    return "Reports are sent." if known else "No destination is set, so reports will wait."
