"""1,000 samples of a network of over 85 million instructions, with the default timeout."""

import time

import psutil
import torch
from torch import nn

from pytest_executorch import Harness


def main() -> None:
    torch.manual_seed(0)
    layers = (nn.Conv2d(16, 64, 3, padding=1), nn.ReLU(), nn.Conv2d(64, 32, 3, padding=1))
    model = nn.Sequential(*layers, nn.AvgPool2d(32))
    image = torch.randn(1, 16, 32, 32).to(memory_format=torch.channels_last)
    with Harness("corstone-300", launcher="qemu") as harness:
        for count in (10, 1000):
            started = time.perf_counter()
            result = harness.check(model, (image,), perturb=count - 1)
            print(
                f"{len(result.sample_outputs):>5} samples of {result.metrics.cost:,} instructions "
                f"passed in {time.perf_counter() - started:.0f} s; "
                f"{psutil.Process().memory_info().rss >> 20} MB resident",
                flush=True,
            )


if __name__ == "__main__":
    main()
