"""The second step: a volume becomes an `Analysis`."""

import contextlib
import hashlib
from collections.abc import Sequence
from pathlib import Path

from pydicom.uid import RawDataStorage

from maculink.dicom.attributes import parsing, read_header, text
from maculink.dicom.geometry import read_eye
from maculink.dicom.heidelberg import CONVERTED
from maculink.dicom.suitability import check_size
from maculink.dicom.volume import DAMAGED_HEADER, Volume, describe_scan
from maculink.documents.identity import OPTIONAL, REQUIRED
from maculink.inference.deepgaze import line_positions_mm
from maculink.inference.models import Models
from maculink.report.assessment import add_prognosis, assess
from maculink.report.messages_pb2 import Analysis, Outlines
from maculink.report.outlines import as_outlines
from maculink.report.pictures import as_en_face, as_picture, values_of
from maculink.retina.front_view import FrontView
from maculink.retina.prognosis import Prognosis
from maculink.retina.rejections import ScanRejected
from maculink.retina.signs import Biomarker
from maculink.runtime.errors import Refusal, Skip

GENERATED_DEVICE = "Generated eye"


def analyse(volume: Volume, models: Models) -> tuple[Analysis, Outlines]:
    """Raises `ScanRejected` if the images show no macula."""
    bscans, scan, raster = volume.bscans, volume.scan, volume.raster
    is_generated = scan.device_model == GENERATED_DEVICE
    levels, gaze_levels = (
        card.evidence_for(scan.manufacturer, is_generated=is_generated)
        for card in (models.biomarkers.card, models.deepgaze.card)
    )
    examination = models.biomarkers.examine(bscans, volume.axial_um, volume.lateral_um, raster)
    analysis = assess(examination, levels, volume.frames)
    analysis.en_face.CopyFrom(as_en_face(FrontView.of(examination, bscans), examination))
    outlines = as_outlines(examination)
    # What the model has not been tested on is not drawn either.
    for untested in {Biomarker.ATROPHY, Biomarker.IRF, Biomarker.SRF} - levels.keys():
        drawn = analysis.en_face.maps[untested]
        drawn.CopyFrom(as_picture(0 * values_of(drawn)))
        if untested is not Biomarker.ATROPHY:
            outlines.fluid_png[:] = [b""] * raster.lines

    measured = {key: r.value for key, r in analysis.measurements.items() if r.HasField("value")}
    gaze = models.deepgaze.gaze(bscans, volume.axial_um, line_positions_mm(raster), measured)
    add_prognosis(analysis, Prognosis(gaze, examination), gaze_levels)

    analysis.scan.CopyFrom(scan)
    analysis.model_versions.update(models.labels)
    analysis.fingerprint = _fingerprint(volume, models)
    if is_generated:
        analysis.notes.append("This is a generated eye, for demonstration. It is not a patient's.")
    if (origin := text(volume.headers[0], "DerivationDescription")).startswith(CONVERTED):
        analysis.notes.append(origin)
    if volume.is_lossy:
        analysis.notes.append("The images were compressed with loss before they were analysed.")
    return analysis, outlines


def failed_analysis(paths: Sequence[Path], refusal: Refusal) -> Analysis | None:
    """So that silence is not taken for "normal". None for what is no macular scan, or nobody's."""
    if isinstance(refusal, Skip):
        return None
    try:
        headers = [read_header(path) for path in paths]
        scan = describe_scan(headers)
    except (ScanRejected, OSError):
        return None
    if text(headers[0], "SOPClassUID") == RawDataStorage:  # its OCT may yet come
        return None
    with contextlib.suppress(ScanRejected), parsing(DAMAGED_HEADER):
        check_size(headers)  # or a false number of frames would be believed
        scan.eye = read_eye(headers)
    digest = hashlib.sha256(scan.SerializeToString(deterministic=True) + str(refusal).encode())
    return Analysis(scan=scan, failure=str(refusal), fingerprint=digest.hexdigest())


def _fingerprint(volume: Volume, models: Models) -> str:
    """Of the decoded pixels, not the file: a PACS may send the same scan in another syntax."""
    copied = (keyword for keyword in REQUIRED + OPTIONAL if "Sequence" not in keyword)
    identity = [text(volume.headers[0], keyword) for keyword in copied]
    axes = None if volume.raster.axes is None else volume.raster.axes.round(3).tolist()
    digest = hashlib.sha256(volume.scan.SerializeToString(deterministic=True))
    digest.update(repr((identity, axes, round(volume.axial_um, 4), models.labels)).encode())
    digest.update(repr(([f.mirrored for f in volume.frames], volume.line_digests)).encode())
    return digest.hexdigest()
