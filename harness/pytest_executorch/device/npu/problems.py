"""Why a command stream does not run to its end."""


class StreamProblem(Exception):
    """Its text is a clause, which the device puts into a sentence."""

    operation: int | None = None  # Its place among the stream's operations.


class DamagedStream(StreamProblem):
    """It is not what Vela writes."""


class Unverified(StreamProblem):
    """It may be right, but the model was never held against the TOSA reference there."""


class Violation(StreamProblem):
    """The hardware would not forgive it."""
