"""Looking things up in a data set that may be malformed, or made to do harm."""

import contextlib
import io
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydicom import Dataset, FileMetaDataset, dcmread
from pydicom.dataelem import RawDataElement
from pydicom.filereader import read_dataset, read_preamble
from pydicom.tag import Tag
from pydicom.uid import DeflatedExplicitVRLittleEndian

from maculink.retina.rejections import ScanRejected, ScanTooLarge, UnreadableScan

MAX_HEADER_BYTES = 32 * 2**20
MAX_ELEMENT_BYTES = 4 * 2**20  # larger ones are documents or vendors' data, and are left out
MAX_INFLATED_BYTES = 256 * 2**20
READ_COST_BYTES = 64  # a tiny element still becomes an object
CHUNK_BYTES = 2**14
MAX_TEXT_LENGTH = 600  # far above the standard's, and within what an index can hold


@contextlib.contextmanager
def parsing(fault: str) -> Iterator[None]:
    """pydicom parses lazily, raises many kinds of error, and quotes patient data in them."""
    try:
        yield
    except (ScanRejected, MemoryError):
        raise
    except Exception as error:
        if isinstance(error.__context__, ScanRejected):  # pydicom has wrapped it
            raise error.__context__ from None
        raise UnreadableScan(fault) from error


class _Rationed(io.BufferedReader):
    """Reads only so much, whatever lengths the content claims."""

    left_bytes = MAX_HEADER_BYTES

    def read(self, size: int | None = -1, /) -> bytes:
        if size is not None and size >= 0:
            self.left_bytes -= max(size, READ_COST_BYTES)
            if self.left_bytes < 0:
                raise ScanTooLarge(f"The header is damaged, or over {MAX_HEADER_BYTES >> 20} MiB.")
        return super().read(size)


def read_header(path: Path) -> Dataset:
    """Raises `OSError` only if the file cannot be opened."""
    with (
        _Rationed(io.FileIO(path)) as file,
        parsing("The file is not DICOM, or its header is damaged."),
    ):
        read_preamble(file, force=False)
        meta = read_dataset(file, False, True, stop_when=lambda tag, *_: tag.group != 2)
        header: Dataset
        if meta.get("TransferSyntaxUID") == DeflatedExplicitVRLittleEndian:
            with _Rationed(io.BytesIO(_inflated(file))) as plain:
                header = read_dataset(plain, False, True, None, _is_pixel_data, MAX_ELEMENT_BYTES)
            header.file_meta = FileMetaDataset(meta)
        else:
            file.seek(0)
            header = dcmread(file, defer_size=MAX_ELEMENT_BYTES, stop_before_pixels=True)
        for element in list(header.values()):
            if isinstance(element, RawDataElement) and element.length and element.value is None:
                del header[element.tag]
    return header


def _is_pixel_data(tag: int, *_: object) -> bool:
    return tag >> 16 == 0x7FE0


def _inflated(file: io.BufferedReader) -> bytes:
    """A few deflated bytes can stand for any amount of memory."""
    inflater, content = zlib.decompressobj(-zlib.MAX_WBITS), io.BytesIO()
    while not inflater.eof and (chunk := file.read1(CHUNK_BYTES)):
        content.write(inflater.decompress(chunk))
        if content.tell() > MAX_INFLATED_BYTES:
            raise ScanTooLarge(f"The deflated instance holds over {MAX_INFLATED_BYTES >> 20} MiB.")
    return content.getvalue()


def item(**attributes: object) -> Dataset:
    dataset = Dataset()
    dataset.update(attributes)  # type: ignore[arg-type]
    return dataset


def text(dataset: Dataset, keyword: str) -> str:
    """Empty if it is missing, or too malformed to be read."""
    try:
        value = str(dataset.get(keyword) or "")
    except Exception:  # noqa: BLE001 - pydicom raises many kinds
        return ""
    return value.replace("\0", "").encode(errors="replace").decode().strip()[:MAX_TEXT_LENGTH]


def is_uid(written: str) -> bool:
    return bool(re.fullmatch(r"[0-9.]{1,64}", written))


def frame_count(header: Dataset) -> int:
    return int(header.get("NumberOfFrames") or 1)


def per_frame(header: Dataset, sequence: str, keyword: str) -> list[Any]:
    """For each frame, an attribute of its own functional group or the shared one, or None."""
    sequence_tag, tag = Tag(sequence), Tag(keyword)  # looking up by keyword is several times slower

    def look_up(groups: Dataset) -> Any:
        items = groups[sequence_tag].value if sequence_tag in groups else None
        value = items[0][tag].value if items and tag in items[0] else None
        return None if value == "" else value

    shared = look_up((header.get("SharedFunctionalGroupsSequence") or [Dataset()])[0])
    frames = header.get("PerFrameFunctionalGroupsSequence")
    if not frames:
        return [shared] * frame_count(header)
    if len(frames) != frame_count(header):
        raise UnreadableScan("The instance describes more or fewer frames than it says it has.")
    return [shared if (own := look_up(groups)) is None else own for groups in frames]
