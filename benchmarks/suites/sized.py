"""TESTS different linear layers, each WIDTH wide. Logs the process's memory after each."""

import os
from pathlib import Path

import pytest
import torch

WIDTH = int(os.environ["WIDTH"])


@pytest.mark.parametrize("number", range(int(os.environ["TESTS"])))
def test_linear(hil, number):
    torch.manual_seed(number)
    hil.check(torch.nn.Linear(1000, WIDTH), (torch.randn(1, 1000),))
    resident_pages = int(Path("/proc/self/statm").read_text().split()[1])
    with Path(os.environ["MEMORY_LOG"]).open("a") as log:
        print(resident_pages * os.sysconf("SC_PAGE_SIZE"), file=log)
