"""Calls that a kernel must refuse, and values that random draws seldom meet."""

import pytest
import torch

from .cases import Case
from .sandbox import RefusedError

ROW = torch.arange(4.0)
SQUARE = ROW.reshape(2, 2)
IMAGE = ROW.reshape(1, 1, 2, 2)
CODES = IMAGE.to(torch.int8)
WINDOW = [1, 1], [0, 0], [1, 1]
SCALING = torch.tensor([2**30], dtype=torch.int32), torch.tensor([0], dtype=torch.int32)


def run(driver, operator, arguments, *expected):
    case = Case(operator, list(arguments), list(expected), [None] * len(expected))
    driver.load(case.program(), isolate=True)
    return case, driver.run(outputs=len(expected))


def index(*positions):
    return torch.tensor(positions)


def int8_convolution(x=CODES, weight=CODES[..., :1], window=WINDOW, scaling=SCALING):
    arguments = x, weight, None, *window, 0, 0, *scaling, -128, 127, CODES
    return "cortex_m::quantized_conv2d.out", arguments, CODES


def convolution(x, window=WINDOW):
    return "aten::convolution.out", (x, x, None, *window, False, [0], 1), x


REFUSALS = {
    "item 0 is a tensor of float32, not int8": int8_convolution(x=IMAGE),
    "do not fit 1 input channels": int8_convolution(weight=CODES.reshape(1, 1, 1, 4)),
    "stride or dilation is 0": int8_convolution(window=([0, 0], [0, 0], [1, 1])),
    "not a vector of 4 elements": int8_convolution(weight=CODES.reshape(4, 1, 1, 1)),
    "shift 64 is out of range": int8_convolution(scaling=(SCALING[0], SCALING[1] + 64)),
    "not defined for bool": convolution(CODES.bool()),
    "floating-point tensor, got int8": ("aten::_softmax.out", (CODES, 0, False), CODES),
    "not rank 5": convolution(IMAGE[None]),
    "size 2147483653 is out of range": convolution(IMAGE, ([1, 1], [2**30] * 2, [1, 1])),
    "not a vector of 256": ("cortex_m::quantized_activation.out", (CODES, CODES), CODES),
    "not defined for int64": ("aten::exp.out", (ROW.long(),), ROW.long()),
    "not defined for float32": ("aten::bitwise_not.out", (ROW,), ROW),
    "float32 cannot give int8": ("aten::relu.out", (IMAGE,), CODES),
    "bound 300 does not fit in int8": ("aten::clamp.out", (CODES, 0, 300), CODES),
    "division by zero": ("aten::floor_divide.out", (CODES, CODES), CODES),
    "neither none nor tanh": ("aten::gelu.out", (ROW, "sigmoid"), ROW),
    "neither floor nor trunc": ("aten::div.out_mode", (ROW, ROW, "up"), ROW),
    "sizes 2 and 4 do not match": ("aten::mul.out", (ROW, SQUARE), SQUARE),
    "cannot multiply 2 columns by 1 rows": ("aten::mm.out", (SQUARE, ROW[None]), SQUARE),
    "dimension 0 is named twice": ("aten::permute_copy.out", (SQUARE, [0, -2]), SQUARE),
    "dimension 2 is out of range": ("aten::_softmax.out", (SQUARE, 2, False), SQUARE),
    "cannot view 4 elements as 3": ("aten::view_copy.out", (SQUARE, [3]), ROW),
    "step must be positive": ("aten::slice_copy.Tensor_out", (ROW, 0, 0, 4, 0), ROW),
    "too wide for size 2": ("aten::reflection_pad1d.out", (SQUARE, [2, 0]), torch.zeros(2, 4)),
    "smallest of no elements": ("aten::amax.out", (ROW[:0], [], False), ROW[0]),
    "int64 or int32, not bool": ("aten::index.Tensor_out", (ROW, [ROW > 1]), ROW),
    "index -5 is out of range for 4": ("aten::index.Tensor_out", (ROW, [index(-5)]), ROW),
    "index 2 is out of range": (
        "aten::embedding.out",
        (SQUARE, index(2), -1, False, False),
        SQUARE,
    ),
    "index -1 is negative": ("aten::gather.out", (ROW, 0, index(-1), False), ROW),
    "index 4294967296 is out": ("aten::scatter.value_out", (ROW, 0, index(2**32), 1), ROW),
    "does not fit in an int": ("executorch_prim::trunc.Scalar", (1e30,), 0),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_a_call_outside_the_kernels_domain_is_refused_by_name(driver, message):
    with pytest.raises(RefusedError, match=message):
        run(driver, *REFUSALS[message])


def test_every_half_converts_to_float_and_every_tie_rounds_as_in_torch(driver):
    halves = torch.arange(-(2**15), 2**15).to(torch.int16).view(torch.float16)
    for chunk in halves.split(2**12):
        exact = chunk.float()
        ties = (exact + chunk.nextafter(chunk * 2).float()) / 2
        nearby = torch.cat([exact, ties, ties.nextafter(exact), ties.nextafter(ties * 2)])
        for x, converted in [(chunk, exact), (nearby, nearby.half())]:
            case, results = run(driver, "aten::_to_copy.out", (x, False, None), converted)
            case.check(results)


def test_the_one_overflowing_division_wraps(driver):
    smallest = torch.tensor([-(2**63)])
    _, results = run(driver, "aten::floor_divide.out", (smallest, index(-1)), smallest)
    assert torch.equal(results[0], smallest)


def test_topk_keeps_equal_values_in_their_order(driver):
    expected = index(7, 7, 5), index(1, 3, 0)
    arguments = index(5, 7, 5, 7), 3, 0, True, True
    case, results = run(driver, "aten::topk.values", arguments, *expected)
    case.check(results)


def test_a_nan_wins_its_pooling_window(driver):
    image = torch.tensor([[[1.0, torch.nan], [3.0, 2.0]]])
    arguments = image, [2, 2], [], [0, 0], [1, 1], False
    expected = torch.ops.aten.max_pool2d_with_indices(*arguments)
    case, results = run(driver, "aten::max_pool2d_with_indices.out", arguments, *expected)
    case.check(results)
