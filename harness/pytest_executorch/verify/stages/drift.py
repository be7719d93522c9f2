"""Holds outputs that are more than a step off against the quantized model's other roundings."""

import math
from collections.abc import Iterator, Sequence
from functools import cache, partial

import numpy as np

from ...pte.outputs import Output
from ...pte.values import Sample, Samples, is_float
from ..case import Case
from ..compare import Comparison, column, sqnr_db
from ..yardstick import Yardstick, samples_to_measure
from .leeway import breaks_ties

_RIVALS = 8


def excess_drift(
    case: Case, actual: Samples, failed: Sequence[Comparison], is_explained: bool
) -> str | None:
    """Why the outputs are too far off, if they are. It `is_explained` if each operator is right."""
    assert case.graphs
    assert case.references.expected
    if is_explained and breaks_ties(case.method):  # All that follows a tie may be another.
        return None
    numbers = samples_to_measure(case, failed)
    expected, got = ([side[n] for n in numbers] for side in (case.references.expected, actual))
    floats, rival = (
        case.graphs.float_outputs(numbers),
        cache(partial(case.graphs.dithered, numbers)),
    )
    yardstick = Yardstick(case, numbers, expected, rival, slack_steps=1)
    for position, output in enumerate(case.outputs):
        if not is_float(np.asarray(expected[0][position])):
            if is_explained:
                continue
        elif floats:
            runs = (column(run, position) for run in (floats, got, expected))
            rivals = (column(rival(seed), position) for seed in range(_RIVALS))
            if problem := _far_from_float(output, next(runs), next(runs), next(runs), rivals):
                return f"{output.name} {problem}"
        if excess := yardstick.excess(position, got):
            return (
                f"{output.name} is further from the quantized model than rounding explains: "
                f"{excess.description}"
            )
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
    output: Output, floats: Sample, got: Sample, expected: Sample, rivals: Iterator[Sample]
) -> str | None:
    ours, reference = sqnr_db(floats, got), sqnr_db(floats, expected)
    if ours is None or reference is None:
        return None
    if output.step is None and ours > 80:  # Float rounding, in a model that quantization spared.
        return None
    # Few elements give a rough estimate of the noise.
    elements = max(sum(np.size(np.asarray(value)) for value in floats), 1)
    credited = ours + 10 * math.log10(1.25 + 8 / math.sqrt(elements))
    if credited >= reference or any(credited >= (sqnr_db(floats, one) or 0) for one in rivals):
        return None
    return (
        f"is further from the float model than rounding explains: its SQNR is {ours:.1f} dB, "
        f"and the quantized model's {reference:.1f} dB"
    )
