"""Plants one outlier channel in each of some networks, and sees whether the ranking finds it."""

import time
from itertools import pairwise
from random import Random
from statistics import median

import torch
from torch import nn

from models import networks
from pytest_executorch import Harness

NETWORKS = 50
CALIBRATION = 256


def planted(seed: int) -> tuple[nn.Module, list[tuple[torch.Tensor]], tuple[str, str]]:
    """With its calibration data, and the names of the module and its reader."""
    chance = Random(seed)
    torch.manual_seed(seed)
    is_image, widths = (
        seed % 2,
        [chance.choice((8, 12, 16, 24)) for _ in range(chance.randint(4, 7))],
    )
    layers = [
        nn.Conv2d(*pair, kernel := chance.choice((1, 3)), padding=kernel // 2)
        if is_image
        else nn.Linear(*pair)
        for pair in pairwise(widths)
    ]
    model = nn.Sequential()
    for layer in layers:
        nn.init.kaiming_normal_(layer.weight)
        model.extend([layer, *[nn.ReLU()] * (layer is not layers[-1] and chance.random() < 0.6)])
    at, factor = chance.randrange(len(layers) - 1), 10 ** chance.uniform(1.5, 3.3)
    channel = chance.randrange(widths[at + 1])
    with torch.no_grad():
        layers[at].weight[channel] *= factor
        layers[at].bias[channel] *= factor
        layers[at + 1].weight[:, channel] /= factor
    shape = (1, widths[0], 8, 8) if is_image else (8, widths[0])
    layout = torch.channels_last if is_image else torch.contiguous_format
    data = [(torch.randn(shape).to(memory_format=layout),) for _ in range(16)]
    names = {module: name for name, module in model.named_children()}
    return model, data, (names[layers[at]], names[layers[at + 1]])


def timed(harness: Harness, name: str, count: int) -> None:
    model, inputs = getattr(networks, name)()
    data, passes = networks.inputs_like(inputs, count), []
    for _ in range(3):
        started = time.process_time()
        with torch.no_grad():
            for sample in data:
                model(*sample)
        passes.append(time.process_time() - started)
    started = time.process_time()
    rows = harness.sensitivity(model, inputs, calibration=data)
    seconds = time.process_time() - started
    each = seconds / len(rows) / median(passes)
    print(f"{name}, {count} samples: {seconds:.1f} s for {len(rows)} rows, {each:.1f} passes each")


def main() -> None:
    torch.set_num_threads(1)
    harness, found, named = Harness("corstone-300", launcher="none"), 0, 0
    for seed in range(100, 100 + NETWORKS):
        model, data, culprits = planted(seed)
        first = harness.sensitivity(model, data[0], calibration=data)[0]
        found += first.module in culprits
        named += first.module in culprits and first.cause == "channel"
    print(f"First in {found} of {NETWORKS} networks, and for the channel in {named}.")
    for name, count in (("ds_cnn", 16), ("ds_cnn", CALIBRATION), ("resnet8", CALIBRATION)):
        timed(harness, name, count)


if __name__ == "__main__":
    main()
