from pathlib import Path

import torch
from soft_clip_op import SoftClip
from torch import nn

KERNEL = Path(__file__).with_name("soft_clip.cpp")


def test_soft_clip(hil):
    model = nn.Sequential(nn.Linear(16, 16), SoftClip(), nn.Linear(16, 4))
    result = hil.check(model, (torch.randn(8, 16),), kernels=[KERNEL])
    assert result.kernels["my_ops::soft_clip.out"] == "custom"
