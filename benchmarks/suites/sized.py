"""TESTS different linear layers, each WIDTH wide. Logs the process's memory after each."""

import os
from pathlib import Path

import psutil
import pytest
import torch

WIDTH = int(os.environ["WIDTH"])


@pytest.mark.parametrize("number", range(int(os.environ["TESTS"])))
def test_linear(hil, number):
    torch.manual_seed(number)
    hil.check(torch.nn.Linear(1000, WIDTH), (torch.randn(1, 1000),))
    with Path(os.environ["MEMORY_LOG"]).open("a") as log:
        print(psutil.Process().memory_info().rss, file=log)
