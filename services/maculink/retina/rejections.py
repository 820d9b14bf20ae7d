"""Why a scan gets no numbers. Doubt about the eye, the scale or the anatomy stops the result."""

from maculink.runtime.errors import Refusal, Skip


class ScanRejected(Refusal):
    """The scan cannot be analysed."""


class UnreadableScan(ScanRejected):
    reason = "unreadable"


class VendorPrivate(ScanRejected):
    reason = "vendor_private"


class ScanTooLarge(ScanRejected):
    reason = "too_large"


class UnknownEye(ScanRejected):
    reason = "unknown_eye"


class ConflictingEye(ScanRejected):
    reason = "conflicting_eye"


class MissingScale(ScanRejected):
    reason = "missing_scale"


class ImplausibleScale(ScanRejected):
    reason = "implausible_scale"


class NotAMacularVolume(ScanRejected, Skip):
    reason = "not_a_macular_volume"


class TooFewLines(NotAMacularVolume):
    """It may yet be a part of one."""


class IncompleteVolume(ScanRejected):
    reason = "incomplete_volume"


class NoRetina(ScanRejected):
    reason = "no_retina"


class NotAssessed(Exception):
    """One measurement cannot be made, for the reason given. The scan's others still can."""
