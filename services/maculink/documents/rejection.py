"""A rejection note (IHE IOCM), which asks a PACS to hide the documents of one report."""

from collections.abc import Sequence

from highdicom import ko, sr
from pydicom import Dataset

from maculink import __version__
from maculink.documents.identity import anonymous_reference, as_bytes, copy_identity
from maculink.runtime.digests import derived_uid

SERIES_NUMBER = 9004


def rejection_note(documents: Sequence[Dataset]) -> bytes:
    references, rejected = list(map(anonymous_reference, documents)), documents[0].SOPInstanceUID
    title = sr.CodedConcept("113037", "DCM", "Rejected for Patient Safety Reasons")
    note = ko.KeyObjectSelectionDocument(
        evidence=references,
        content=ko.KeyObjectSelection(title, references, description="The scan was withdrawn."),
        series_instance_uid=derived_uid("series", "rejection", rejected),
        series_number=SERIES_NUMBER,
        sop_instance_uid=derived_uid("rejection", rejected),
        instance_number=1,
        manufacturer="Maculink",
        software_versions=__version__,
        series_description="Maculink report WITHDRAWN",  # for a PACS that only stores the note
    )
    copy_identity(documents[0], note)
    return as_bytes(note)
