"""Networks as their authors write them, with nothing done for ExecuTorch's sake."""

import torch
from torch import nn


def double_convolution(given, made):
    return nn.Sequential(
        *(nn.Conv2d(given, made, 3, padding=1, bias=False), nn.BatchNorm2d(made), nn.ReLU(True)),
        *(nn.Conv2d(made, made, 3, padding=1, bias=False), nn.BatchNorm2d(made), nn.ReLU(True)),
    )


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = double_convolution(3, 8), double_convolution(8, 16)
        self.bottom, self.pool = double_convolution(16, 32), nn.MaxPool2d(2)
        self.up_second, self.after_second = (
            nn.ConvTranspose2d(32, 16, 2, 2),
            double_convolution(32, 16),
        )
        self.up_first, self.after_first = nn.Upsample(scale_factor=2), double_convolution(24, 8)
        self.head = nn.Conv2d(8, 2, 1)

    def forward(self, x):
        first = self.first(x)
        second = self.second(self.pool(first))
        x = self.bottom(self.pool(second))
        x = self.after_second(torch.cat([second, self.up_second(x)], 1))
        return self.head(self.after_first(torch.cat([first, self.up_first(x)], 1)))


def sensor_network():
    return nn.Sequential(
        *(nn.Conv1d(6, 16, 7, stride=2, padding=3), nn.BatchNorm1d(16), nn.LeakyReLU()),
        *(
            nn.MaxPool1d(2),
            nn.Conv1d(16, 32, 5, padding="same"),
            nn.BatchNorm1d(32),
            nn.Hardswish(),
        ),
        *(nn.Dropout(), nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(32, 6)),
    )


class KeywordSpotter(nn.Module):
    """On 49 frames of 10 coefficients."""

    def __init__(self):
        super().__init__()
        self.gru, self.head = nn.GRU(10, 32, batch_first=True), nn.Linear(32, 12)

    def forward(self, x):
        outputs, _ = self.gru(x)
        return self.head(outputs[:, -1])
