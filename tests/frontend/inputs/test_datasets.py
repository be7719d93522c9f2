import tracemalloc

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, IterableDataset, TensorDataset

from pytest_executorch import ConfigError, Inputs
from pytest_executorch.frontend.inputs.datasets import LabelledData, calibration_samples
from pytest_executorch.frontend.model.exported import ExportedModel
from pytest_executorch.frontend.options import CompileOptions
from tests.support import Function, randn

X, Y = randn(7, 3), torch.arange(7)
PAIRS = TensorDataset(X, Y)


class Stream(IterableDataset):
    def __iter__(self):
        return zip(X, Y.tolist(), strict=True)


def reused_buffer():
    x, y = torch.empty(3), np.empty((), int)
    for row, label in zip(X, Y, strict=True):
        y[...] = int(label)
        yield x.copy_(row), y


FORMS = {
    "loader": lambda: DataLoader(PAIRS, batch_size=4),
    "loader of ones": lambda: DataLoader(PAIRS),
    "unbatched loader": lambda: DataLoader(PAIRS, batch_size=None),
    "data set": lambda: PAIRS,
    "stream": Stream,
    "batches": lambda: [(X[:0], Y[:0]), (X[:1], Y[:1]), (X[1:], Y[1:].tolist())],
    "tuples of inputs": lambda: [((X,), Y)],
    "Inputs": lambda: [(Inputs(X), Y)],
    "NumPy": lambda: zip(X.numpy(), Y.numpy(), strict=True),
    "a generator that reuses its buffers": reused_buffer,
}
every_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)


def exported(*example):
    return ExportedModel(
        Function(lambda *inputs: inputs[0] + 1), Inputs(*example), CompileOptions()
    )


@pytest.fixture(scope="module")
def takes_three_rows():
    return exported(X[:3])


@every_form
@pytest.mark.parametrize("example", [None, X[:1], X[:3], X[0]], ids=["none", "1", "3", "no batch"])
def test_every_form_gives_each_sample_once(form, example):
    data = LabelledData(form(), None if example is None else (example,), 0)
    shape = (1, 3) if example is None else example.shape
    assert {x.shape for x, _ in data.calls} == {data.example.args[0].shape} == {shape}
    assert np.concatenate([labels for _, labels in data.calls]).tolist() == Y.tolist()
    assert np.array_equal(np.vstack([x.reshape(-1, 3)[: len(y)] for x, y in data.calls]), X)


@every_form
def test_every_form_calibrates_on_each_sample(form, takes_three_rows):
    calls = calibration_samples(form(), takes_three_rows, 0)
    assert np.array_equal(np.vstack([x for (x,) in calls]), X[[0, 1, 2, 3, 4, 5, 6, 6, 6]])


def test_a_loader_needs_no_labels_to_calibrate(takes_three_rows):
    for source in (X, TensorDataset(X)):
        assert len(calibration_samples(DataLoader(source, batch_size=5), takes_three_rows, 0)) == 3


def test_the_models_own_inputs_tell_a_pair_of_inputs_from_a_label():
    model, a, b = exported(X[:1], Y[:1]), X[1:2], Y[1:2]
    items = [(a, b), ((a, b), 9), (a, b, 9), (Inputs(a, b), 9), ((a, b), {"boxes": a, "ids": b})]
    loader = DataLoader(TensorDataset(a.repeat(2, 1), b.repeat(2)), batch_size=2)
    for given, count in ((items, 5), (loader, 2)):
        calls = calibration_samples(given, model, 0)
        assert [(x.tolist(), y.tolist()) for x, y in calls] == [(a.tolist(), [1])] * count


def test_a_list_of_inputs_is_still_never_cut(takes_three_rows):
    with pytest.raises(ConfigError, match=r"has shape \[7, 3\], but the model takes \[3, 3\]"):
        calibration_samples([(X,)], takes_three_rows, 0)


def test_several_inputs_and_keywords():
    flat = LabelledData(DataLoader(TensorDataset(X, -X, Y), batch_size=4), None, 0)
    named = LabelledData([({"b": -X, "a": X}, Y)], {"a": X[:1], "b": X[:1]}, 0)
    for data in (flat, named):
        assert [one.tolist() for one in data.calls[5]] == [X[5:6].tolist(), (-X[5:6]).tolist(), [5]]
    assert list(named.inputs_of(named.calls[0][:-1]).kwargs) == ["a", "b"]


@pytest.mark.parametrize("layout", [torch.channels_last, torch.contiguous_format])
def test_the_default_example_has_the_datas_layout(layout):
    images = randn(7, 3, 4, 5).contiguous(memory_format=layout)
    for given in ([(images, Y)], TensorDataset(images, Y), [(images[:1], 0)]):
        (example,) = LabelledData(given, None, 0).example.args
        assert (example.shape, example.stride()) == ((1, 3, 4, 5), images.stride())


@pytest.mark.parametrize("generator", [None, torch.Generator()], ids=["global", "own"])
def test_a_shuffling_loader_follows_the_seed_alone(generator, takes_three_rows):
    loader = DataLoader(PAIRS, batch_size=2, shuffle=True, generator=generator)

    def read():
        torch.rand(1)
        calibration = [x.tolist() for (x,) in calibration_samples(loader, takes_three_rows, 0)]
        return [int(y[0]) for _, y in LabelledData(loader, None, 0).calls], calibration

    order, _ = first = read()
    assert read() == first
    assert order != sorted(order) == Y.tolist()


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ([], "the data set is empty"),
        ([(X[:0], Y[:0])], "the data set is empty"),
        (X, "must be a DataLoader, a Dataset or"),
        (None, "must be a DataLoader, a Dataset or"),
        ((X, Y), r"must be \(inputs, labels\), not Tensor"),
        (DataLoader(TensorDataset(X)), r"must be \(inputs, labels\), not 1 value"),
        ([(X, Y[:6])], r"7 samples has labels of shape \[6\]"),
        ([(X, ["cat"] * 7)], "labels must be numbers"),
        ([(X, [Y, Y])], "labels must be numbers"),
        ([(X, X, Y)], "holds 2 inputs before its labels, but the example has 1"),
        ([(X[0], 0), (X[0, :2], 0)], r"differ in shape, \[2\] and \[3\]"),
    ],
)
def test_bad_data_is_named(given, cause):
    with pytest.raises(ConfigError, match=cause):
        LabelledData(given, (X[:2],), 0)


def test_calibration_data_does_not_stay_in_memory():
    row = np.ones((1, 1 << 16), np.float32)
    model = exported(torch.from_numpy(row))
    tracemalloc.start()
    try:
        calls = calibration_samples(((row, 0) for _ in range(100)), model, 0)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert len(calls) == 100
    assert peak < 40 * row.nbytes
