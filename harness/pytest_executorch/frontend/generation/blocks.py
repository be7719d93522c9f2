"""What networks are made of. An image is (N, C, H, W), and a signal is (N, C, length)."""

from collections.abc import Mapping

from .draft import Block, Draft

_ACTIVATIONS = (
    "ReLU ReLU ReLU ReLU6 Hardtanh Sigmoid Tanh SiLU GELU Hardswish Hardsigmoid LeakyReLU"
)


def _spatial(draft: Draft, kind: str) -> str:
    return f"{kind}{len(draft.shape) - 2}d"


def _width(draft: Draft) -> int:
    return draft.pick(2, 3, 4, 4, 5, 6, 8, 8, 12, 16, 20)


def _sizes(draft: Draft, *choices: int) -> int | tuple[int, int]:
    """Mostly square."""
    is_oblong = len(draft.shape) == 4 and draft.happens(0.2)
    return (draft.pick(*choices), draft.pick(*choices)) if is_oblong else draft.pick(*choices)


def _keeping_size(draft: Draft, channels: int) -> str:
    kernel = draft.pick(1, 3, 3)
    kind = _spatial(draft, "Conv")
    return draft.layer(kind, draft.channels, channels, kernel, padding=kernel // 2)


def _finished(draft: Draft, line: str, channels: int) -> str:
    lines = [line]
    if draft.happens(0.2):
        lines.append(draft.apply(_spatial(draft, "BatchNorm"), channels))
    if draft.happens(0.6):
        lines.append(draft.apply(draft.pick("ReLU", "ReLU", "ReLU6")))
    return "\n".join(lines)


def convolution(draft: Draft) -> str:
    given, made = draft.channels, _width(draft)
    kernel, stride = _sizes(draft, 1, 2, 3, 3, 3, 5), _sizes(draft, 1, 1, 1, 2, 2, 3)
    padding: object = draft.pick(0, _sizes(draft, 0, 1, 1, 2))
    if len(draft.shape) == 4 and draft.shape[2] == 1:
        kernel, stride = (1, draft.pick(2, 3, 3, 5, 7)), (1, draft.pick(1, 1, 2, 2, 3, 4))
        padding = (draft.pick(0, 0, 0, 0, 1), draft.pick(0, 0, 1, 1, 2, 3))
    options: dict[str, object] = {"stride": stride, "padding": padding}
    match draft.pick(*["plain"] * 6, "depthwise", "depthwise", "grouped", "dilated", "same"):
        case "depthwise":
            made, options["groups"] = given * draft.pick(1, 1, 1, 2), given
        case "grouped":
            made, options["groups"] = 2 * made, 2
        case "dilated":
            options["dilation"] = 2
        case "same":
            options = {"padding": "same"}
    if draft.happens(0.2):
        options["bias"] = False
    line = draft.apply(_spatial(draft, "Conv"), given, made, kernel, **options)
    return _finished(draft, line, made)


def transposed_convolution(draft: Draft) -> str:
    made, kind = _width(draft), _spatial(draft, "ConvTranspose")
    kernel, stride = _sizes(draft, 1, 2, 2, 3, 3, 4), _sizes(draft, 1, 2, 2, 2, 3)
    options = {"stride": stride, "padding": _sizes(draft, 0, 0, 1, 1, 2)}
    if draft.happens(0.15):
        options["output_padding"] = 1
    return _finished(draft, draft.apply(kind, draft.channels, made, kernel, **options), made)


def pool(draft: Draft) -> str:
    kind = _spatial(draft, draft.pick("MaxPool", "MaxPool", "AvgPool"))
    kernel, stride, padding = draft.pick((2, 2, 0), (2, 2, 0), (3, 2, 1), (3, 1, 1), (3, 2, 0))
    if len(draft.shape) == 4 and draft.shape[2] == 1:
        return draft.apply(kind, (1, kernel), (1, stride), (0, padding))
    return draft.apply(kind, kernel, stride, padding)


def global_pool(draft: Draft) -> str:
    if draft.happens(0.5):
        return f"x = x.mean({tuple(range(2, len(draft.shape)))})"
    return draft.apply(_spatial(draft, "AdaptiveAvgPool"), 1) + "\nx = x.flatten(1)"


def upsampling(draft: Draft) -> str:
    return draft.apply("Upsample", scale_factor=2)


def pad(draft: Draft) -> str:
    amounts = tuple(draft.pick(0, 0, 1, 1, 2, 2, -1) for _ in range(2 * len(draft.shape) - 4))
    return f"x = F.pad(x, {amounts})"


def residual(draft: Draft) -> str:
    total = f"x + {_keeping_size(draft, draft.channels)}(x)"
    return f"x = {total}" if draft.happens(0.5) else f"x = torch.relu({total})"


def branches(draft: Draft) -> str:
    made = _width(draft)
    first, second = (f"{_keeping_size(draft, made)}(x)" for _ in range(2))
    return "x = " + draft.pick(
        f"torch.cat([{first}, {second}], 1)",
        f"torch.cat([{first}, {second}], 1)",
        f"{first} + {second}",
        f"{first} * torch.sigmoid({second})",
        f"torch.{draft.pick('maximum', 'minimum')}({first}, {second})",
    )


def squeeze_and_excite(draft: Draft) -> str:
    squeeze = draft.layer(_spatial(draft, "AdaptiveAvgPool"), 1)
    excite = draft.layer(_spatial(draft, "Conv"), draft.channels, draft.channels, 1)
    return f"x = x * torch.{draft.pick('sigmoid', 'relu')}({excite}({squeeze}(x)))"


def activation(draft: Draft) -> str:
    return draft.apply(draft.pick(*_ACTIVATIONS.split()))


def softmax(draft: Draft) -> str:
    return f"x = x.softmax({draft.pick(-1, -1, 1)})"


def permute(draft: Draft) -> str:
    if len(draft.shape) == 3:
        return "x = x.transpose(1, 2)"
    return "x = x." + draft.pick("permute(0, 2, 3, 1)", "permute(0, 3, 1, 2)", "transpose(2, 3)")


def reshape(draft: Draft) -> str:
    """Between an image and a signal."""
    if len(draft.shape) == 3:
        return "x = x.unsqueeze(2)"
    return draft.pick("x = x.flatten(2)", "x = x.flatten(2).transpose(1, 2)")


def linear(draft: Draft) -> str:
    return draft.apply("Linear", draft.shape[-1], _width(draft), bias=draft.happens(0.85))


def classifier(draft: Draft) -> str:
    features = draft.channels * draft.shape[2] * (*draft.shape, 1)[3]
    return "x = x.flatten(1)\n" + draft.apply("Linear", features, draft.pick(2, 3, 5, 10))


def layer_norm(draft: Draft) -> str:
    return draft.apply("LayerNorm", draft.shape[-1])


def linear_residual(draft: Draft) -> str:
    return f"x = x + {draft.layer('Linear', draft.shape[-1], draft.shape[-1])}(x)"


def attention(draft: Draft) -> str:
    made = draft.pick(4, 6, 8)
    query, key, value = (draft.layer("Linear", draft.shape[-1], made) for _ in range(3))
    scale = f" * {made**-0.5:.3}" if draft.happens(0.5) else ""
    return (
        f"scores = {query}(x) @ {key}(x).transpose(1, 2){scale}\n"
        f"x = scores.softmax(-1) @ {value}(x)"
    )


_SPATIAL: dict[Block, int] = {convolution: 14, transposed_convolution: 2, pool: 4, pad: 2}
_SPATIAL |= {residual: 3, branches: 3, squeeze_and_excite: 1, activation: 4, softmax: 1}
_SPATIAL |= {permute: 1, reshape: 1, linear: 1, global_pool: 1}

# How often each is drawn, by the rank of its input.
BLOCKS: Mapping[int, Mapping[Block, int]] = {
    4: {**_SPATIAL, upsampling: 1},
    3: {**_SPATIAL, transposed_convolution: 1, permute: 3, linear: 3, attention: 3, layer_norm: 1},
    2: {linear: 6, activation: 4, linear_residual: 2, layer_norm: 1, softmax: 1},
}
