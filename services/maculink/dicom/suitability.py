"""What a header alone can tell against analysing a scan."""

import re
from collections.abc import Sequence

from pydicom import Dataset

from maculink.dicom.attributes import frame_count, text
from maculink.retina.rejections import NotAMacularVolume, ScanTooLarge, UnreadableScan

MAX_FRAMES = 2048
MAX_SIDE_PIXELS = 8192
MAX_PIXEL_BYTES = 800 * 2**20

MAX_INSTANCE_BYTES = 2**30
OTHER_PATTERNS = {str(code) for code in range(128281, 128289)}  # line, radial, circle and so on
OTHER_ANATOMY = {"81016008", "28726007", "31636006", "T-AA630", "T-AA200", "T-AA050"}
OTHER_SCANS = re.compile(r"\b(cornea\w*|anterior|(?<!wide )angle|angio\w*|octa)\b")
DISC_SCANS = re.compile(r"\b(dis[ck]|onh|rnfl|optic nerve)\b")


def check_size(headers: Sequence[Dataset]) -> None:
    """Before any memory is spent."""
    formats = {(h.Rows, h.Columns, h.BitsAllocated) for h in headers}
    if len(formats) > 1:
        raise NotAMacularVolume("The instances differ in size, so they are not one raster.")
    rows, columns, bits = formats.pop()
    frames = sum(map(frame_count, headers))
    if min(frames, rows, columns) < 1:
        raise UnreadableScan("The scan says that it has no pixels.")
    if (
        frames > MAX_FRAMES
        or max(rows, columns) > MAX_SIDE_PIXELS
        or frames * rows * columns * bits // 8 > MAX_PIXEL_BYTES
    ):
        raise ScanTooLarge(
            f"The scan has {frames} frames of {rows} by {columns} pixels. The limits are "
            f"{MAX_FRAMES} frames, {MAX_SIDE_PIXELS} pixels a side and {MAX_PIXEL_BYTES >> 20} MiB."
        )


def check_kind(header: Dataset, skip_words: Sequence[str] = ()) -> None:
    pixels = (header.PhotometricInterpretation, header.SamplesPerPixel, header.PixelRepresentation)
    if pixels != ("MONOCHROME2", 1, 0) or header.BitsAllocated not in {8, 16}:
        raise UnreadableScan("The pixels are not the unsigned 8 or 16 bit greys that OPT requires.")
    if _codes(header, "ScanPatternTypeCodeSequence") & OTHER_PATTERNS:
        raise NotAMacularVolume("Its scan pattern is neither a cube nor a raster.")
    if _codes(header, "AnatomicRegionSequence", "PrimaryAnatomicStructureSequence") & OTHER_ANATOMY:
        raise NotAMacularVolume("It is coded as a scan of the optic disc or the anterior segment.")
    description = f"{text(header, 'ProtocolName')} {text(header, 'SeriesDescription')}"
    words = re.sub(r"[\W_\d]+", " ", description.lower())
    if OTHER_SCANS.search(words) or (DISC_SCANS.search(words) and "macul" not in words):
        raise NotAMacularVolume("It is described as a disc, anterior segment or angiography scan.")
    if any(word.casefold() in description.casefold() for word in skip_words):
        raise NotAMacularVolume("Its description has one of this site's skip_words.")


def _codes(header: Dataset, *sequences: str) -> set[str]:
    return {text(item, "CodeValue") for name in sequences for item in header.get(name) or []}
