"""Finds outputs at the ends of their range, where a fault would not show."""

import numpy as np

from ..case import Case
from ..compare import Tolerance, column
from ..yardstick import MEASURED_SAMPLES

_BLIND_SHARE = 0.05  # Of an output's channels.


def needs_probing(case: Case) -> bool:
    """A test that gives many samples, or a tolerance, has chosen what it wants compared."""
    expected = case.references.expected
    if not expected or len(expected) > MEASURED_SAMPLES or case.calls.numbers:
        return False
    if case.criteria.tolerance != Tolerance():
        return False
    for position, output in enumerate(case.outputs):
        values = [np.atleast_1d(np.asarray(one)) for one in column(expected, position)]
        if output.limits and all(one.size and one.shape == values[0].shape for one in values):
            ends = np.logical_and.reduce([*map(output.is_at_an_end, values)])
            channels = ends.swapaxes(0, min(ends.ndim - 1, 1))
            if channels.reshape(len(channels), -1).all(axis=1).mean() >= _BLIND_SHARE:
                return True
    return False
