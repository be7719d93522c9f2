"""Models that break a rule, each with the same model after the way out that the failure gives."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn import Conv2d, ConvTranspose2d, Linear


class Apply(nn.Module):
    """Calls function(*layers, *inputs)."""

    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, *inputs):
        return self.function(*self.layers, *inputs)


def last(*shape):
    return torch.randn(shape).to(memory_format=torch.channels_last)


def with_weights_of(layer, made, extra=(0, 0, 0, 0)):
    made.weight.data, made.bias.data = F.pad(layer.weight.data, extra), layer.bias.data
    return made


def pool_on_a_plain_image():
    model, x = nn.Sequential(Conv2d(3, 4, 3), nn.ReLU(), nn.MaxPool2d(2)), torch.randn(1, 3, 8, 8)
    return "pool-layout", (model, x), (model, x.to(memory_format=torch.channels_last))


def camera_frame():
    def mended(conv, x):
        return conv(x.permute(0, 3, 1, 2).clone(memory_format=torch.channels_last))

    conv, x = Conv2d(3, 4, 3), torch.rand(1, 8, 8, 3)
    wrong = Apply(lambda conv, x: conv(x.permute(0, 3, 1, 2)), conv)
    return "convolution-layout", (wrong, x), (Apply(mended, conv), x)


def after_a_convolution(rule, step, *layers):
    def case():
        made, x = [Conv2d(3, 4, 3), *(make() for make in layers)], last(1, 3, 7, 8)
        wrong = Apply(lambda conv, *rest: step(*rest[:-1], conv(rest[-1])), *made)
        mended = Apply(lambda conv, *rest: step(*rest[:-1], conv(rest[-1]).contiguous()), *made)
        return rule, (wrong, x), (mended, x)

    return case


def sum_of_two_layouts():
    conv, inputs = Conv2d(3, 4, 1), (last(1, 3, 5, 6), torch.randn(1, 4, 5, 6))
    wrong = Apply(lambda conv, x, y: conv(x) + y, conv)
    mended = Apply(lambda conv, x, y: conv(x).contiguous() + y, conv)
    return "elementwise-layout", (wrong, *inputs), (mended, *inputs)


def maximum_of_images():
    inputs = last(1, 4, 5, 6), last(1, 4, 5, 6)
    mended = Apply(lambda x, y: torch.maximum(x.contiguous(), y.contiguous()))
    return "extreme-layout", (Apply(torch.maximum), *inputs), (mended, *inputs)


def maximum_by_channel():
    inputs = torch.randn(1, 4, 5, 6), torch.randn(1, 4, 1, 1)
    mended = Apply(lambda x, y: torch.maximum(x.flatten(-2), y.flatten(-2)).reshape(x.shape))
    return "extreme-broadcast", (Apply(torch.maximum), *inputs), (mended, *inputs)


def pad_that_crops():
    fc, x = Linear(8, 8), torch.randn(3, 8)
    wrong = Apply(lambda fc, x: F.pad(fc(x), (0, -2)), fc)
    return "negative-pad", (wrong, x), (Apply(lambda fc, x: fc(x).contiguous()[..., :-2], fc), x)


def one_row_strided():
    conv, x = Conv2d(4, 8, (1, 3), (1, 2), (0, 1)), last(1, 4, 1, 16)
    taller = with_weights_of(conv, Conv2d(4, 8, (1, 3), (2, 2), (0, 1)))
    mended = Apply(lambda conv, x: conv(F.pad(x, (0, 0, 0, 1))), taller)
    return "one-row-remainder", (conv, x), (mended, x)


def one_row_padded_in_height():
    conv, x = Conv2d(4, 8, (1, 3), 1, 1), last(1, 4, 1, 16)
    unpadded = with_weights_of(conv, Conv2d(4, 8, (1, 3), 1, (0, 1)))
    mended = Apply(lambda conv, x: conv(F.pad(x, (0, 0, 1, 1))), unpadded)
    return "one-row-edge", (conv, x), (mended, x)


def transposed_past_its_output():
    conv, x = ConvTranspose2d(4, 4, 3, 2, 2), last(1, 4, 5, 5)
    taller = with_weights_of(conv, ConvTranspose2d(4, 4, (4, 3), 2, 2), (0, 0, 0, 1))
    mended = Apply(lambda conv, x: conv(x).contiguous()[:, :, :7], taller)
    return "transposed-extra-rows", (conv, x), (mended, x)


def transposed_along_one_row():
    conv, x = ConvTranspose2d(4, 4, 1, (1, 2)), last(1, 4, 1, 9)
    wider = with_weights_of(conv, ConvTranspose2d(4, 4, (1, 2), (1, 2)), (0, 1, 0, 0))
    mended = Apply(lambda conv, x: conv(x).contiguous()[..., :17], wider)
    return "transposed-scratch", (conv, x), (mended, x)


MENDED = {
    **{
        case.__name__: case
        for case in (
            *(pool_on_a_plain_image, camera_frame, sum_of_two_layouts, maximum_of_images),
            *(maximum_by_channel, pad_that_crops, one_row_strided, one_row_padded_in_height),
            *(transposed_past_its_output, transposed_along_one_row),
        )
    },
    "linear": after_a_convolution("linear-layout", lambda fc, x: fc(x), lambda: Linear(6, 5)),
    "permute": after_a_convolution("transpose-layout", lambda x: x.permute(0, 2, 3, 1)),
    "softmax": after_a_convolution("softmax-layout", lambda x: x.softmax(-1)),
    "cat": after_a_convolution("portable-along", lambda x: torch.cat([x, x], 1)),
}
