"""Damage that one ratio for a whole output hides.

Each function takes one output's values, sample by sample, from the float and the quantized model.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ...pte.values import Array, Sample, is_float
from ..compare import sqnr_db

_ENOUGH_ANSWERS = 8  # Fewer may all be near ties.
_ENOUGH_SCORES = 8  # Fewer may all happen to lie near zero.
_ENOUGH_ELEMENTS = 4
_LOST, _SOUND = 0.5, 0.01  # A slice's noise, as a share of its signal's power: 3 dB and 20 dB.
_DEAD = 1e-5  # Of the output's largest value.
_SEAM = 8  # How much larger than a collapsed slice its neighbour is.


@dataclass(frozen=True)
class Answers:
    """The elements of an integer or bool output."""

    total: int
    changed: int
    are_lost: bool  # Whether they agree hardly more than guesses would.


@dataclass(frozen=True)
class Collapse:
    index: str  # As in "[:, 4:10]".
    largest: float  # In the float model.


def compare_answers(floats: Sample, quantized: Sample) -> Answers | None:
    """None unless the output is an integer or bool tensor."""
    pairs = _pairs(floats, quantized)
    if not pairs or pairs[0][0].dtype.kind not in "biu":
        return None
    wanted, got = (_joined(side) for side in zip(*pairs, strict=True))
    changed = int((wanted != got).sum())
    missed = sum(_missed(*pair) for pair in pairs) if changed else 0
    if missed < _ENOUGH_ANSWERS:
        return Answers(wanted.size, changed, False)
    values, codes = np.unique(np.concatenate([wanted, got]), return_inverse=True)
    counts = [np.bincount(half, minlength=len(values)) / wanted.size for half in np.split(codes, 2)]
    missed_by_guessing = wanted.size * (1 - float(counts[0] @ counts[1]))
    is_close = _varying_sqnr_db([wanted], [got]) > 10  # Integers may be amounts, such as pixels.
    return Answers(wanted.size, changed, missed > missed_by_guessing / 2 and not is_close)


def damaged_scores(
    answers: Answers, floats: Sample, quantized: Sample, floor: float
) -> float | None:
    """The SQNR of the scores that decide changed answers, unless those are only near ties."""
    pairs = _pairs(floats, quantized)
    if not pairs or sum(wanted.size for wanted, _ in pairs) < _ENOUGH_SCORES:
        return None
    if answers.are_lost:  # An offset that all scores share decides nothing.
        ratio: float | None = _varying_sqnr_db(*zip(*pairs, strict=True))
    else:
        ratio = sqnr_db(floats, quantized)
    return ratio if ratio is not None and ratio < floor else None


def are_few(floats: Sample) -> bool:
    return sum(np.size(np.asarray(value)) for value in floats) < _ENOUGH_SCORES


def usual_sqnr_db(typical: Sample, floats: Sample, quantized: Sample, step: float | None) -> float:
    """With the median power of the typical values for a signal, so that no outlier sets it."""
    if len(pairs := _pairs(floats, quantized)) < len(floats):
        return -math.inf
    signal = np.median([np.square(_finite(np.asarray(one))).mean() for one in typical])
    errors = _joined([got.astype(float) - _finite(wanted) for wanted, got in pairs])
    noise = max(np.square(errors).mean(), (step or 0) ** 2 / 12)
    return 10 * math.log10(signal / noise) if signal and 0 < noise < math.inf else -math.inf


def drowned_samples(floats: Sample, quantized: Sample, floor: float) -> list[int]:
    """The positions of those that are below the floor, although all together are above it."""
    pairs = _pairs(floats, quantized)
    if len(pairs) < max(len(floats), 2) or not is_float(pairs[0][0]) or _are_shares(pairs):
        return []
    ratios = [sqnr_db([wanted], [got]) if wanted.any() else None for wanted, got in pairs]
    lost = [at for at, ratio in enumerate(ratios) if ratio is not None and ratio < floor]
    # A lone value is near zero now and then, but not in most samples.
    is_telling = pairs[0][0].size >= _ENOUGH_ELEMENTS or len(lost) > max(len(pairs) / 2, 3)
    return lost if is_telling else []


def quiet_samples(floats: Sample) -> set[int]:
    """The positions of those with less than half of the average power."""
    powers = [np.square(_finite(np.asarray(one))).sum() for one in floats]
    return {at for at, power in enumerate(powers) if power < np.mean(powers) / 2}


def _are_shares(pairs: list[tuple[Array, Array]]) -> bool:
    """Unlikely classes are meant to be near zero."""
    return all(wanted.min() >= 0 and wanted.max() <= 1 for wanted, _ in pairs)


def collapsed_slice(floats: Sample, quantized: Sample) -> Collapse | None:
    """The largest run of channels, or other slices, that is lost beside much larger values."""
    pairs = _pairs(floats, quantized)
    if not pairs or not is_float(pairs[0][0]):
        return None
    pairs = [(_finite(wanted), _finite(got)) for wanted, got in pairs]
    if _are_shares(pairs):
        return None
    found = [
        run
        for axis in range(pairs[0][0].ndim)
        if len({wanted.shape[axis] for wanted, _ in pairs}) == 1
        for run in _lost_runs(pairs, axis)
    ]
    return max(found, key=lambda run: run[0])[1] if found else None


def _lost_runs(pairs: list[tuple[Array, Array]], axis: int) -> Iterator[tuple[int, Collapse]]:
    wanted, got = (
        np.hstack([np.moveaxis(one, axis, 0).reshape(one.shape[axis], -1) for one in side])
        for side in zip(*pairs, strict=True)
    )
    signal, noise = np.square(wanted).sum(1), np.square(got - wanted).sum(1)
    peaks = abs(wanted).max(1)
    # A rectifier that is off gives zeros, or a small negative tail.
    is_alive = (peaks > _DEAD * peaks.max()) & ((wanted > 0).mean(1) > 0.25)
    is_lost = is_alive & (noise > _LOST * signal)
    # Where sizes fall off smoothly, the smallest are always lost, and more are only coarse.
    if is_lost.sum() < (is_alive & ~is_lost & (noise > _SOUND * signal)).sum():
        return
    for start, end in np.flatnonzero(np.diff(is_lost, prepend=False, append=False)).reshape(-1, 2):
        size, largest = wanted[start:end].size, float(peaks[start:end].max())
        if size >= _ENOUGH_ELEMENTS and peaks[max(start - 1, 0) : end + 1].max() > _SEAM * largest:
            span = f"{start}:{end}" if end - start > 1 else f"{start}"
            yield size, Collapse(f"[{':, ' * axis}{span}]", largest)


def _missed(wanted: Array, got: Array) -> int:
    """A ranking, such as a top 5, may hold the same entries in another order."""
    counts = [int((wanted != got).sum())]
    for axis in range(wanted.ndim) if wanted.dtype != bool else ():
        if np.diff(np.sort(wanted, axis), axis=axis).all():
            both = np.sort(np.concatenate([wanted, got], axis), axis)
            distinct = np.count_nonzero(np.diff(both, axis=axis))
            distinct_got = np.count_nonzero(np.diff(np.sort(got, axis), axis=axis))
            counts.append(int(distinct - distinct_got))
    return min(counts)


def _varying_sqnr_db(floats: Sequence[Array], quantized: Sequence[Array]) -> float:
    wanted, got = (_joined(side).astype(float) for side in (floats, quantized))
    finite = np.isfinite(wanted)
    mean = wanted[finite].mean() if finite.any() else 0
    ratio = sqnr_db([wanted - mean], [got - mean])
    return math.inf if ratio is None else ratio


def _pairs(floats: Sample, quantized: Sample) -> list[tuple[Array, Array]]:
    return [
        (wanted, got)
        for wanted, got in zip(floats, quantized, strict=True)
        if isinstance(wanted, np.ndarray) and isinstance(got, np.ndarray)
        if wanted.shape == got.shape and wanted.size
    ]


def _joined(arrays: Sequence[Array]) -> Array:
    return np.concatenate([array.ravel() for array in arrays])


def _finite(array: Array) -> Array:
    return np.where(np.isfinite(array), array, 0).astype(float)
