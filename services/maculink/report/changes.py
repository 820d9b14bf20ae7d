"""The catalogue's entries for what the clinic asks first: what is new since the last visit."""

import itertools

from maculink.acuity.eligibility import MAX_AGE_DAYS
from maculink.report.course import Course, Visit, assessed, finding, same_device, same_model
from maculink.report.entries import (
    MICROMETRES,
    Decision,
    Entries,
    Finding,
    Measurement,
    OtherOutput,
    Quantity,
    Unit,
    private,
)
from maculink.report.findings import FOUND
from maculink.report.forecast import LETTERS
from maculink.report.messages_pb2 import Analysis
from maculink.retina.rejections import NotAssessed

FLUIDS = ("irf", "srf")
# This project's own thresholds. A change must pass both of a pair.
FLUID_STEP_NL, FLUID_STEP_SHARE = 10.0, 0.25
THICKNESS_STEP_UM, THICKNESS_STEP_SHARE = 25.0, 0.1
LISTED_INTERVALS = 4
NO_INJECTIONS = "No injections recorded, which does not mean that the eye is untreated."


def has_fluid(analysis: Analysis) -> bool:
    """Fluid of one kind counts even where the other could not be assessed."""
    results = [finding(analysis, key) for key in FLUIDS]
    return any(r.state == FOUND for r in results) or any(
        assessed(r).state == FOUND for r in results
    )


def fluid_nl(analysis: Analysis) -> float:
    return sum(assessed(analysis.measurements[f"{key}_volume"]).value for key in FLUIDS)


def _previous(course: Course) -> Visit:
    """The last one, even if it is poor: skipping it could call old fluid new."""
    if not course.earlier:
        raise NotAssessed(
            "There is no earlier scan of this eye." if course.day else "The scan has no date."
        )
    if not same_model(course.earlier[-1].analysis, course.analysis):
        raise NotAssessed("The last scan was measured by another version of the model.")
    return course.earlier[-1]


def _fluid_change(course: Course) -> Decision:
    is_wet, previous = has_fluid(course.analysis), _previous(course)
    since = f"Since the scan of {previous.day}."
    try:
        was_wet = has_fluid(previous.analysis)
    except NotAssessed:
        raise NotAssessed(f"Fluid could not be assessed in the scan of {previous.day}.") from None
    if not (is_wet and was_wet):
        return Decision("new" if is_wet else "resolved" if was_wet else "dry", since)
    if not same_device(previous.analysis.scan, course.analysis.scan):
        raise NotAssessed(f"There was fluid on {previous.day} too, on another kind of scanner.")
    try:
        before_nl = fluid_nl(previous.analysis)
        change_nl = fluid_nl(course.analysis) - before_nl
    except NotAssessed:
        raise NotAssessed(
            f"There was fluid on {previous.day} too, but a volume is missing."
        ) from None
    is_clear = abs(change_nl) > max(FLUID_STEP_NL, FLUID_STEP_SHARE * before_nl)
    state = "stable" if not is_clear else "more" if change_nl > 0 else "less"
    return Decision(state, f"It was {before_nl:.1f} nL on {previous.day}.")


def _thickness_change(course: Course) -> Quantity:
    now, previous = assessed(course.analysis.measurements["thickness_centre"]), _previous(course)
    if not same_device(previous.analysis.scan, course.analysis.scan):
        raise NotAssessed("The last scan was taken on another kind of scanner.")
    if not (before := previous.analysis.measurements["thickness_centre"]).HasField("value"):
        raise NotAssessed(f"It could not be measured in the scan of {previous.day}.")
    return Quantity(now.value - before.value, f"Since the scan of {previous.day}.")


def _weeks_since_injection(course: Course) -> Quantity:
    """One on the scan's own day nearly always follows the scan, so it does not count."""
    eye = course.analysis.scan.eye
    given = [
        each for each in course.chart().injections if each.eye == eye and each.day != course.day
    ]
    if not given or not course.day:
        raise NotAssessed(NO_INJECTIONS)
    intervals = list(itertools.pairwise(given))[::-1][:LISTED_INTERVALS]
    weeks = [round((later.day - earlier.day).days / 7) for earlier, later in intervals]
    drug = " and ".join(given[-1].drugs).replace("_", " ").capitalize() or "Drug not recorded"
    before = f" Intervals before, newest first: {', '.join(map(str, weeks))} weeks." * bool(weeks)
    return Quantity((course.day - given[-1].day).days / 7, f"{drug}, on {given[-1].day}.{before}")


def _acuity_change(course: Course) -> Quantity:
    read = course.chart().acuity_of(course.analysis.scan.eye)
    if len(read) < 2:
        raise NotAssessed("Fewer than two acuities are recorded for this eye.")
    before, last = read[-2:]
    if course.day and (course.day - last.day).days > MAX_AGE_DAYS:
        raise NotAssessed(f"The last acuity, of {last.day}, is too old to be news.")
    return Quantity(
        last.letters - before.letters,
        f"From {before.letters} on {before.day} to {last.letters} on {last.day}.",
    )


CHANGES: Entries[Course] = (
    Finding(
        key="fluid_change",
        label="Change in fluid",
        code=private("FLUID-CHANGE", "Change in intraretinal and subretinal fluid"),
        output=OtherOutput.FLUID,
        states={
            "new": private("FLUID-NEW", "New fluid"),
            "more": private("FLUID-MORE", "More fluid"),
            "stable": private("FLUID-STABLE", "Stable fluid"),
            "less": private("FLUID-LESS", "Less fluid"),
            "resolved": private("FLUID-RESOLVED", "Fluid no longer detected"),
            "dry": private("FLUID-DRY", "No fluid detected, as before"),
        },
        decide=_fluid_change,
    ),
    Measurement(
        key="thickness_change",
        label="Change in central thickness",
        code=private("THICKNESS-CHANGE", "Change in center subfield thickness"),
        output=OtherOutput.THICKNESS,
        unit=MICROMETRES,
        measure=_thickness_change,
    ),
    Measurement(
        key="weeks_since_injection",
        label="Time since the last injection",
        code=private("SINCE-INJECTION", "Time since the last recorded injection"),
        output=OtherOutput.RECORD,
        unit=Unit("wk", "weeks", 0),
        measure=_weeks_since_injection,
    ),
    Measurement(
        key="va_change",
        label="Change in recorded acuity",
        code=private("VA-CHANGE", "Change between the last two recorded acuities"),
        output=OtherOutput.RECORD,
        unit=LETTERS,
        measure=_acuity_change,
    ),
)
