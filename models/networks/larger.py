"""Networks that take longer to compile or to run."""

from torch import Tensor, nn

from ..building import Example, Formula, seeded
from .data import signal
from .layers import classifier, conv_norm
from .weights import conditioned

# Expansion, blocks, and the first block's stride.
_MOBILENET_V2_STAGES = ((1, 1, 1), (6, 2, 2), (6, 3, 2), (6, 4, 2), (6, 3, 1), (6, 3, 2), (6, 1, 1))


@seeded()
def mobilenet_v2() -> Example:
    """All 17 blocks at a microcontroller's size: width 0.35, 96x96 pixels, 10 classes."""
    layers = mobilenet_v2_features(16, (8, 8, 16, 24, 32, 56, 112))
    return conditioned(nn.Sequential(*layers, classifier(3, 1280, 10)), 1, 3, 96, 96)


def mobilenet_v2_features(width: int, stage_widths: tuple[int, ...]) -> list[nn.Module]:
    layers: list[nn.Module] = [*conv_norm(3, width, 3, stride=2), nn.ReLU6()]
    stages = zip(stage_widths, _MOBILENET_V2_STAGES, strict=True)
    for channels, (expansion, blocks, stride) in stages:
        for block in range(blocks):
            layers.append(InvertedResidual(width, channels, expansion, 1 if block else stride))
            width = channels
    return [*layers, *conv_norm(width, 1280, 1), nn.ReLU6()]


@seeded()
def lstm() -> Example:
    """Classifies 6 time steps of 10 features by the last hidden state."""

    def forward(recurrent: nn.Module, head: nn.Module, x: Tensor) -> Tensor:
        states, _ = recurrent(x)
        return head(states[:, -1])

    module = Formula(forward, recurrent=nn.LSTM(10, 24, batch_first=True), head=nn.Linear(24, 6))
    return conditioned(module, 1, 6, 10)


@seeded()
def speech_conv1d() -> Example:
    """Scores 29 letters for every second frame of 40 mel bands. Int8 needs the explicit layout."""
    layers: list[nn.Module] = [nn.Conv1d(40, 48, 5, stride=2, padding=2), nn.ReLU()]
    for dilation in 1, 2, 4:
        depthwise = nn.Conv1d(48, 48, 5, padding=2 * dilation, dilation=dilation, groups=48)
        layers += [depthwise, nn.Conv1d(48, 48, 1), nn.ReLU()]
    return conditioned(nn.Sequential(*layers, nn.Conv1d(48, 29, 1)), 1, 40, 64)


@seeded()
def small_transformer() -> Example:
    """Two encoder and two decoder layers, with a causal mask. For the portable flow."""

    def forward(core: nn.Module, source: Tensor, target: Tensor) -> Tensor:
        mask = nn.Transformer.generate_square_subsequent_mask(target.shape[1])
        return core(source, target, tgt_mask=mask, tgt_is_causal=True)

    core = nn.Transformer(16, 2, 2, 2, 32, dropout=0.0, batch_first=True)
    return Formula(forward, core=core).eval(), (signal(1, 6, 16), signal(1, 4, 16))


class InvertedResidual(nn.Module):
    def __init__(self, inputs: int, outputs: int, expansion: int, stride: int) -> None:
        super().__init__()
        wide = inputs * expansion
        expand = [*conv_norm(inputs, wide, 1), nn.ReLU6()] if expansion > 1 else []
        self.body = nn.Sequential(
            *expand,
            *conv_norm(wide, wide, 3, stride, groups=wide),
            nn.ReLU6(),
            *conv_norm(wide, outputs, 1),
        )
        self.has_shortcut = stride == 1 and inputs == outputs

    def forward(self, x: Tensor) -> Tensor:
        return x + self.body(x) if self.has_shortcut else self.body(x)
