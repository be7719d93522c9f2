"""Reads loaders, data sets and other iterables, once, into the calls that a model takes."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain, islice
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree
from torch.utils.data import DataLoader, Dataset

from ...errors import ConfigError
from ...pte.samples import SpooledSamples
from ...pte.values import Array, Sample, Samples
from ..graph.structure import Inputs, InputsLike, as_inputs, flatten, unflatten
from ..graph.tensors import to_numpy, to_sample, to_torch
from ..model.exported import ExportedModel
from . import batches
from .randomness import seeded

_CALIBRATION, _DATA = "the calibration data", "the data set"
_FORMS = "a DataLoader, a Dataset or an iterable of (inputs, labels)"


def calibration_samples(given: object, model: ExportedModel, seed: int) -> Samples:
    """They are kept in a file, without their strides: `model.inputs_of` gives those back."""
    refusal = f"calibration must be a list of input tuples, such as [(x,), (y,)], or {_FORMS}"
    with _items(given, seed, refusal) as items:
        calls = _calibration_calls(items, model, _is_torchs(given))
        samples = SpooledSamples(_conformed(call, model) for call in calls)
    if not samples:
        raise ConfigError("calibration is empty: give at least one input tuple, or leave it out")
    return samples


def _calibration_calls(
    items: Iterable[Any], model: ExportedModel, may_cut: bool
) -> Iterator[Sample]:
    example, waiting = to_sample(model.example), list[Sample]()
    for item in items:
        is_labelled = _is_labelled(item, len(example))
        inputs = _inputs(_without_labels(item) if is_labelled else item, "each item of calibration")
        values = to_sample(flatten(inputs, model.input_structure))
        can_cut = (may_cut or is_labelled) and len(values) == len(example)
        if not can_cut or (not waiting and _fits(values, model)):
            yield values
            continue
        is_batch = batches.is_batch(values, example)
        for sample in batches.split(values, _CALIBRATION) if is_batch else [values]:
            waiting.append(sample)
            if len(waiting) >= batches.call_size(sample, example):
                yield batches.join(waiting, example, _CALIBRATION)
                waiting = []
    if waiting:
        yield batches.join(waiting, example, _CALIBRATION)


def _is_labelled(item: Any, inputs: int) -> bool:
    """What is as many values as the model takes is its inputs, even if it looks like a pair."""
    if not isinstance(item, tuple | list) or len(item) < 2:
        return False
    return _count_values(item) != inputs and _count_values(item[:-1]) == inputs


def _count_values(nest: Any) -> int:
    return sum(len(flatten(v)) if isinstance(v, Inputs) else 1 for v in pytree.tree_leaves(nest))


def _conformed(values: Sample, model: ExportedModel) -> Sample:
    return to_sample(model.flat(Inputs(*map(to_torch, values)), _CALIBRATION))


def _fits(values: Sample, model: ExportedModel) -> bool:
    try:
        _conformed(values, model)
    except ConfigError:
        return False
    return True


class LabelledData:
    """A data set in a file. Each of `calls` is a call's inputs, and then its samples' labels."""

    def __init__(self, given: object, inputs: InputsLike | None, seed: int) -> None:
        with _items(given, seed, f"the data must be {_FORMS}") as items:
            pairs = (pair for pair in map(_labelled, items) if not _is_empty(*pair))
            if (first := next(pairs, None)) is None:
                raise ConfigError("the data set is empty, so there is nothing to score")
            is_given = inputs is not None
            self.example = _inputs(inputs, "inputs") if is_given else _batch_of_one(*first, given)
            values, self._structure = pytree.tree_flatten((self.example.args, self.example.kwargs))
            self._example = to_sample(values)
            self.calls = SpooledSamples(self._calls(self._samples(chain([first], pairs))))

    def inputs_of(self, values: Sample) -> Inputs:
        return unflatten([to_torch(value) for value in values], self._structure)

    def _samples(self, pairs: Iterable[tuple[Inputs, Array]]) -> Iterator[tuple[Sample, Array]]:
        for inputs, labels in pairs:
            values = to_sample(flatten(inputs, self._structure))
            if len(values) != len(self._example):
                raise ConfigError(
                    f"an item of the data set holds {len(values)} inputs before its labels, "
                    f"but the example has {len(self._example)}"
                )
            if not batches.is_batch(values, self._example, labels):
                yield values, labels
                continue
            samples = batches.split(values, _DATA)
            if len(samples) == 1 and labels.shape[:1] != (1,):
                labels = labels[None]
            if labels.shape[:1] != (len(samples),):
                raise ConfigError(
                    f"a batch of {len(samples)} samples has labels of shape {list(labels.shape)}, "
                    "and needs one label a sample"
                )
            yield from zip(samples, labels, strict=True)

    def _calls(self, samples: Iterator[tuple[Sample, Array]]) -> Iterator[Sample]:
        for first in samples:
            others = islice(samples, batches.call_size(first[0], self._example) - 1)
            inputs, labels = zip(first, *others, strict=True)
            yield [*batches.join(inputs, self._example, _DATA), batches.stack(labels, "the labels")]


def _labelled(item: Any) -> tuple[Inputs, Array]:
    if not isinstance(item, tuple | list) or len(item) < 2:
        found = f"{len(item)} value" if isinstance(item, tuple | list) else type(item).__name__
        raise ConfigError(f"each item of the data set must be (inputs, labels), not {found}")
    given = item[-1]
    parts = given if isinstance(given, tuple | list) else ()
    is_one_array = all(np.isscalar(part) or getattr(part, "ndim", 1) == 0 for part in parts)
    labels = np.array(
        to_numpy(given) if torch.is_tensor(given) else given if is_one_array else None
    )
    if labels.dtype.kind not in "biuf":
        raise ConfigError(f"labels must be numbers, or one tensor of them, not {given!r:.60}")
    return _inputs(_without_labels(item), "the inputs of each item"), labels


def _is_empty(inputs: Inputs, labels: Array) -> bool:
    return labels.size == 0 and batches.first_tensor(to_sample(flatten(inputs))).size == 0


def _batch_of_one(inputs: Inputs, labels: Array, source: object) -> Inputs:
    shape = batches.first_tensor(to_sample(flatten(inputs))).shape
    is_batch = (
        (isinstance(source, DataLoader) and source.batch_sampler is not None)
        or (len(shape) == 4 and shape[0] == 1)  # An image that has its batch dimension already.
        or (not _is_indexed(source) and labels.ndim > 0 and labels.shape[:1] == shape[:1])
    )

    def first(value: torch.Tensor) -> torch.Tensor:
        one = (value[0] if is_batch and value.dim() else value).clone()
        return one.as_strided((1, *one.shape), (one.numel(), *one.stride()))

    args, kwargs = pytree.tree_map_only(torch.Tensor, first, (inputs.args, inputs.kwargs))
    return Inputs(*args, **kwargs)


def _without_labels(item: Any) -> Any:
    return item[0] if len(item) == 2 else tuple(item[:-1])


def _inputs(given: Any, what: str) -> Inputs:
    tensors = pytree.tree_map_only(np.ndarray, lambda array: to_torch(np.array(array)), given)
    return as_inputs(tensors, what)


def _is_torchs(given: object) -> bool:
    return isinstance(given, DataLoader | Dataset) or _is_indexed(given)


def _is_indexed(given: object) -> bool:
    """A Dataset of the usual kind, whether or not it derives from torch's."""
    has = {name for name in ("__len__", "__getitem__", "__iter__") if hasattr(given, name)}
    return has == {"__len__", "__getitem__"}


@contextmanager
def _items(given: Any, seed: int, refusal: str) -> Iterator[Iterable[Any]]:
    """A loader shuffles, and a data set augments, in the same way each time that it is read."""
    is_iterable = hasattr(given, "__iter__") or _is_indexed(given)
    if isinstance(given, torch.Tensor | dict | Inputs | str) or not is_iterable:
        raise ConfigError(refusal)
    with ExitStack() as stack:
        if _is_torchs(given):
            stack.enter_context(seeded(seed))
            for owner in (given, getattr(given, "sampler", None)):
                if isinstance(own := getattr(owner, "generator", None), torch.Generator):
                    stack.callback(own.set_state, own.get_state())
        yield (given[index] for index in range(len(given))) if _is_indexed(given) else given
