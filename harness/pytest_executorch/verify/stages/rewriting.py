"""Whether a rewritten float graph still computes what it did."""

import ml_dtypes
import numpy as np

from ...pte.outputs import Output
from ...pte.values import HostValue, Samples, is_float
from ..compare import Comparison, Tolerance, compare
from .weak_data import value_range

# Room for float arithmetic in another order, as when a batch norm is folded.
_OF_EACH, _OF_LARGEST = 1e-3, 2e-5
_ROUNDINGS = 8
_TIED_SHARE = 1e-3  # Of an integer or bool output.


def first_change(
    outputs: list[Output], before: Samples, after: Samples, given: Tolerance
) -> Comparison | None:
    for number, (old, new) in enumerate(zip(before, after, strict=True)):
        if len(old) != len(new):
            problem = f"there are {len(new)} values, not {len(old)}"
            return Comparison(Output("outputs"), number, problem=problem)
        for output, wanted, got in zip(outputs, old, new, strict=True):
            found = compare(Output(output.name), number, wanted, got, _tolerance(wanted, given))
            is_discrete = isinstance(wanted, np.ndarray) and wanted.dtype.kind in "biu"
            if found.problem or found.off > is_discrete * _TIED_SHARE * np.prod(found.shape):
                return found
    return None


def _tolerance(value: HostValue, given: Tolerance) -> Tolerance:
    if not isinstance(value, np.ndarray) or not is_float(value):
        return given
    rounding = _ROUNDINGS * float(ml_dtypes.finfo(value.dtype).eps)
    largest = max(map(abs, value_range([value])))
    return Tolerance(
        atol=max(largest * max(_OF_LARGEST, rounding), given.atol or 0),
        rtol=max(_OF_EACH, given.rtol or 0),
    )
