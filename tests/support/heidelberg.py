"""Writes Heidelberg's export formats, as eyepy describes them. None is a scanner's own."""

import struct

import cv2
import numpy as np
from eyepy.core.utils import to_vol_intensity
from eyepy.io.he.vol_reader import vol_format

from maculink.dicom.heidelberg import E2E_MM_PER_DEGREE

AXIAL_MM, WIDTH_MM = 0.005, 6.0


def _lines(count):
    """Start and end in mm, with y downwards. The first is the lowest."""
    return [(1.0, y, 1 + WIDTH_MM, y) for y in np.linspace(7, 1, count)]


def _linear(bscan):
    return np.clip(to_vol_intensity(bscan), 1e-9, 1).astype(np.float32)


def write_vol(path, bscans, eye="OD"):
    count, rows, columns = bscans.shape
    lines = [
        dict(zip(("start_x", "start_y", "end_x", "end_y"), ends, strict=True))
        | {"version": "HSF-BS-103", "bscan_hdr_size": 256, "num_seg": 0, "quality": 30, "shift": 0}
        | {"iv_transformation": [0] * 6, "layer_segmentations": np.zeros(0), "data": _linear(bscan)}
        for ends, bscan in zip(_lines(count), bscans, strict=True)
    ]
    about = {
        **dict.fromkeys(["grid_type", "grid_offset", "grid_type1", "grid_offset1"], 0),
        **dict.fromkeys(["id", "reference_id", "prog_id", "visit_id"], ""),
        "size_x": columns,
        "size_y": rows,
        "n_bscans": count,
        "size_x_slo": 2,
        "size_y_slo": 2,
        "scale_x": WIDTH_MM / columns,
        "scale_y": AXIAL_MM,
        "distance": 6 / (count - 1),
        "scale_x_slo": 1,
        "scale_y_slo": 1,
        "localizer": np.zeros(4, np.uint8),
        "version": "HSF-OCT-103",
        "scan_position": eye,
        "patient_id": "H7",
        "bscans": lines,
        "dob": "1950-02-03T00:00:00",
        "visit_date": "2024-05-06T00:00:00",
    }
    # eyepy would write the time of the examination as a float, into an integer.
    kinds = [k for k in vol_format.subcons if k.name != "exam_time"]
    content = type(vol_format)(*kinds).build(about)
    path.write_bytes(content[:88] + bytes(8) + content[88:])
    return path


def write_xml(path, bscans, eye="R"):
    def date(year, month, day):
        return f"<Date><Year>{year}</Year><Month>{month}</Month><Day>{day}</Day></Date>"

    images = ""
    for number, (x0, y0, x1, y1) in enumerate(_lines(len(bscans))):
        cv2.imwrite(str(path.with_name(f"{number}.tif")), bscans[number])
        images += (
            "<Image><ImageType><Type>OCT</Type></ImageType><OphthalmicAcquisitionContext>"
            f"<ScaleY>{AXIAL_MM}</ScaleY><Start><Coord><X>{x0}</X><Y>{y0}</Y></Coord></Start>"
            f"<End><Coord><X>{x1}</X><Y>{y1}</Y></Coord></End></OphthalmicAcquisitionContext>"
            f"<ImageData><ExamURL>file:///C:\\export\\{number}.tif</ExamURL></ImageData></Image>"
        )
    path.write_text(
        f"<HEDX><BODY><Patient><PatientID>H7</PatientID><Birthdate>{date(1950, 2, 3)}</Birthdate>"
        f"<Study><StudyDate>{date(2024, 5, 6)}</StudyDate><Series><Laterality>{eye}</Laterality>"
        f"{images}</Series></Study></Patient></BODY></HEDX>"
    )
    return path


def write_e2e(path, bscans_by_eye):
    from eyepy.io.he.e2e_format import Bscan

    def texts(*words):
        return struct.pack("<II", len(words), 32) + b"".join(
            w.encode("utf-16-le").ljust(32, b"\0") for w in words
        )

    ticks = (
        (np.datetime64("2024-05-06T12:00") - np.datetime64("1601-01-01")).astype(int) * 60 * 10**7
    )
    order = np.argsort(Bscan.LUT)
    items = [((1, -1, -1, -1), 9, struct.pack("<31s66sIc25s", b"Ann", b"Export", 0, b"F", b"H7"))]
    for series, (eye, bscans) in enumerate(bscans_by_eye.items()):
        count, rows, columns = bscans.shape
        whole = 1, 1, series, -1
        items += [
            (whole, 11, bytes(14) + eye.encode()),
            (whole, 10005, bytes(16) + struct.pack("<Q", ticks)),
        ]
        items += [(whole, kind, texts("Retina", "IR")) for kind in (9005, 9006, 9007, 9008)]
        for number, (ends, bscan) in enumerate(zip(_lines(count), bscans, strict=True)):
            degrees = [(mm - 4) / E2E_MM_PER_DEGREE for mm in ends]
            about = struct.pack(
                "<3I4f8xf20x4I12xQ",
                0,
                rows,
                columns,
                *degrees,
                AXIAL_MM,
                columns,
                count,
                number,
                3,
                ticks,
            )
            codes = order[np.searchsorted(Bscan.LUT[order], _linear(bscan)).clip(max=65535)].astype(
                "<u2"
            )
            image = (
                struct.pack("<5I", codes.nbytes, 35652097, codes.size, rows, columns)
                + codes.tobytes()
            )
            items += [
                ((1, 1, series, 2 * number), 10004, about + bytes(100)),
                ((1, 1, series, 2 * number), 2**30, image),
            ]
    head = struct.pack("<12sI20x", b"CMDb", 100) + struct.pack(
        "<12sI20x4I", b"MDbMDir", 100, 0, 0, 0, 0
    )
    head += struct.pack("<12sI20x4I", b"MDbDir", 100, len(items), 0, 0, 0)
    index, body, start = b"", b"", len(head) + 44 * len(items)
    for ids, kind, content in items:
        place = struct.pack("<4I4i2H2I", 0, start + len(body), len(content), 0, *ids, 1, 0, kind, 0)
        index, body = index + place, body + struct.pack("<12sI", b"MDbData", 0) + place + content
    path.write_bytes(head + index + body)
    return path
