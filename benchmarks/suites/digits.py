"""Evaluates FOLDER's digits.pte on SAMPLES different images, and logs the call's time."""

import os
import time
from pathlib import Path

import torch
from torch.utils.data import DataLoader, Dataset

FOLDER, SAMPLES = Path(os.environ["FOLDER"]), int(os.environ["SAMPLES"])


class NoisyDigits(Dataset):
    def __init__(self):
        self.images, self.labels = torch.load(FOLDER / "held_out.pt")

    def __len__(self):
        return SAMPLES

    def __getitem__(self, number):
        row = number % len(self.labels)
        return self.images[row] + torch.rand(1, 8, 8) / 16, self.labels[row]


def test_top1(hil):
    loader = DataLoader(NoisyDigits(), batch_size=64)
    started = time.perf_counter()
    score = hil.evaluate(FOLDER / "digits.pte", loader, minimum=0.9)
    (FOLDER / "seconds").write_text(f"{time.perf_counter() - started}")
    assert score.samples == SAMPLES
