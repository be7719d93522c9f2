"""The rule for one operator that was given the reference's own inputs."""

import math
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from ..pte.grid import CODE_TYPES
from ..pte.outputs import Output
from ..pte.values import Array, is_float, type_of
from .compare import Comparison, Tolerance, compare

# Two right kernels may break ties differently. Half of the results of a mean of two are ties, and
# half of those then differ, all in one direction. Truncation moves twice as many.
_LARGEST_HONEST_BIAS = 0.25
_STANDARD_ERRORS = 4
# A flat area of a tensor repeats one rounding, so no code counts more often than this.
_WEIGHT_OF_A_CODE = 4


class OperatorJudge:
    """It pools each operator's rounding over the samples, since a small result shows no bias."""

    def __init__(self, tolerance: Tolerance, is_quantized: bool) -> None:
        self._tolerance = tolerance
        self._is_quantized = is_quantized
        # By operator: for each expected code, how often it came up and the sum of its errors.
        self._rounding: dict[Hashable, Array] = defaultdict(lambda: np.zeros((2, 256)))

    def compare(self, wanted: Array, actual: Array, may_round: bool) -> Comparison:
        """Codes that were rounded may be one off. Other integers match exactly."""
        tolerance, result = self._tolerance, Output(type_of(actual))
        if self._is_quantized and is_float(wanted):
            # What is quantized next has one step for the whole tensor.
            largest = float(abs(wanted[np.isfinite(wanted)]).max(initial=0))
            tolerance = replace(tolerance, atol=tolerance.allowed_at(largest), rtol=0)
        comparison = compare(result, 0, wanted, actual, tolerance)
        if may_round and wanted.dtype.name in CODE_TYPES and not comparison.problem:
            codes = (array.astype(np.float32) for array in (wanted, actual))
            return compare(replace(result, step=1), 0, next(codes), next(codes), Tolerance())
        return comparison

    def bias(self, operator: Hashable, wanted: Array, actual: Array) -> Comparison | None:
        """For a result that is at most one code off: whether it is off to one side."""
        if wanted.dtype.name not in CODE_TYPES:
            return None
        span = np.iinfo(wanted.dtype)
        codes = wanted.astype(np.int64).ravel()
        buckets = (codes - span.min) >> (span.bits - 8)
        totals = self._rounding[operator]
        totals[0] += np.bincount(buckets, minlength=256)
        totals[1] += np.bincount(buckets, actual.ravel() - codes, minlength=256)
        counts, errors = totals[:, totals[0] > 0]
        weights, middle = np.minimum(counts, _WEIGHT_OF_A_CODE), len(counts) // 2
        # Rounding towards zero errs upwards in one half and downwards in the other.
        parts = {"": slice(None), " upper": slice(middle, None), " lower": slice(middle)}
        for name, part in parts.items():
            if total := weights[part].sum():
                mean = (errors / counts * weights)[part].sum() / total
                spread = math.sqrt(_LARGEST_HONEST_BIAS * (1 - _LARGEST_HONEST_BIAS) / total)
                if abs(mean) > _LARGEST_HONEST_BIAS + _STANDARD_ERRORS * spread:
                    problem = (
                        f"to one side: its{name} codes are {abs(mean):.2f} too "
                        f"{'high' if mean > 0 else 'low'} on average, which no rounding explains"
                    )
                    return Comparison(Output(type_of(actual), 1), 0, problem=problem, error=1)
        return None
