"""A scan's B-scans and maps, drawn when they are asked for."""

from typing import Annotated, Literal

from fastapi import APIRouter, HTTPException, Path, Response

from maculink.dicom.volume import read_frame
from maculink.documents import pictures
from maculink.ledger import access, records
from maculink.ledger.access import User
from maculink.report.messages_pb2 import Report
from maculink.web.case import analysis_of
from maculink.web.site import Here, Reader, ScanId, Site

SAW_IMAGES = "looked at the images"
ONE_LOOK_S = 600  # scrolling through a volume is one entry in the audit

router = APIRouter(prefix="/scans/{scan_id}", include_in_schema=False)


@router.get("/lines/{line}")
def bscan(
    site: Here,
    user: Reader,
    scan_id: ScanId,
    line: Annotated[int, Path(ge=0)],
    overlays: bool = True,
) -> Response:
    stored = _look_at(site, user, scan_id)
    analysis, ledger = stored.analysis, site.ledger
    if line >= len(analysis.frames):
        raise HTTPException(404, "The scan has no such line.")
    has_pixels = all(map(ledger.files.is_whole, stored.source_files))
    pixels = (
        read_frame(ledger.paths(stored.source_files), analysis.frames[line]) if has_pixels else None
    )
    outlines = ledger.outlines(stored)
    return _jpeg(pictures.bscan_picture(pixels, analysis, outlines, line, with_overlays=overlays))


@router.get("/maps/{name}")
def en_face(
    site: Here, user: Reader, scan_id: ScanId, name: Literal["thickness", "lesions", "saliency"]
) -> Response:
    analysis = _look_at(site, user, scan_id).analysis
    view = pictures.FundusView(analysis)
    if name == "lesions":
        with site.ledger.transaction() as db:
            issued = records.latest_report(db, scan_id)
        return _jpeg(view.lesions(issued.report if issued else Report()))
    if name not in analysis.en_face.maps:
        raise HTTPException(404, "The scan has no such map.")
    return _jpeg(view.thickness() if name == "thickness" else view.saliency())


def _look_at(site: Site, user: User, scan_id: int) -> records.StoredAnalysis:
    with site.ledger.transaction() as db:
        stored = analysis_of(db, scan_id)
        if not stored.outlines_file:
            raise HTTPException(404, "This scan's analysis has no pictures.")
        if not access.has_done(db, user, SAW_IMAGES, scan_id, ONE_LOOK_S):
            access.note(db, user, SAW_IMAGES, scan_id)
    return stored


def _jpeg(image: pictures.Rgb) -> Response:
    return Response(pictures.encoded(image, ".jpg"), media_type="image/jpeg")
