"""For each rewrite, a model that needs it: its input's shape, and words that the rewrite says."""

import torch
import torch.nn.functional as F
from torch import nn


class Wired(nn.Module):
    """A function of the input, and of some modules."""

    def __init__(self, function, *modules):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(modules)

    def forward(self, x):
        return self.function(x, *self.parts)


def conv(given=3, made=4, kernel=3, **options):
    return nn.Conv2d(given, made, kernel, **options)


def after_conv(function):
    return Wired(lambda x, first: function(first(x)), conv())


def between(function, channels=4):
    return Wired(lambda x, first, last: last(function(first(x))), conv(), conv(channels, 2, 1))


def trained(norm):
    with torch.no_grad():
        for tensor in (norm.weight, norm.running_var):
            tensor.uniform_(0.5, 2)
        for tensor in (norm.bias, norm.running_mean):
            tensor.normal_()
    return norm


def sloped():
    prelu = nn.PReLU(4)
    nn.init.uniform_(prelu.weight, 0, 0.5)
    return prelu


MEAN = torch.tensor([0.4, 0.5, 0.3]).view(3, 1, 1)
IMAGE, SIGNAL, STEPS = (1, 3, 8, 8), (1, 4, 17), (1, 3, 6)

MODELS = {
    "conv1d": (
        lambda: nn.Sequential(nn.Conv1d(4, 6, 3), nn.ReLU(), nn.MaxPool1d(2)),
        SIGNAL,
        "one row",
    ),
    "avg_pool1d": (
        lambda: nn.Sequential(nn.Conv1d(4, 6, 3), nn.AvgPool1d(3, 2, 1)),
        SIGNAL,
        "one row",
    ),
    "transposed_1d": (lambda: nn.ConvTranspose1d(4, 3, 4, 2, 1), SIGNAL, "one row"),
    "unbatched": (conv, IMAGE[1:], None),
    "same": (lambda: conv(padding="same"), IMAGE, '"same" became'),
    "same_and_even": (lambda: conv(kernel=(2, 4), padding="same"), IMAGE, '"same" became'),
    "valid": (lambda: conv(padding="valid"), IMAGE, '"valid" became'),
    "row_remainder": (lambda: nn.Conv1d(4, 4, 3, 4), SIGNAL, "along the height"),
    "row_edge": (lambda: nn.Conv1d(4, 4, 5, 2, 2), SIGNAL, "along the height"),
    "padded_row": (lambda: conv(4, 4, (1, 3), padding=1), (1, 4, 1, 9), "step of its own"),
    "deep_padding": (lambda: conv(3, 3, 1, padding=2, groups=3), IMAGE, "step of its own"),
    "ceil_mode": (lambda: between(nn.MaxPool2d(3, 2, ceil_mode=True)), IMAGE, "ceil_mode"),
    "output_padding": (lambda: nn.ConvTranspose2d(3, 2, 3, 2, 1, 1), IMAGE, "zeros in its kernel"),
    "grouped_transposed": (
        lambda: nn.ConvTranspose2d(4, 6, 2, groups=2, dilation=2),
        (1, 4, 3, 3),
        "zeros in",
    ),
    "short_transposed": (lambda: nn.ConvTranspose2d(3, 2, 1, (2, 3)), IMAGE, "cropped"),
    "norm_after": (
        lambda: nn.Sequential(nn.Linear(6, 5), trained(nn.BatchNorm1d(5))),
        (4, 6),
        "layer before",
    ),
    "norm_before": (
        lambda: nn.Sequential(trained(nn.BatchNorm2d(3)), conv()),
        IMAGE,
        "layer after",
    ),
    "norm_after_groups": (
        lambda: nn.Sequential(nn.ConvTranspose2d(4, 6, 2, groups=2), trained(nn.BatchNorm2d(6))),
        (1, 4, 3, 3),
        "layer before",
    ),
    "norm_alone": (
        lambda: nn.Sequential(trained(nn.BatchNorm2d(3)), conv(padding=1)),
        IMAGE,
        "depthwise",
    ),
    "camera": (
        lambda: Wired(lambda x, c: c(((x / 255).permute(0, 3, 1, 2) - MEAN) / 0.25), conv()),
        (1, 8, 8, 3),
        "layer after",
    ),
    "hardswish": (lambda: between(nn.Hardswish(inplace=True)), IMAGE, "hardswish became a table"),
    "hardsigmoid": (lambda: between(nn.Hardsigmoid()), IMAGE, "hardsigmoid became a table"),
    "leaky_relu": (lambda: between(nn.LeakyReLU(0.2)), IMAGE, "leaky_relu became a table"),
    "spelled_out": (lambda: between(lambda x: x * F.relu6(x + 3) / 6), IMAGE, "became a table"),
    "where": (
        lambda: between(lambda x: torch.where(x > 0, x, x.exp() - 1)),
        IMAGE,
        "became a table",
    ),
    "clamp_off_zero": (lambda: between(lambda x: x.clamp(0.2, 0.9)), IMAGE, "clamp became a table"),
    "slopes": (lambda: nn.Sequential(conv(), sloped()), IMAGE, "negative half"),
    "cat": (lambda: between(lambda x: torch.cat([x, x.sigmoid()], 1), 8), IMAGE, None),
    "relu_before_cat": (
        lambda: Wired(lambda x, a, b: torch.cat([a(x).relu(), b(x)], 1), conv(), conv()),
        IMAGE,
        None,
    ),
    "maximum": (lambda: between(lambda x: torch.maximum(*x.chunk(2, 1)), 2), IMAGE, None),
    "minimum_by_channel": (
        lambda: between(lambda x: x.minimum(x.mean((2, 3), True))),
        IMAGE,
        "expanded",
    ),
    "gate_of_a_batch": (
        lambda: between(lambda x: x * x.mean((2, 3), True).sigmoid()),
        (2, 3, 6, 6),
        "expanded",
    ),
    "permute": (lambda: between(lambda x: x.transpose(1, 3), 6), IMAGE, "transpose"),
    "shuffle": (
        lambda: between(lambda x: x.view(1, 2, 2, 6, 6).transpose(1, 2).reshape(1, 4, 6, 6)),
        IMAGE,
        "transpose",
    ),
    "pixel_shuffle": (lambda: between(nn.PixelShuffle(2), 1), IMAGE, "transpose"),
    "flatten": (lambda: nn.Sequential(conv(), nn.Flatten(), nn.Linear(144, 5)), IMAGE, None),
    "tokens": (lambda: nn.Sequential(conv(), nn.Flatten(2), nn.Linear(36, 5)), IMAGE, "transpose"),
    "softmax_of_channels": (lambda: between(nn.Softmax(1)), IMAGE, None),
    "softmax_of_rows": (lambda: after_conv(nn.Softmax(-1)), IMAGE, "transpose"),
    "log_softmax": (lambda: nn.Sequential(nn.Linear(6, 9), nn.LogSoftmax(-1)), STEPS, "logarithm"),
    "crop": (lambda: between(lambda x: F.pad(x, (1, -2, -1, 2))), IMAGE, "became a slice"),
    "cropped_away": (
        lambda: between(lambda x: F.pad(x, (0, 0, 2, -1))),
        (1, 3, 3, 8),
        "became a slice",
    ),
    "padded_channels": (
        lambda: between(lambda x: F.pad(x, (1, 0, 0, 1, 1, 1), value=0.5), 6),
        IMAGE,
        None,
    ),
    "reflection": (lambda: conv(padding=1, padding_mode="reflect"), IMAGE, "choice of rows"),
    "nearest": (lambda: between(nn.Upsample(scale_factor=(2, 1.5))), IMAGE, "choice of rows"),
    "bilinear": (lambda: between(nn.UpsamplingBilinear2d(scale_factor=2)), IMAGE, "interpolation"),
    "uneven_pool": (lambda: between(nn.AdaptiveAvgPool2d(4)), IMAGE, "uneven windows"),
    "global_max": (lambda: between(nn.AdaptiveMaxPool2d(1)), IMAGE, None),
    "mean_of_steps": (
        lambda: Wired(lambda x, a: a(x).mean(1), nn.Linear(6, 8)),
        STEPS,
        "mean became",
    ),
    "max_of_steps": (
        lambda: Wired(lambda x, a: a(x).max(1).values, nn.Linear(6, 8)),
        STEPS,
        "amax became",
    ),
    "sum": (lambda: after_conv(lambda x: x.sum((1, 3))), IMAGE, "sum became"),
    "glu": (lambda: between(nn.GLU(1), 2), IMAGE, None),
    "matrix": (
        lambda: Wired(lambda x, a: x @ a.weight.T + a.bias, nn.Linear(6, 4)),
        STEPS,
        "linear layer",
    ),
    "layer_norm": (
        lambda: nn.Sequential(nn.Linear(6, 16), nn.LayerNorm(16)),
        STEPS,
        "sums, products",
    ),
    "attention": (
        lambda: Wired(lambda x, a: a(x, x, x, need_weights=False)[0], nn.MultiheadAttention(6, 2)),
        (5, 1, 6),
        "fused attention",
    ),
    "gru_cell": (lambda: Wired(lambda x, a: a(x, x.tanh()), nn.GRUCell(6, 6)), (2, 6), "its gates"),
    "lstm_cell": (
        lambda: Wired(lambda x, a: a(x, (x.tanh(), x)), nn.LSTMCell(6, 6)),
        (2, 6),
        "its gates",
    ),
    "gru": (lambda: nn.GRU(6, 4, batch_first=True, bidirectional=True), (1, 2, 6), "unrolled"),
    "lstm": (lambda: nn.LSTM(6, 4, num_layers=2, bias=False), (2, 1, 6), "unrolled"),
    "rnn": (lambda: nn.RNN(6, 4, nonlinearity="relu"), (2, 1, 6), "unrolled"),
    "argmax": (lambda: Wired(lambda x, a: a(x).argmax(-1), nn.Linear(6, 4)), STEPS, None),
}
