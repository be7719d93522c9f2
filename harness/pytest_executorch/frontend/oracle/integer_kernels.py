"""Lets ExecuTorch's Python operators run where torch's integer convolutions cannot."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch.nn import functional


@contextmanager
def exact_convolutions() -> Iterator[None]:
    """Torch has no dilation for int32, and is slow without. A double holds the sums exactly."""
    names = ("conv2d", "conv_transpose2d")
    widened = {name: partial(_in_doubles, getattr(functional, name)) for name in names}
    with patch.multiple(functional, **widened):  # type: ignore[call-overload]
        yield


def _in_doubles(convolve: Callable[..., Tensor], *args: Any, **kwargs: Any) -> Tensor:
    if not args or args[0].dtype != torch.int32:
        return convolve(*args, **kwargs)
    wide = (one.double() if isinstance(one, Tensor) else one for one in args)
    return convolve(*wide, **kwargs).long().int()  # By way of int64, so that a sum wraps.
