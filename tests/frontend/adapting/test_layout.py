"""A layout's account of where the elements lie, held against NumPy's."""

import math

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_executorch.frontend.adapting.layout import Arrangement


def places(layout):
    sizes, strides = ([part[at] for part in layout.parts] for at in (0, 1))
    memory = np.arange(math.prod(layout.shape))
    bytes_apart = [stride * memory.itemsize for stride in strides]
    return np.lib.stride_tricks.as_strided(memory, sizes, bytes_apart).reshape(layout.shape)


@st.composite
def shapes_of(draw, count):
    shape = []
    while count > 1:
        shape.append(draw(st.sampled_from([n for n in range(2, count + 1) if count % n == 0])))
        count //= shape[-1]
    return draw(st.permutations(shape + [1] * draw(st.integers(0, 1))))


@st.composite
def histories(draw):
    """A layout after some reshapes and permutes, with the places that NumPy gives its elements."""
    expected = np.arange(720).reshape(draw(shapes_of(720)))
    layout = Arrangement.of(expected.shape)
    for _ in range(draw(st.integers(1, 3))):
        dims = draw(st.permutations(range(expected.ndim)))
        if moved := layout.permuted(dims):
            layout, expected = moved, expected.transpose(dims)
        shape = draw(shapes_of(720))
        layout, expected = layout.reshaped(shape), expected.reshape(shape)
    return layout, expected


@settings(max_examples=150)
@given(histories(), st.data())
def test_transposes_bring_any_layout_to_any_order(history, data):
    layout, expected = history
    assert (places(layout) == expected).all()
    order = tuple(data.draw(st.permutations(range(expected.ndim))))
    memory = np.arange(expected.size)
    for shape, dims in layout.transposes_to(Arrangement.of(layout.shape, order)):
        assert 2 <= len(shape) <= 4
        assert dims != sorted(dims)
        memory = memory.reshape(shape).transpose(dims).ravel()
    assert (memory == expected.transpose(order).ravel()).all()


def test_six_reversed_dimensions_take_several_transposes():
    shape = (2, 3, 2, 3, 2, 3)
    memory = np.arange(216)
    transposes = Arrangement.of(shape).transposes_to(Arrangement.of(shape, (5, 4, 3, 2, 1, 0)))
    for sizes, dims in transposes:
        memory = memory.reshape(sizes).transpose(dims).ravel()
    assert max(len(sizes) for sizes, _ in transposes) == 4
    assert (memory == np.arange(216).reshape(shape).T.ravel()).all()


def test_a_flattened_image_needs_no_transpose_for_a_linear_layer():
    flat = Arrangement.of((2, 4, 3, 3), (0, 2, 3, 1)).reshaped((2, 36))
    assert flat.order is None
    assert flat.with_innermost(1) == flat
