import torch
from torch import nn


def test_conv(hil):
    image = torch.randn(1, 3, 8, 8).to(memory_format=torch.channels_last)
    hil.check(nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU()), (image,))


def test_float(hil):
    hil.check(nn.ReLU(), (torch.randn(2, 5),), flow="portable", perturb=2)


def test_run(hil):
    inputs = (torch.randn(1, 6),)
    hil.run(hil.compile(nn.Linear(6, 3), inputs), inputs)
