"""The kinds of expected failure. The base class decides whether trying again can help."""


class MaculinkError(Exception):
    """An expected failure. Its text names the cause and holds no patient data, so it is shown."""

    reason = "error"  # stable: stored in the ledger, and used as a metric label


class Refusal(MaculinkError):
    """The work cannot be done as it stands, and trying again would not change that."""


class Outage(MaculinkError):
    """Something that the work needs is away. The work waits, and uses up none of its tries."""


class Skip(Refusal):
    """The work was never meant to be done, so nothing is wrong."""


class Doubt(Refusal):
    """The work is held until a person has looked at it."""


class NotYet(Outage):
    """The work waits for other work, and looks again in a moment."""
