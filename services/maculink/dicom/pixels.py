"""Decodes an instance's frames, none of which may be larger than its header says."""

import contextlib
import mmap
import os
import struct
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, dcmread, uid
from pydicom.encaps import generate_frames
from pydicom.pixels.utils import iter_pixels

from maculink.dicom.attributes import frame_count, parsing
from maculink.retina.rejections import UnreadableScan, VendorPrivate

Frame = NDArray[np.unsignedinteger]

DAMAGED = "The pixel data is truncated or cannot be decoded. Send the scan again."
ASK_THE_VENDOR = (
    "Ask the vendor to export standard Ophthalmic Tomography (1.2.840.10008.5.1.4.1.1.77.1.5.4) "
    "with unscrambled pixels in a standard transfer syntax. That may need a licence."
)
NO_READABLE_OCT = f"The study holds only the vendor's private data, and no OCT. {ASK_THE_VENDOR}"
# In the order in which the listener prefers them.
LOSSLESS = (
    uid.ExplicitVRLittleEndian,
    uid.ImplicitVRLittleEndian,
    uid.JPEGLSLossless,
    uid.JPEGLosslessSV1,
    uid.JPEGLossless,
    uid.HTJ2KLossless,
    uid.HTJ2KLosslessRPCL,
    uid.JPEG2000Lossless,
    uid.RLELossless,
    uid.DeflatedExplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
)
ALWAYS_LOSSY = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEGLSNearLossless)
JPEG_START, JPEG_2000_START, END_OF_IMAGE = b"\xff\xd8", b"\xff\x4f\xff\x51", b"\xff\xd9"
FRAMES_AT_ONCE = 16


def read_frames(path: Path, header: Dataset, only: int | None = None) -> Iterator[Frame]:
    """In stored order, or the one with that index."""
    syntax, count = header.file_meta.get("TransferSyntaxUID"), frame_count(header)
    wanted = range(count) if only is None else range(only, only + 1)
    with parsing(DAMAGED):
        if syntax in uid.UncompressedTransferSyntaxes:
            source = dcmread(path) if syntax.is_deflated else path
            frames = iter_pixels(source, indices=None if only is None else wanted)
        elif codec := _codec(syntax):
            frames = _decompressed(path, header, codec, wanted)
        else:
            raise VendorPrivate(f"The pixels are in a private or video syntax. {ASK_THE_VENDOR}")
        for _, frame in zip(wanted, frames, strict=True):
            yield frame.astype(f"uint{header.BitsAllocated}", copy=False)


Codec = Callable[[bytes, Dataset], Frame]


def _codec(syntax: uid.UID | None) -> Codec | None:
    families: list[tuple[list[uid.UID], Codec]] = [
        (uid.JPEG2000TransferSyntaxes, _jpeg_2000),
        (uid.JPEGLSTransferSyntaxes, partial(_jpeg, name="jpegls_decode")),
        (uid.JPEGTransferSyntaxes, partial(_jpeg, name="jpeg8_decode")),
        (uid.RLETransferSyntaxes, _run_lengths),
    ]
    return next((codec for syntaxes, codec in families if syntax in syntaxes), None)


def _decompressed(path: Path, header: Dataset, codec: Codec, wanted: range) -> Iterator[Frame]:
    """The codecs release the interpreter's lock, so every core takes a share."""
    with (
        path.open("rb") as file,
        # Unlike a file, it allocates no more than it has, whatever length a fragment claims.
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
        ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool,
    ):
        dcmread(file, defer_size=0, stop_before_pixels=True)
        content.seek(file.tell() + 12)  # past Pixel Data's tag, representation and length
        streams = generate_frames(content, number_of_frames=frame_count(header))  # type: ignore[arg-type]
        streams = islice(streams, wanted.start, wanted.stop)
        while some := list(islice(streams, FRAMES_AT_ONCE)):
            for frame in pool.map(lambda stream: codec(stream, header), some):
                if frame.shape != (header.Rows, header.Columns) or frame.dtype.kind != "u":
                    raise UnreadableScan(DAMAGED)
                yield frame


def _jpeg_2000(stream: bytes, header: Dataset) -> Frame:
    with _unless_scrambled(stream):
        size = stream.index(JPEG_2000_START) + 8
        right, bottom, left, top, *tile, components = struct.unpack_from(">6I8xH", stream, size)
        claimed = bottom - top, right - left, components
        if claimed != (header.Rows, header.Columns, 1) or min(tile) < min(16, *claimed[:2]):
            raise ValueError("it would decode to another size, or to countless tiles")
        return np.asarray(imagecodecs.jpeg2k_decode(stream))


def _jpeg(stream: bytes, header: Dataset, name: str) -> Frame:
    """Given a buffer, the decoder refuses a stream that would not fit it."""
    decode, shape = getattr(imagecodecs, name), (header.Rows, header.Columns)
    with _unless_scrambled(stream):
        # A stream's precision need not be that of the bits allocated.
        room = bytearray(shape[0] * shape[1] * header.BitsAllocated // 8)
        return np.asarray(decode(stream, out=room))


def _run_lengths(stream: bytes, header: Dataset) -> Frame:
    size, kind = header.Rows * header.Columns, f"<u{header.BitsAllocated // 8}"
    room = bytearray(size * header.BitsAllocated // 8 + 2)  # each segment may end in padding
    decoded = imagecodecs.dicomrle_decode(stream, kind, out=room)
    return np.frombuffer(decoded, kind, size).reshape(header.Rows, header.Columns)


@contextlib.contextmanager
def _unless_scrambled(stream: bytes) -> Iterator[None]:
    is_cut = END_OF_IMAGE not in stream.rstrip(b"\0")[-16:]
    if is_cut and stream.startswith((JPEG_2000_START, JPEG_START)):  # a decoder would fill it up
        raise UnreadableScan(DAMAGED)
    try:
        yield
    except (ValueError, RuntimeError, struct.error) as error:
        raise VendorPrivate(
            f"The compressed pixels are scrambled or damaged. {ASK_THE_VENDOR}"
        ) from error
