"""Judges operators one at a time, each on the very inputs that the reference gave it."""

import math
from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from ..fault import Fault, Kind, Site
from ..pte.grid import CODE_TYPES
from ..pte.outputs import Output
from ..pte.program import Program
from ..pte.values import Array, is_float, type_of
from .compare import Comparison, Tolerance, compare, unwritten_elements
from .wording import blame

# Two right kernels may break ties differently. Half of the results of a mean of two are ties, and
# half of those then differ, all in one direction. Truncation moves twice as many.
_LARGEST_HONEST_BIAS = 0.25
_STANDARD_ERRORS = 4
# A flat area of a tensor repeats one rounding, so no code counts more often than this.
_WEIGHT_OF_A_CODE = 4
_TERMS_OF_A_DECOMPOSITION = 4


@dataclass(frozen=True)
class Inspection:
    """What came of judging operators one at a time."""

    fault: Fault | None = None
    judged: int = 0
    unjudged: tuple[str, ...] = ()  # What could not be, in words.
    # By instruction: the largest error of its results, and whether that is in steps.
    errors: Mapping[int, tuple[float, bool]] = field(default_factory=dict)
    where: str | None = None  # The device, if one ran them.


class Lockstep:
    """It pools each operator's rounding over the samples, since a small result shows no bias."""

    def __init__(
        self, program: Program, lead: str, tolerance: Tolerance, is_quantized: bool
    ) -> None:
        """`lead` begins the sentence that blames an operator."""
        self.fault: Fault | None = None  # The first.
        self.judged: set[Hashable] = set()
        self.unjudged: set[str] = set()
        self._errors: dict[int, tuple[float, bool]] = {}
        self._program, self._lead = program, lead
        self._tolerance = tolerance
        self._is_quantized = is_quantized
        # By result: for each expected code, how often it came up and the sum of its errors.
        self._rounding: dict[Hashable, Array] = defaultdict(lambda: np.zeros((2, 256)))

    def show(
        self,
        result: Hashable,
        site: Site,
        wanted: Array,
        actual: Array,
        may_round: bool = True,
        terms: int = _TERMS_OF_A_DECOMPOSITION,
        may_lean: bool = False,
    ) -> Array:
        """Gives the value to carry on with, so that no error is passed on.

        `result` tells this one from the others, and is the same for every sample. It `may_lean`
        to one side if it holds a constant that was rounded.
        """
        found, index = self.compare(wanted, actual, may_round, terms), site.instruction
        self.judged.add(result if index is None else index)
        if index is not None and not found.problem:
            error = (found.error, bool(found.output.step))
            self._errors[index] = max(error, self._errors.get(index, error))
        if unwritten_elements(actual) == wanted.size > 0:
            found = Comparison(found.output, 0, problem="the result was never written")
            self.blame(Kind.UNWRITTEN, site, found)
        elif not found.passed:
            self.blame(Kind.WRONG_RESULT, site, found)
        elif not may_lean and (bias := self._bias(result, wanted, actual)):
            self.blame(Kind.BIASED, site, bias)
        return wanted

    def blame(
        self, kind: Kind, site: Site, found: Comparison | None = None, lead: str | None = None
    ) -> None:
        self.fault = self.fault or blame(self._program, kind, lead or self._lead, site, found)

    @property
    def inspection(self) -> Inspection:
        unjudged = () if self.fault else tuple(sorted(self.unjudged))
        return Inspection(self.fault, len(self.judged), unjudged, self._errors)

    def compare(
        self,
        wanted: Array,
        actual: Array,
        may_round: bool = True,
        terms: int = _TERMS_OF_A_DECOMPOSITION,
    ) -> Comparison:
        """Codes that were rounded may be one off. Other integers match exactly."""
        tolerance, result = self._tolerance.for_precision(wanted, terms), Output(type_of(actual))
        if self._is_quantized and is_float(wanted):
            # What is quantized next has one step for the whole tensor.
            largest = float(abs(wanted[np.isfinite(wanted)]).max(initial=0))
            tolerance = replace(tolerance, atol=tolerance.allowed_at(largest), rtol=0)
        comparison = compare(result, 0, wanted, actual, tolerance)
        if may_round and wanted.dtype.name in CODE_TYPES and not comparison.problem:
            codes = (array.astype(np.float32) for array in (wanted, actual))
            return compare(replace(result, step=1), 0, next(codes), next(codes), Tolerance())
        return comparison

    def _bias(self, result: Hashable, wanted: Array, actual: Array) -> Comparison | None:
        """For a result that is at most one code off: whether it is off to one side."""
        if wanted.dtype.name not in CODE_TYPES:
            return None
        span = np.iinfo(wanted.dtype)
        codes = wanted.astype(np.int64).ravel()
        buckets = (codes - span.min) >> (span.bits - 8)
        totals = self._rounding[result]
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
