"""Small models that provoke faults from public bug reports, and their controls.

`CASES[name]()` gives `(module, inputs)`. Whether a fault shows can depend on the exact weights,
so the order in which a case draws its layers and inputs matters.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from .building import Example, Formula, channels_last, seeded

CASES: dict[str, Callable[[], Example]] = {}


def _case(draw: Callable[[], Example]) -> Callable[[], Example]:
    @seeded()
    def build() -> Example:
        module, inputs = draw()
        return module.eval(), inputs

    CASES[draw.__name__] = build
    return build


def _image(*shape: int) -> Tensor:
    return channels_last(torch.randn(shape))


@_case
def control_conv_relu() -> Example:
    """No fault."""
    return nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU()), (_image(1, 3, 8, 8),)


def _hardtanh_then_cat(channels: int, side: int) -> Example:
    def forward(conv: nn.Module, x: Tensor) -> Tensor:
        return torch.cat([x, functional.hardtanh(conv(x), 0.0, 6.0)], dim=3)

    conv = nn.Conv2d(channels, channels, 1, bias=False)
    return Formula(forward, conv=conv), (torch.randn(1, channels, side, side),)


@_case
def conv_hardtanh_cat() -> Example:
    """The Ethos-U flow drops an activation that feeds a cat."""
    return _hardtanh_then_cat(channels=4, side=3)


@_case
def conv_hardtanh_cat_1x1() -> Example:
    """The same fault, hidden by an input that the activation leaves alone."""
    return _hardtanh_then_cat(channels=2, side=1)


@_case
def conv_relu6_cat() -> Example:
    """The Ethos-U flow leaves relu6 on the CPU, between two delegates."""

    def forward(conv: nn.Module, x: Tensor) -> Tensor:
        return torch.cat([x, functional.relu6(conv(x))], dim=1)

    return Formula(forward, conv=nn.Conv2d(4, 4, 1, bias=False)), (torch.randn(1, 4, 3, 3),)


def _before_conv1d(*activations: nn.Module) -> Example:
    return nn.Sequential(*activations, nn.Conv1d(4, 4, 3)), (torch.randn(1, 4, 16),)


@_case
def relu_conv1d() -> Example:
    """No fault: relu needs no lookup table."""
    return _before_conv1d(nn.ReLU())


@_case
def tanh_conv1d() -> Example:
    """A lookup table in front of Conv1d stops the explicit layout."""
    return _before_conv1d(nn.Tanh())


@_case
def sigmoid_relu_conv1d() -> Example:
    """After a lookup table, relu clamps at code 0 instead of the zero point."""
    return _before_conv1d(nn.Sigmoid(), nn.ReLU())


@_case
def tanh_conv1d_view_conv1d() -> Example:
    """A view between two Conv1d loses its quantization."""

    def forward(a: nn.Module, b: nn.Module, x: Tensor) -> Tensor:
        return b(a(x.tanh()).view(1, 4, 32))

    return Formula(forward, a=nn.Conv1d(8, 8, 1), b=nn.Conv1d(4, 4, 1)), (torch.randn(1, 8, 16),)


@_case
def full_like_conv1d() -> Example:
    """A float constant reaches a kernel that takes only int8."""

    def forward(conv: nn.Module, x: Tensor) -> Tensor:
        return conv(torch.full_like(x, 0.5, dtype=torch.float32))

    return Formula(forward, conv=nn.Conv1d(4, 4, 3)), (torch.randn(1, 4, 16),)


@_case
def tanh_clamp_conv2d() -> Example:
    """After a lookup table, clamp keeps its float bounds and turns int8 into float."""
    module = Formula(lambda conv, x: conv(x.tanh().clamp(-0.5, 0.5)), conv=nn.Conv2d(4, 4, 3))
    return module, (_image(1, 4, 6, 6),)


@_case
def conv_silu_inplace_conv() -> Example:
    """In-place SiLU lowers only if the edge configuration preserves silu."""
    layers = nn.Conv2d(3, 4, 3), nn.SiLU(inplace=True), nn.Conv2d(4, 4, 3)
    return nn.Sequential(*layers), (_image(1, 3, 8, 8),)


@_case
def attention_decomposed() -> Example:
    """A linear layer that feeds a batched matmul mixes int8 with int32."""

    def forward(q: nn.Module, k: nn.Module, v: nn.Module, x: Tensor) -> Tensor:
        scores = q(x).bmm(k(x).transpose(1, 2)) * 8**-0.5
        return scores.softmax(-1).bmm(v(x))

    return Formula(forward, **{name: nn.Linear(8, 8) for name in "qkv"}), (torch.randn(1, 4, 8),)


@_case
def attention_sdpa() -> Example:
    """The quantizer does not see inside fused attention."""
    inputs = tuple(torch.randn(1, 2, 4, 8) for _ in "qkv")
    return Formula(functional.scaled_dot_product_attention), inputs


@_case
def transformer_encoder_layer() -> Example:
    """Compiles, but much of it stays float."""
    layer = nn.TransformerEncoderLayer(8, 2, 16, dropout=0.0, batch_first=True)
    return Formula(lambda layer, x: layer(x), layer=layer), (torch.randn(1, 4, 8),)


@_case
def transformer_small() -> Example:
    """Cross-attention stops the Cortex-M flow."""
    core = nn.Transformer(8, 2, 1, 1, 16, dropout=0.0, batch_first=True)
    module = Formula(lambda core, source, target: core(source, target), core=core)
    return module, (torch.randn(1, 4, 8), torch.randn(1, 3, 8))


@_case
def one_channel_nhwc() -> Example:
    """One channel makes the dim order ambiguous, and the portable convolution refuses it."""
    layers = nn.Conv2d(1, 4, 3), nn.ReLU(), nn.Conv2d(4, 4, 3, groups=4)
    return nn.Sequential(*layers), (_image(1, 1, 10, 8),)


@_case
def nhwc_cat() -> Example:
    """ExecuTorch's cat kernel ignores the dim order."""

    def forward(a: nn.Module, b: nn.Module, x: Tensor) -> Tensor:
        return torch.cat([a(x), b(x)], dim=1)

    return Formula(forward, a=nn.Conv2d(3, 4, 1), b=nn.Conv2d(3, 2, 1)), (_image(1, 3, 4, 5),)


@_case
def maxpool_ceil() -> Example:
    """ceil_mode falls back to an int8 max pool that torch cannot run on so large a plane."""
    layers = nn.Conv2d(3, 4, 1), nn.MaxPool2d(3, 2, ceil_mode=True)
    return nn.Sequential(*layers), (_image(1, 3, 13, 13),)


@_case
def linear_large_bias() -> Example:
    """The bias is lost if the program runs on another core than it was compiled for."""
    layer = nn.Linear(16, 4)
    layer.bias = nn.Parameter(torch.tensor([3.0, -3.0, 1.5, -1.5]))
    return layer, (torch.rand(1, 16),)


@_case
def big_activations() -> Example:
    """A few weights, and megabytes of activations."""
    layers = nn.Conv2d(2, 64, 1), nn.ReLU(), nn.Conv2d(64, 2, 3)
    return nn.Sequential(*layers), (_image(1, 2, 192, 192),)


@_case
def nested_outputs() -> Example:
    """Outputs that are nested, repeated and passed through."""

    def forward(a: nn.Module, b: nn.Module, x: Tensor) -> dict[str, Any]:
        once, twice = a(x), b(x)
        return {"z": twice, "a": (once, [twice, x])}

    return Formula(forward, a=nn.Linear(6, 4), b=nn.Linear(6, 4)), (torch.randn(1, 6),)


@_case
def int64_bool_io() -> Example:
    """Once quantized, zeros_like and a comparison with 0 ignore the zero point."""

    def forward(table: nn.Module, fc: nn.Module, ids: Tensor, mask: Tensor) -> tuple[Tensor, ...]:
        scores = fc(table(ids))
        kept = torch.where(mask, scores, torch.zeros_like(scores))
        return kept.argmax(-1), kept > 0

    module = Formula(forward, table=nn.Embedding(10, 6), fc=nn.Linear(6, 4))
    return module, (torch.tensor([1, 7, 3]), torch.rand(3, 4) > 0.3)


@_case
def scalar_inputs() -> Example:
    """Python scalars are frozen at export, yet remain inputs of the program."""
    return Formula(lambda x, gain, dim: (x * gain).sum(dim)), (torch.randn(3, 4), 2.5, 1)


@_case
def gru_small() -> Example:
    """Leaves aten::linear, which has no portable kernel."""
    gru = nn.GRU(4, 4, batch_first=True)
    return Formula(lambda gru, x: gru(x)[0], gru=gru), (torch.randn(1, 2, 4),)


@_case
def dynamic_batch() -> Example:
    """For export with a batch of 1 to 8, where the stored sizes are upper bounds."""
    return nn.Sequential(nn.Linear(6, 4), nn.ReLU()), (torch.randn(3, 6),)


class Accumulator(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.fc = nn.Linear(4, 4).requires_grad_(False)
        self.total = nn.Buffer(torch.full((1, 4), 3.0))

    def forward(self, x: Tensor) -> Tensor:
        self.total.add_(self.fc(x))
        return self.total * 2.0


@_case
def stateful_accumulator() -> Example:
    """A mutable buffer's initial value is not stored in the program."""
    return Accumulator(), (torch.randn(1, 4),)


class Counter(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.total = nn.Buffer(torch.zeros(4))

    # Adding zero makes the output a tensor of its own, and not the buffer.
    def forward(self, x: Tensor) -> Tensor:
        return self.total.add_(x) + 0.0

    def load(self, x: Tensor) -> Tensor:
        return self.total.copy_(x) + 0.0


@_case
def two_methods_shared_state() -> Example:
    """For export as two methods, forward and load, that share one buffer."""
    return Counter(), (torch.arange(1.0, 5.0),)
