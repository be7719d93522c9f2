"""Takes batches apart into samples, and joins samples into the calls that a model takes."""

from collections.abc import Sequence

import numpy as np

from ...errors import ConfigError
from ...pte.values import Array, Sample


def first_tensor(values: Sample) -> Array:
    for value in values:
        if isinstance(value, np.ndarray):
            return value
    raise ConfigError("the inputs hold no tensor, so they cannot be cut into samples")


def is_batch(values: Sample, example: Sample, labels: Array | None = None) -> bool:
    """Whether the values have a dimension of samples first. The example may have none."""
    given, wanted = first_tensor(values), first_tensor(example)
    if given.ndim != wanted.ndim or given.ndim == 0:
        return given.ndim == wanted.ndim + 1
    has_a_label_each = labels is None or len(given) == 1 or labels.shape[:1] == given.shape[:1]
    return has_a_label_each or given.shape != wanted.shape


def split(batch: Sample, what: str) -> list[Sample]:
    """A Python scalar goes with every sample."""
    lengths = {value.shape[:1] for value in batch if isinstance(value, np.ndarray)}
    if len(lengths) > 1 or () in lengths:
        shapes = " and ".join(str(list(v.shape)) for v in batch if isinstance(v, np.ndarray))
        raise ConfigError(
            f"{what} has a batch whose inputs differ in their first dimension: {shapes}"
        )
    return [
        [value[row, ...] if isinstance(value, np.ndarray) else value for value in batch]
        for row in range(len(first_tensor(batch)))
    ]


def call_size(sample: Sample, example: Sample) -> int:
    """How many such samples one call takes."""
    wanted = first_tensor(example)
    return max(len(wanted), 1) if first_tensor(sample).ndim == wanted.ndim - 1 else 1


def join(samples: Sequence[Sample], example: Sample, what: str) -> Sample:
    """One call. The last sample is repeated to fill it."""
    if first_tensor(samples[0]).ndim != first_tensor(example).ndim - 1:
        return samples[0]
    filled = [*samples, *[samples[-1]] * (call_size(samples[0], example) - len(samples))]
    return [
        stack(column, f"the samples of {what}") if isinstance(column[0], np.ndarray) else column[0]
        for column in zip(*filled, strict=True)
    ]


def stack(arrays: Sequence[Array], what: str) -> Array:
    if len(shapes := {np.shape(array) for array in arrays}) > 1:
        one, other, *_ = sorted(map(list, shapes))
        raise ConfigError(f"{what} differ in shape, {one} and {other}, so they make no batch")
    return np.stack(arrays)
