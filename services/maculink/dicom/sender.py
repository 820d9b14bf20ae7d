"""Sends stored instances by C-STORE or STOW-RS.

Each function returns once all are stored. If that is unknown, send the same files again. One
instance that is refused for good does not keep the others back.
"""

import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pydicom import Dataset, dcmread
from pydicom.uid import UID
from pynetdicom.status import code_to_category

from maculink.dicom.network import (
    SILENCE_S,
    UNCOMPRESSED,
    DestinationAway,
    DestinationRefused,
    associated,
    refused_classes,
)
from maculink.runtime.peers import Destination, Peer
from maculink.runtime.settings import Settings
from maculink.runtime.tls import client_context

if TYPE_CHECKING:
    import httpx2

# Out of resources (A7xx), a processing failure and a resource limit all pass with time.
PASSING_FAILURES = {*range(0xA700, 0xA800), 0x0110, 0x0213}
DUPLICATE_INSTANCE, CANNOT_UNDERSTAND = 0x0111, 0xC000
HTTP_REFUSALS = {400, 413, 415, 422}  # any other fault is the server's or the settings'
FAILED_SOP_SEQUENCE, FAILURE_REASON = "00081198", "00081197"


def send(paths: Sequence[Path], destination: Destination, settings: Settings) -> None:
    if destination.dicom:
        c_store(paths, destination.dicom, settings)
        return
    with web_client(destination, settings) as client:
        _raise_first([_stow(client, path, destination.name) for path in paths])


def c_store(paths: Sequence[Path], peer: Peer, settings: Settings) -> None:
    datasets, name = [dcmread(path) for path in paths], peer.ae_title
    with associated(peer, settings, dict.fromkeys(map(_context, datasets))) as association:
        accepted = {context.abstract_syntax for context in association.accepted_contexts}
        refusals = [
            _refusal(association.send_c_store(dataset).get("Status"), name)
            if dataset.SOPClassUID in accepted
            else f"{name} does not accept {refused_classes(association)}."
            for dataset in datasets
        ]
    _raise_first(refusals)


def web_client(destination: Destination, settings: Settings) -> "httpx2.Client":
    import httpx2  # slow to import, and most sites have no use for it

    headers = {"Accept": "application/dicom+json"}
    if destination.token:
        headers["Authorization"] = f"Bearer {destination.token}"
    return httpx2.Client(
        base_url=destination.url,
        headers=headers,
        verify=client_context(settings) if destination.url.startswith("https") else False,
        timeout=SILENCE_S,
        trust_env=False,  # reports go to the configured address, and through no proxy
    )


def _context(dataset: Dataset) -> tuple[UID, tuple[UID, ...]]:
    syntax = dataset.file_meta.TransferSyntaxUID
    return dataset.SOPClassUID, UNCOMPRESSED if syntax in UNCOMPRESSED else (syntax,)


def _stow(client: "httpx2.Client", path: Path, name: str) -> str:
    import httpx2

    boundary = secrets.token_hex(16)
    head = f"--{boundary}\r\nContent-Type: application/dicom\r\n\r\n".encode()
    media_type = f'multipart/related; type="application/dicom"; boundary={boundary}'
    try:
        answer = client.post(
            "studies",
            content=head + path.read_bytes() + f"\r\n--{boundary}--\r\n".encode(),
            headers={"Content-Type": media_type},
        )
    except httpx2.HTTPError as error:
        raise DestinationAway(f"{name} cannot be reached: {type(error).__name__}.") from error
    status = answer.status_code
    if status == 200 and "html" not in answer.headers.get("content-type", ""):  # no sign-in page
        return ""
    if status in HTTP_REFUSALS:
        return f"{name} refused the instance with HTTP status {status}."
    if status not in {202, 409}:
        raise DestinationAway(f"{name} did not store it (HTTP status {status}).")
    try:
        (failed,) = answer.json()[FAILED_SOP_SEQUENCE]["Value"]
        return _refusal(int(failed[FAILURE_REASON]["Value"][0]), name)
    except (ValueError, LookupError, TypeError):  # 202 without a failure is a warning
        return "" if status == 202 else _refusal(CANNOT_UNDERSTAND, name)


def _refusal(status: int | None, name: str) -> str:
    """Empty if it was stored. Raises if another try can help."""
    if status is None:
        raise DestinationAway(f"{name} did not answer.")
    if status in PASSING_FAILURES:
        raise DestinationAway(f"{name} cannot store just now (status {status:04X}).")
    if status == DUPLICATE_INSTANCE or code_to_category(status) in {"Success", "Warning"}:
        return ""
    return f"{name} refused the instance with status {status:04X}."


def _raise_first(refusals: Sequence[str]) -> None:
    if first := next(filter(None, refusals), None):
        raise DestinationRefused(first)
