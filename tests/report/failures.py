"""One failure of each kind. `released/6173681` holds what that release made of them."""

import torch
from torch import nn

from models.building import channels_last, seeded
from models.known_faults import CASES
from pytest_executorch import Harness
from tests.fakes.kernels import RELU, sabotaged
from tests.firmware.custom.operators import KERNEL, SoftClip
from tests.support import Function, randn, write_target

X = (torch.linspace(-1, 1, 12),)
FLOAT = {"flow": "portable"}
FAILURES = {}


def failure(make):
    """It is given a folder, and gives a target, a model, its inputs and the options."""
    FAILURES[make.__name__] = make
    return make


def provoke(name, folder, cache_dir):
    with seeded():
        target, model, inputs, options = FAILURES[name](folder)
    with Harness(target, cache_dir=cache_dir, advice=False) as harness:
        harness.check(model, inputs, **options)


def broken_relu(folder, body, **options):
    return sabotaged(folder, RELU, body), nn.ReLU(), X, FLOAT | options


def doubled(graph):
    for parameter in graph.parameters():
        parameter.data *= 2


@failure
def pass_raises(folder):
    return "corstone-300", *CASES["tanh_conv1d"](), {"explicit_layout": True}


@failure
def faulty_pass(folder):
    return "corstone-300", nn.Linear(12, 4), X, FLOAT | {"before_quantize": doubled}


@failure
def low_sqnr(folder):
    x = randn(4, 16)
    return "corstone-300", nn.Linear(16, 8), (x,), {"calibration": [(x / 50,)]}


@failure
def float_into_int8(folder):
    return "corstone-300", *CASES["tanh_clamp_conv2d"](), {}


@failure
def counts_and_float_compute(folder):
    options = {"float_ops": "forbid", "ops": {"aten::convolution": 0}}
    return "corstone-300", nn.Conv2d(3, 8, 3), (randn(1, 3, 8, 8),), options


@failure
def wrong_lowering(folder):
    return "corstone-300", *CASES["sigmoid_relu_conv1d"](), {}


@failure
def no_kernel(folder):
    return "corstone-300", nn.Sequential(nn.Hardswish()), (randn(3, 31),), {}


@failure
def does_not_fit(folder):
    memory = {"ram": {"origin": 0x20000000, "size": "20K"}}
    target = write_target(folder, extends="cortex-m4", memory=memory, layout={"stack": "8K"})
    return target, nn.Sequential(nn.ReLU()), (randn(2000),), FLOAT


@failure
def wrong_on_host(folder):
    model = Function(lambda x: torch.cat([x.neg(), x.abs()], dim=1))
    return "corstone-300", model, (channels_last(randn(1, 2, 2, 3)),), FLOAT


@failure
def wrong_in_a_later_sample(folder):
    body = "real(call); if (*(float *)result->data > 0) *(float *)result->data += 1;"
    return broken_relu(folder, body, samples=[(-X[0],)])


@failure
def wrong_custom_kernel(folder):
    kernel = folder / "clip.cpp"
    kernel.write_text(KERNEL.read_text().replace("std::fabs(x[i])", "x[i] * x[i]"))
    return "host", nn.Sequential(SoftClip()), X, FLOAT | {"kernels": [kernel]}


@failure
def unset_state(folder):
    return "corstone-300", *CASES["stateful_accumulator"](), FLOAT


@failure
def refused_in_a_later_sample(folder):
    body = 'real(call); if (*(float *)result->data > 0) hil_fail("no");'
    return broken_relu(folder, body, samples=[(-X[0],)])


@failure
def crash(folder):
    return broken_relu(folder, "__builtin_trap();")


@failure
def stray_write(folder):
    return broken_relu(folder, "real(call); ((char *)result->data)[-1] ^= 1;")


@failure
def unwritten(folder):
    return broken_relu(folder, "")
