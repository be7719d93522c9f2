"""Whether outputs lie where rounding alone could have put them.

The yardstick is a set of *rivals*: runs of the same network in which the roundings fell otherwise.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..pte.outputs import Output
from ..pte.values import Array, HostValue, Sample, Samples, is_float
from .case import Case
from .compare import Comparison, column

MEASURED_SAMPLES = 8

# Fewer rivals can clear an output, but it takes all of them to condemn one.
_FIRST_RIVALS, _RIVALS, _RIVALS_FOR_ANSWERS = 4, 16, 32
_FARTHER, _DEVIATIONS = 1.7, 6  # Than the rivals' mean, and in their standard deviations.
# One step is never too far, unless it is the average. A rounded constant explains up to 0.71.
_LEANING, _ENOUGH_ELEMENTS = 0.8, 16
_FLOAT_ROUNDING = 1e-4  # Of the largest value of an output that has no step.
_UNLUCKY_ANSWERS = 0.1  # As a share of those that a rival changes.


class _Reading(NamedTuple):
    distance: float  # The root mean square of the errors in the part that is furthest off.
    place: str


@dataclass(frozen=True)
class Excess:
    output: Output
    description: str
    distance: float  # In steps if the output has them. For answers, how many have changed.


@dataclass(frozen=True)
class Yardstick:
    case: Case
    numbers: Sequence[int]  # The samples that each of the following holds.
    centre: Samples  # With the roundings as they really fell.
    rival: Callable[[int], Samples]  # By seed.
    scale: float = 1  # What a rival's distance from the centre is worth.
    slack_steps: float = 0
    peak: float = 1  # What it is worth besides in the one element that is furthest off.

    def excess(self, position: int, others: Samples) -> Excess | None:
        """Of one output, where `others` are further from the centre than the rivals explain."""
        output = self.case.outputs[position]
        centre, theirs = (column(side, position) for side in (self.centre, others))
        if any(np.shape(a) != np.shape(b) for a, b in zip(centre, theirs, strict=True)):  # type: ignore[arg-type]
            return Excess(output, "it has another shape", math.inf)
        if is_float(np.asarray(centre[0])):
            return self._of_amounts(position, centre, theirs)
        if np.asarray(centre[0]).dtype.kind in "biu":
            return self._of_answers(position, centre, theirs)
        return None

    def _of_amounts(self, position: int, centre: Sample, theirs: Sample) -> Excess | None:
        output = self.case.outputs[position]
        largest = max(float(abs(_finite(one)).max(initial=0)) for one in centre)
        unit = output.step or _FLOAT_ROUNDING * largest
        found = self._readings(list(map(_difference, centre, theirs)))
        slack = self.slack_steps * unit
        distances = np.array([one.distance for one in found])
        least = np.full(len(found), 1.01 * unit)
        if sum(np.size(np.asarray(one)) for one in centre) >= _ENOUGH_ELEMENTS:
            least[0] = _LEANING * unit
        if (distances <= slack + least).all():
            return None
        # The worst of many samples lie further out than their own rivals do.
        choice = 1 + math.log2(len(self.case.samples) / len(self.numbers)) / 10
        rivals = []
        for seed in range(_RIVALS):
            rivals.append(self.scale * choice * self._distances(position, self.rival(seed)))
            rivals[-1][-1] *= self.peak
            usual = np.mean(rivals, axis=0)
            limits = np.maximum(_FARTHER * usual, least)
            if len(rivals) == _RIVALS:
                limits = np.maximum(limits, usual + _DEVIATIONS * np.std(rivals, axis=0, ddof=1))
            if len(rivals) >= _FIRST_RIVALS and (distances <= limits + slack).all():
                return None
        worst = int(np.argmax(distances > limits + slack))
        step, name = (output.step, " steps") if output.step else (1, "")
        description = (
            f"it is {distances[worst] / step:.3g}{name} off {found[worst].place}, where other "
            f"rounding moves it by {usual[worst] / step:.2g}"
        )
        return Excess(output, description, float(distances.max()) / step)

    def _of_answers(self, position: int, centre: Sample, theirs: Sample) -> Excess | None:
        """Each integer has to lie between the lowest and the highest that a rival gives."""
        own, other = _joined(centre), _joined(theirs)
        is_open, low, high, moved = own != other, own, own, list[int]()
        for seed in range(_RIVALS_FOR_ANSWERS):
            if is_open.sum() <= _UNLUCKY_ANSWERS * np.mean(moved or [0]):
                return None
            if (answers := self._answers(position, self.rival(seed))) is not None:
                low, high = np.minimum(low, answers), np.maximum(high, answers)
                is_open &= (other < low) | (other > high)
                moved.append(int((answers != own).sum()))
        if is_open.sum() <= _UNLUCKY_ANSWERS * np.mean(moved or [0]):
            return None
        description = (
            f"{is_open.sum()} of its {own.size} elements differ where no other rounding would "
            "change them so"
        )
        return Excess(self.case.outputs[position], description, float(is_open.sum()))

    def _answers(self, position: int, run: Samples) -> Array | None:
        pairs = zip(self.centre, run, strict=True)
        if any(np.shape(own[position]) != np.shape(one[position]) for own, one in pairs):  # type: ignore[arg-type]
            return None
        return _joined(column(run, position))

    def _distances(self, position: int, run: Samples) -> Array:
        pairs = zip(self.centre, run, strict=True)
        errors = [_finite(_difference(own[position], one[position])) for own, one in pairs]
        return np.array([reading.distance for reading in self._readings(errors)])

    def _readings(self, errors: list[Array]) -> list[_Reading]:
        return list(_readings(errors, [*map(self.case.calls.number, self.numbers)]))


def samples_to_measure(case: Case, failed: Sequence[Comparison]) -> list[int]:
    """Those that are furthest off."""
    numbers = sorted(_worst_first(failed)[:MEASURED_SAMPLES])
    return list(range(numbers[-1] + 1)) if case.method.state else numbers


def ordinary_samples(comparisons: Sequence[Comparison]) -> list[int]:
    """Those that are furthest off among the better half."""
    numbers = _worst_first(comparisons)
    return sorted(numbers[len(numbers) // 2 :][:MEASURED_SAMPLES])


def _worst_first(comparisons: Sequence[Comparison]) -> list[int]:
    ranked = sorted(comparisons, key=lambda one: (-one.tolerance_used, -one.error))
    return [*dict.fromkeys(one.sample for one in ranked)]


def _readings(errors: list[Array], numbers: Sequence[int]) -> Iterator[_Reading]:
    """Over the whole, and in the worst channel, sample and element, which an average would hide."""
    squares = [np.square(np.atleast_1d(one)) for one in errors]
    yield _Reading(math.sqrt(_mean(_joined(squares))), "on average")
    for axis in range(min(one.ndim for one in squares)):
        if len({one.shape[axis] for one in squares}) == 1 and all(one.size for one in squares):
            rows = [np.moveaxis(one, axis, 0).reshape(one.shape[axis], -1) for one in squares]
            means = np.hstack(rows).mean(axis=1)
            yield _Reading(math.sqrt(means.max()), f"in [{':, ' * axis}{means.argmax()}]")
    means = np.array([*map(_mean, squares)])
    yield _Reading(math.sqrt(means.max()), f"in sample {numbers[int(means.argmax())]}")
    yield _Reading(math.sqrt(_joined(squares).max(initial=0)), "in one element")


def _difference(one: HostValue, other: HostValue) -> Array:
    wanted, got = np.asarray(one).astype(float), np.asarray(other).astype(float)
    if wanted.shape != got.shape:
        return np.full(wanted.shape, math.inf)
    is_equal = (wanted == got) | (np.isnan(wanted) & np.isnan(got))
    with np.errstate(all="ignore"):
        return np.where(is_equal, 0, np.nan_to_num(got - wanted, nan=math.inf, posinf=math.inf))


def _finite(value: HostValue) -> Array:
    array = np.asarray(value).astype(float)
    return np.where(abs(array) < 1e150, array, 0)


def _mean(squares: Array) -> float:
    return float(squares.sum() / max(squares.size, 1))


def _joined(values: Sequence[HostValue]) -> Array:
    return np.concatenate([np.ravel(np.asarray(value)) for value in values])
