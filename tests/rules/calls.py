"""Programs of one call, written directly, with the outputs that are right for them."""

import os
from dataclasses import dataclass

import torch
from torch.utils._pytree import tree_leaves

from pytest_executorch import FirmwareError, Program
from pytest_executorch.releases import Release
from pytest_executorch.rules.kernels.call import Chip
from pytest_executorch.rules.kernels.table import find_breaches
from tests.firmware.kernels.cases import RECIPES
from tests.firmware.kernels.cases.case import _copied, _functional
from tests.firmware.kernels.pte import Writer

SDKS = [folder for folder in os.environ.get("HIL_EXECUTORCH_SDK", "").split(os.pathsep) if folder]
TARGETS = {"Helium": "corstone-300", "DSP": "cortex-m4", "scalar": "cortex-m3"}
CHANNELS_LAST = (0, 2, 3, 1)


@dataclass(frozen=True)
class Laid:
    """A tensor in a dim order, which its strides could not tell where it has sizes of 1."""

    tensor: torch.Tensor
    order: tuple[int, ...]


@dataclass(frozen=True)
class Scratch:
    """It ends the planned memory, so a guard zone shows each byte past it."""

    size: int


class Spare(Scratch):
    """A second scratch, of which no test says anything."""


def codes(*shape, order=None, seed=0):
    values = torch.randint(-128, 128, shape, generator=torch.Generator().manual_seed(seed))
    return Laid(values.to(torch.int8), tuple(order or range(len(shape))))


def floats(*shape, order=None, seed=0):
    values = torch.randn(shape, generator=torch.Generator().manual_seed(seed))
    return Laid(values, tuple(order or range(len(shape))))


@dataclass
class OneCall:
    operator: str
    arguments: list
    order: tuple[int, ...] | None = None  # Of the result.
    shape: tuple[int, ...] | None = None  # Of an int8 result that Python cannot compute.

    def expected(self):
        def plain(value):
            if isinstance(value, list):
                return list(map(plain, value))
            if isinstance(value, Scratch):
                return torch.zeros(0, dtype=torch.uint8)
            return value.tensor if isinstance(value, Laid) else value

        if self.shape is not None:
            return [torch.zeros(self.shape, dtype=torch.int8)]
        arguments, keywords = _copied(plain(self.arguments)), {}
        if self.operator == "cortex_m::pad.out":
            is_last = self.arguments[0].order == CHANNELS_LAST
            keywords = {"layout": torch.channels_last if is_last else torch.contiguous_format}
        if "_to_dim_order_copy" in self.operator:
            keywords = {"dtype": arguments[0].dtype}
        reference = RECIPES[self.operator].reference or _functional(self.operator)
        return tree_leaves(reference(*arguments, **keywords))

    def program(self):
        writer = Writer()
        self.write(writer)
        return Program.load(writer.serialize())

    def write(self, writer):
        from executorch.exir import schema

        def add(value):
            if isinstance(value, Laid):
                number = writer.stored(value.tensor.permute(value.order).contiguous().flatten())
                writer[number].sizes = list(value.tensor.shape)
                writer[number].dim_order = list(value.order)
                return number
            if isinstance(value, list) and value and isinstance(value[0], Laid):
                return writer.add(schema.TensorList(list(map(add, value))))
            if isinstance(value, Scratch):
                number = writer.tensor(torch.uint8, [value.size])
                if not isinstance(value, Spare):
                    writer.plan.non_const_buffer_sizes[-1] -= -value.size % 16
                return number
            return writer.literal(value)

        results = [
            writer.tensor(one.dtype, one.shape, self.order if at == 0 else None)
            for at, one in enumerate(self.expected())
        ]
        spare = {id(one): add(one) for one in self.arguments if isinstance(one, Spare)}
        given = [spare[id(one)] if id(one) in spare else add(one) for one in self.arguments]
        returned = results[0] if len(results) == 1 else writer.add(schema.TensorList(results))
        outs = (
            [returned] if "split" in self.operator else results * ("et_view" not in self.operator)
        )
        writer.call(self.operator, *given, *outs, returned)
        writer.plan.outputs += results

    def broken_rules(self, core="Helium", release=Release.V1_5_1):
        findings = find_breaches(self.program().method(), Chip(core, release))
        return [finding.rule for finding in findings]

    def outcome(self, harness):
        """What the kernel does: "right", "wrong" or "stopped"."""
        try:
            outputs = tree_leaves(harness.run(self.program()).outputs)
        except FirmwareError:
            return "stopped"
        for got, wanted in zip(outputs, self.expected(), strict=True):
            allowed = 1e-4 if wanted.is_floating_point() else 1
            if got.shape != wanted.shape or ((got.double() - wanted).abs() > allowed).any():
                return "wrong"
        return "right"


def convolution(
    shape,
    results,
    kernel,
    stride=(1, 1),
    padding=(0, 0),
    *,
    kind="conv2d",
    dilation=(1, 1),
    groups=1,
    bias=True,
    scratch=1 << 16,
    output_padding=(0, 0),
    order=CHANNELS_LAST,
):
    """`kind` is "conv2d", "depthwise_conv2d" or "transpose_conv2d"."""
    weight, middle = codes(results, *kernel, shape[1] // groups, seed=1), [list(dilation)]
    scratches = [Scratch(scratch)]
    if kind == "depthwise_conv2d":
        weight, middle = codes(1, *kernel, results, seed=1), [*middle, results // shape[1]]
    elif kind == "transpose_conv2d":
        middle = [list(output_padding), *middle]
        scratches.insert(1, Spare(weight.tensor.numel()))
    depth = weight.tensor.numel() // results
    each = torch.ones(results, dtype=torch.int32)
    arguments = [codes(*shape, order=order), weight, each * 900 if bias else None]
    arguments += [list(stride), list(padding), *middle, 3, -2]
    arguments += [each << 30, each * -(6 + depth.bit_length() // 2), -128, 127, *scratches]
    return OneCall(f"cortex_m::quantized_{kind}.out", arguments, order)
