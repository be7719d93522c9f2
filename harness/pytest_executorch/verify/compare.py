"""Compares outputs, each in its own quantization steps."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, zip_longest
from numbers import Real
from typing import Any

import ml_dtypes
import numpy as np

from ..errors import ConfigError
from ..protocol.messages import POISON
from ..pte.outputs import Output
from ..pte.values import Array, HostValue, Sample, Samples, is_float, type_of

MAPPED_FAILURES = 4
HALF_A_STEP = 0.5
NARROW_FLOATS = ("float16", "bfloat16")

_FLOAT_TOLERANCE = 1e-4
# Of the elements one step off. More are twice the error that rounding the output itself makes.
_USUAL_SHARE, _USUAL_COUNT = 1 / 3, 6
_WORST_SHOWN = 4
_MAP_SHAPE = (32, 64)


@dataclass(frozen=True)
class Tolerance:
    """A limit that is None was not given. It then only says when to look at the operators."""

    qtol: float | None = None
    atol: float | None = None
    rtol: float | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None and not (isinstance(value, Real) and 0 <= float(value) < math.inf):
                raise ConfigError(f"{name} must be a finite number, 0 or more, not {value!r}")

    @property
    def steps(self) -> float:
        return 1 if self.qtol is None else self.qtol

    @property
    def absolute(self) -> float:
        return _FLOAT_TOLERANCE if self.atol is None else self.atol

    @property
    def relative(self) -> float:
        return _FLOAT_TOLERANCE if self.rtol is None else self.rtol

    def allowed_at(self, magnitude: Any) -> Any:
        return self.absolute + self.relative * magnitude

    def for_precision(self, wanted: HostValue, terms: int) -> "Tolerance":
        """With room for a narrow float that is rounded after each term, unless it was given."""
        if not isinstance(wanted, np.ndarray) or wanted.dtype.name not in NARROW_FLOATS:
            return self
        if self.atol is not None or self.rtol is not None:
            return self
        share = float(ml_dtypes.finfo(wanted.dtype).eps) * (2 + math.sqrt(terms))
        finite = wanted[np.isfinite(wanted)].astype(float)
        typical = math.sqrt(np.square(finite).sum() / max(finite.size, 1))
        return replace(self, atol=max(share * typical, _FLOAT_TOLERANCE), rtol=share)


@dataclass(frozen=True)
class Element:
    index: tuple[int, ...]
    expected: float
    actual: float
    error: float


@dataclass(frozen=True)
class Comparison:
    """One output of one sample."""

    output: Output
    sample: int
    shape: tuple[int, ...] = ()
    problem: str | None = None  # Why the elements could not be compared at all.
    off: int = 0  # Elements outside the tolerance.
    unequal: int = 0
    error: float = 0  # The largest; in steps if the output has a step.
    tolerance_used: float = 0  # The largest error, as a share of what is allowed.
    worst: list[Element] = field(default_factory=list)
    # For a failure: the share of the tolerance used, as a small grid. Rows are leading dimensions.
    error_map: list[list[float]] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return self.problem is None and self.off == 0


def compare_samples(
    outputs: Sequence[Output], expected: Samples, actual: Samples, tolerance: Tolerance
) -> list[Comparison]:
    comparisons, failures = [], 0
    for number, (wanted, got) in enumerate(zip(expected, actual, strict=True)):
        if not len(wanted) == len(got) == len(outputs):
            problem = f"there are {len(got)} values where {len(wanted)} are expected"
            comparisons.append(Comparison(Output("outputs"), number, problem=problem))
            continue
        for output, one_wanted, one_got in zip(outputs, wanted, got, strict=True):
            one = compare(output, number, one_wanted, one_got, tolerance)
            failures += not one.passed
            comparisons.append(one if failures <= MAPPED_FAILURES else replace(one, error_map=[]))
    return comparisons


def compare_closely(
    outputs: Sequence[Output], expected: Samples, actual: Samples, tolerance: Tolerance
) -> list[Comparison]:
    """With no tolerance, one step is too much where it is the rule and not the exception."""
    found = compare_samples(outputs, expected, actual, tolerance)
    if tolerance != Tolerance() or not all(one.passed for one in found):
        return found
    for output in (one for one in outputs if one.step):
        own = [one for one in found if one.output is output]
        elements = sum(math.prod(one.shape) for one in own)
        if sum(one.unequal for one in own) > max(elements * _USUAL_SHARE, _USUAL_COUNT):
            return compare_samples(outputs, expected, actual, Tolerance(HALF_A_STEP))
    return found


def compare(
    output: Output, sample: int, expected: HostValue, actual: HostValue, tolerance: Tolerance
) -> Comparison:
    if isinstance(expected, float) and isinstance(actual, float):
        expected, actual = np.array(expected), np.array(actual)
    if not isinstance(expected, np.ndarray) or not isinstance(actual, np.ndarray):
        is_equal = type(expected) is type(actual) and expected == actual
        problem = None if is_equal else f"it is {actual!r:.60}, not {expected!r:.60}"
        return Comparison(output, sample, problem=problem)
    if type_of(expected) != type_of(actual):
        problem = f"it is {type_of(actual)}, not {type_of(expected)}"
        return Comparison(output, sample, problem=problem)
    if is_same(expected, actual):
        return Comparison(output, sample, expected.shape)

    with np.errstate(all="ignore"):
        error, used, is_off = _errors(expected.ravel(), actual.ravel(), output.step, tolerance)
    off = np.flatnonzero(is_off)
    worst = []
    for flat in off[np.argsort(-error[off], kind="stable")[:_WORST_SHOWN]]:
        index = tuple(map(int, np.unravel_index(flat, expected.shape)))
        worst.append(Element(index, expected.item(index), actual.item(index), float(error[flat])))
    return Comparison(
        output,
        sample,
        expected.shape,
        off=len(off),
        unequal=int(np.count_nonzero(error)),
        error=float(error.max()),
        tolerance_used=float(used.max()),
        worst=worst,
        error_map=_error_map(used, expected.shape) if worst else [],
    )


def _errors(
    expected: Array, actual: Array, step: float | None, tolerance: Tolerance
) -> tuple[Array, Array, Array]:
    """For each element: its error, the share of the tolerance used, and whether it is off."""
    wide = np.complex128 if np.iscomplexobj(expected) else np.float64
    wanted, got = expected.astype(wide), actual.astype(wide)
    if not (is_float(expected) or np.iscomplexobj(expected)):
        is_off = expected != actual  # In their own type: a double cannot hold every int64.
        error = np.where(is_off, np.maximum(abs(got - wanted), 1), 0)
        return error, np.where(is_off, math.inf, 0.0), is_off

    is_equal = (wanted == got) | (np.isnan(wanted) & np.isnan(got))
    error = np.where(is_equal, 0, np.nan_to_num(abs(got - wanted), nan=math.inf, posinf=math.inf))
    magnitude = np.nan_to_num(abs(wanted), posinf=0)
    allowed = tolerance.allowed_at(magnitude)
    if step:
        # Two dequantized values lie a whole number of steps apart, but for their own rounding.
        precision = float(ml_dtypes.finfo(expected.dtype).eps)
        rounding = np.minimum(2 * precision * ((magnitude + error) / step + 1), 0.25)
        error, allowed = error / step, tolerance.steps
        error = np.where(abs(error - error.round()) <= rounding, error.round(), error)
    return error, np.where(error == 0, 0, error / allowed), error > allowed


def map_channels(shape: Sequence[int]) -> list[int]:
    """The first channel in each row of an error map, counted on through the batch."""
    return [row // math.prod(shape[2:-1]) for row in _map_rows(shape)] if len(shape) > 2 else []


def _map_rows(shape: Sequence[int]) -> list[int]:
    """Where each starts among the tensor's own rows. None holds parts of two channels."""
    most, rows = _MAP_SHAPE[0], math.prod(shape[:-1])
    channels = math.prod(shape[:2]) if len(shape) > 2 else 1
    height = rows // channels
    within = _spread(height, max(most // channels, 1))
    return [channel * height + row for channel in _spread(channels, most) for row in within]


def _spread(size: int, most: int) -> list[int]:
    cells = min(size, most)
    return [cell * size // cells for cell in range(cells)]


def _error_map(used: Array, shape: tuple[int, ...]) -> list[list[float]]:
    grid = np.maximum.reduceat(used.reshape(-1, *shape[-1:] or [1]), _map_rows(shape), 0)
    grid = np.maximum.reduceat(grid, _spread(grid.shape[1], _MAP_SHAPE[1]), 1)
    rows: list[list[float]] = grid.clip(max=1e6).round(2).tolist()
    return rows


def is_same(one: HostValue, other: HostValue) -> bool:
    """To the bit, so that NaN equals itself."""
    if isinstance(one, np.ndarray) and isinstance(other, np.ndarray):
        return one.shape == other.shape and one.tobytes() == other.tobytes()
    return repr(one) == repr(other)


def unwritten_elements(value: HostValue) -> int:
    """Those that hold the pattern that memory is filled with. In narrow types it is ordinary."""
    if not isinstance(value, np.ndarray) or (value.itemsize < 4 and value.dtype != bool):
        return 0
    elements = np.frombuffer(value.tobytes(), np.uint8).reshape(-1, value.itemsize)
    return int((elements == POISON).all(axis=1).sum())


def column(samples: Samples, position: int, numbers: Sequence[int] | None = None) -> Sample:
    """One output's values in these samples, or in all."""
    return [samples[number][position] for number in numbers or range(len(samples))]


def are_same(ones: Samples, others: Samples) -> bool:
    pairs = zip_longest(chain.from_iterable(ones), chain.from_iterable(others))
    return all(is_same(*pair) for pair in pairs)


def sqnr_db(expected: Sample, actual: Sample) -> float | None:
    """Over all samples of one output. None if it is not a float tensor."""
    signal = noise = 0.0
    for wanted, got in zip(expected, actual, strict=True):
        if not isinstance(wanted, np.ndarray) or not is_float(wanted):
            return None
        if not isinstance(got, np.ndarray) or got.shape != wanted.shape:
            return -math.inf
        finite = np.isfinite(wanted)
        wanted, got = wanted[finite].astype(float), got[finite].astype(float)
        with np.errstate(all="ignore"):
            signal += float(np.square(wanted).sum())
            noise += float(np.square(got - wanted).sum())
    if noise == 0:
        return math.inf
    return 10 * math.log10(signal / noise) if signal and math.isfinite(noise) else -math.inf
