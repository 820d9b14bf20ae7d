"""STOW-RS: instances arrive as the parts of one request, and each streams to a file."""

import tempfile
from pathlib import Path
from typing import IO, Any

from fastapi import APIRouter, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from python_multipart import MultipartParser
from python_multipart.exceptions import MultipartParseError
from python_multipart.multipart import parse_options_header
from starlette.requests import ClientDisconnect

from maculink.dicom.attributes import is_uid, item, read_header, text
from maculink.dicom.instances import Instance
from maculink.dicom.receiver import Status
from maculink.dicom.sender import CANNOT_UNDERSTAND
from maculink.dicom.suitability import MAX_INSTANCE_BYTES
from maculink.ledger import access
from maculink.ledger.access import Kind, Role
from maculink.pipeline.ingest import DiskFull, Intake, Receipt
from maculink.retina.rejections import ScanRejected
from maculink.runtime.settings import Settings

MAX_PARTS = 10_000
NOT_OF_THAT_STUDY = 0xA900
TRY_AGAIN = {"Retry-After": "60"}


class Parts:
    """Collects each part of a multipart body in a file of its own."""

    def __init__(self, boundary: bytes, folder: Path) -> None:
        self._folder, self._count = folder, 0
        self._file: IO[bytes] | None = None
        self.finished: list[Path] = []
        self.is_complete = False
        self.write = MultipartParser(
            boundary,
            {
                "on_part_begin": self._begin,
                "on_part_data": self._data,
                "on_part_end": self._end,
                "on_end": lambda: setattr(self, "is_complete", True),
            },
        ).write

    def discard_the_rest(self) -> None:
        self._end()
        for path in self.finished:
            path.unlink(missing_ok=True)

    def _begin(self) -> None:
        self._count += 1
        if self._count > MAX_PARTS:
            raise HTTPException(413, f"A request can have {MAX_PARTS:,} instances.")
        self._file = tempfile.NamedTemporaryFile(dir=self._folder, delete=False)  # noqa: SIM115

    def _data(self, data: bytes, start: int, end: int) -> None:
        assert self._file
        if self._file.tell() + end - start > MAX_INSTANCE_BYTES:
            raise HTTPException(413, f"An instance can have {MAX_INSTANCE_BYTES >> 20} MiB.")
        self._file.write(data[start:end])

    def _end(self) -> None:
        if file := self._file:
            self._file = None
            self.finished.append(Path(file.name))
            file.close()


def stow_router(settings: Settings, intake: Intake) -> APIRouter:
    router = APIRouter(prefix="/dicom-web", tags=["DICOMweb"])

    def issuer_of_sender(request: Request) -> str:
        sender = settings.sender_at(request.client.host) if request.client else None
        # A request with an Origin is a web page's, made through somebody's browser.
        if sender and "origin" not in request.headers:
            return sender.issuer
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        with intake.ledger.transaction() as db:
            user = access.holder(db, Kind.TOKEN, token) if scheme.lower() == "bearer" else None
        if not user or user.role is Role.READER:
            raise HTTPException(
                403, "This address is not among the senders, and has no sender's token."
            )
        return ""

    def store(path: Path, issuer: str, study: str) -> tuple[Instance, int]:
        try:
            header = read_header(path)
            named = Instance(
                uid=text(header, "SOPInstanceUID"), sop_class_uid=text(header, "SOPClassUID")
            )
            if not (named.uid and named.sop_class_uid):
                return named, CANNOT_UNDERSTAND
            if study not in {"", text(header, "StudyInstanceUID")}:
                return named, NOT_OF_THAT_STUDY
            is_refused = intake.receive(path, named, issuer)[0] is Receipt.REFUSED
            return named, Status.OUT_OF_RESOURCES if is_refused else Status.SUCCESS
        except ScanRejected:
            return Instance(uid="", sop_class_uid=""), CANNOT_UNDERSTAND
        finally:
            path.unlink(missing_ok=True)

    async def take(request: Request, study: str) -> JSONResponse:
        issuer = await run_in_threadpool(issuer_of_sender, request)
        media_type, options = parse_options_header(request.headers.get("content-type"))
        is_dicom = options.get(b"type", b"application/dicom").lower() == b"application/dicom"
        if media_type != b"multipart/related" or not is_dicom or not options.get(b"boundary"):
            raise HTTPException(415, 'Send it as multipart/related; type="application/dicom".')
        parts = Parts(options[b"boundary"], intake.ledger.files.incoming)
        outcomes, has_begun = [], False
        try:
            async for chunk in request.stream():
                intake.require_room()
                chunk = chunk if has_begun else chunk.lstrip(b"\r\n")
                has_begun = has_begun or bool(chunk)
                parts.write(chunk)
                while parts.finished:
                    outcomes.append(
                        await run_in_threadpool(store, parts.finished.pop(0), issuer, study)
                    )
        except (DiskFull, OSError):
            raise HTTPException(503, "The disk is full. Send it again later.", TRY_AGAIN) from None
        except (MultipartParseError, ClientDisconnect):
            parts.is_complete = False
        finally:
            parts.discard_the_rest()
        if not (parts.is_complete and outcomes):
            raise HTTPException(400, "The multipart body is malformed, empty or cut short.")
        return _answer(outcomes)

    @router.post("/studies", summary="Store instances")
    async def store_instances(request: Request) -> JSONResponse:
        """200 if all are durable, 202 if some are, 409 if none are, and 503 to try again later."""
        return await take(request, "")

    @router.post("/studies/{study}", summary="Store instances of one study")
    async def store_study(request: Request, study: str) -> JSONResponse:
        return await take(request, study)

    return router


def _answer(outcomes: list[tuple[Instance, int]]) -> JSONResponse:
    sequences: dict[str, list[Any]] = {}
    for instance, status in outcomes:
        uids = {
            "ReferencedSOPClassUID": instance.sop_class_uid,
            "ReferencedSOPInstanceUID": instance.uid,
        }
        reference = item(**{keyword: uid for keyword, uid in uids.items() if is_uid(uid)})
        if status:
            reference.FailureReason = int(status)
        sequences.setdefault("FailedSOPSequence" if status else "ReferencedSOPSequence", []).append(
            reference
        )
    statuses = {status for _, status in outcomes}
    code = 200 if not any(statuses) else 409 if all(statuses) else 202
    is_busy = Status.OUT_OF_RESOURCES in statuses
    content = item(**sequences).to_json_dict()
    return JSONResponse(
        content, 503 if is_busy else code, TRY_AGAIN if is_busy else None, "application/dicom+json"
    )
