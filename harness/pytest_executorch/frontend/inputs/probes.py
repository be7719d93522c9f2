"""Other inputs that are made from a test's own, and stay within their range."""

import numpy as np

from ...pte.values import Array, HostValue, Sample, is_float


def milder(sample: Sample) -> list[Sample]:
    """They bring outputs in from the ends of their range. Only float inputs are changed."""
    probes: list[Sample] = [
        [*map(_halfway_to_the_mean, one)] for one in (sample, shuffled(sample, 0))
    ]
    return probes if any(map(_can_vary, sample)) else []


def shuffled(sample: Sample, seed: int) -> Sample:
    chance = np.random.default_rng(seed)

    def shuffle(value: Array) -> Array:
        return _like(value, chance.permutation(value.ravel()).reshape(value.shape))

    return [shuffle(np.asarray(one)) if _can_vary(one) else one for one in sample]


def _halfway_to_the_mean(value: HostValue) -> HostValue:
    if not _can_vary(value):
        return value
    wide = np.asarray(value).astype(float)
    return _like(value, (wide + (wide.mean() if wide.min() < wide.max() else wide / 2)) / 2)


def _can_vary(value: HostValue) -> bool:
    """One that is not finite throughout may be a mask."""
    if not (isinstance(value, np.ndarray) and is_float(value)):
        return False
    return bool(value.any() and np.isfinite(value).all())


def _like(value: HostValue, content: Array) -> Array:
    """Laid out in memory as the value is."""
    copy = np.empty_like(value)
    copy[...] = content
    return copy
