"""Whether outputs lie where rounding alone could have put them.

The yardstick is the quantized model itself, run several times with each rounding dithered.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ...pte.outputs import Output
from ...pte.values import Array, HostValue, Sample, Samples, is_float
from ..case import Case
from ..compare import column, sqnr_db

MEASURED_SAMPLES = 8

_FARTHEST_SHARE = 2  # Of the farthest dithered run.


def excess_drift(
    case: Case, actual: Samples, numbers: Sequence[int], is_explained: bool
) -> str | None:
    """Why these samples' outputs are too far off, if they are.

    Unless judging every operator has explained it, the distance from the reference is limited too.
    """
    assert case.graphs
    assert case.references.expected
    measured = numbers[:MEASURED_SAMPLES]
    floats, dithered = case.graphs.dithered(measured)
    for position, output in enumerate(case.outputs):
        expected, got = (column(s, position, numbers) for s in (case.references.expected, actual))
        rivals = [column(run, position) for run in dithered]
        problem = None
        if floats:
            problem = _far_from_float(output, column(floats, position), got, [expected, *rivals])
        if not is_explained:
            problem = problem or _far_from_reference(output, expected, got, rivals)
        if problem:
            return f"{output.name} {problem}"
    return None


def closeness(case: Case, actual: Samples) -> tuple[float, float] | None:
    """The SQNR of the output that is worst against the float model, and the reference's there."""
    numbers = range(len(case.references.floats))

    def pairs() -> Iterator[tuple[float, float]]:
        for position in range(len(case.outputs)) if numbers else ():
            floats = column(case.references.floats, position)
            ours, theirs = (
                sqnr_db(floats, column(samples, position, numbers))
                for samples in (actual, case.references.expected or ())
            )
            if ours is not None and theirs is not None:
                yield ours, theirs

    return min(pairs(), default=None)


def _far_from_float(
    output: Output, floats: Sample, got: Sample, rivals: list[Sample]
) -> str | None:
    ratios = [sqnr_db(floats, values[: len(floats)]) for values in (got, *rivals)]
    ours, reference, *_ = known = [ratio for ratio in ratios if ratio is not None] or [0, 0]
    elements = max(sum(np.size(np.asarray(value)) for value in floats), 1)
    # Few elements give a rough estimate of the noise.
    margin = 10 * math.log10(1.25 + 8 / math.sqrt(elements))
    if output.step is None and ours > 80:  # Float rounding, in a model that quantization spared.
        return None
    if ours >= min(known[1:]) - margin:
        return None
    return (
        f"is further from the float model than rounding explains: its SQNR is {ours:.1f} dB, "
        f"and the quantized model's {reference:.1f} dB"
    )


def _far_from_reference(
    output: Output, expected: Sample, got: Sample, rivals: list[Sample]
) -> str | None:
    reach = max(_distance(*pair) for run in rivals for pair in zip(expected, run, strict=False))
    farthest = max(map(_distance, expected, got))
    largest = max(float(abs(_as_floats(value)).max(initial=0)) for value in expected)
    if farthest <= _FARTHEST_SHARE * reach + (
        1.01 * output.step if output.step else 1e-4 * largest
    ):
        return None
    unit, name = (output.step, " steps") if output.step else (1, "")
    if not is_float(np.asarray(expected[0])):
        name = " elements"
    return (
        f"is further from the quantized model than rounding explains: {farthest / unit:.4g}{name}, "
        f"where other rounding moves it by up to {reach / unit:.4g}"
    )


def _distance(expected: HostValue, actual: HostValue) -> float:
    """The largest difference of floats, or how many other elements differ."""
    wanted, got = np.asarray(expected), np.asarray(actual)
    if wanted.shape != got.shape:
        return math.inf
    if not is_float(wanted):
        return float((wanted != got).sum())
    if not np.array_equal(np.isfinite(wanted), np.isfinite(got)):
        return math.inf
    return float(abs(_as_floats(got) - _as_floats(wanted)).max(initial=0))


def _as_floats(value: HostValue) -> Array:
    array = np.asarray(value)
    return (
        np.nan_to_num(array.astype(float), posinf=0, neginf=0) if is_float(array) else np.zeros(1)
    )
