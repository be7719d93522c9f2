"""Between torch's tensors and the NumPy arrays that the rest of the harness works on."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch

from ...errors import ConfigError
from ...pte.values import Array, HostValue, numpy_dtype

TorchValue = torch.Tensor | int | float | bool | str | None


def to_numpy(value: Any) -> HostValue:
    """It shares the tensor's memory."""
    if not isinstance(value, torch.Tensor):
        if not isinstance(value, int | float | str | np.ndarray | None):
            raise ConfigError(f"a program's values are tensors and scalars, not {value!r:.60}")
        return value
    if value.dtype == torch.bfloat16:
        return value.detach().view(torch.int16).numpy().view(numpy_dtype("bfloat16"))
    try:
        return value.numpy(force=True)
    except TypeError as error:
        raise ConfigError(f"no program can hold this tensor: {error}") from None


def to_sample(values: Iterable[Any]) -> list[HostValue]:
    return [to_numpy(value) for value in values]


def to_torch(value: HostValue) -> TorchValue:
    """It shares the array's memory."""
    if not isinstance(value, np.ndarray):
        return value
    if value.dtype.name == "bfloat16":
        return torch.from_numpy(value.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(value)


def copied(value: Any) -> Any:
    """Keeps a tensor's strides, which decide the program's dim order."""
    return value.detach().clone() if isinstance(value, torch.Tensor) else value


def like(value: torch.Tensor, content: Array) -> torch.Tensor:
    """The content, laid out as the value is."""
    replacement = to_torch(np.array(content))
    assert isinstance(replacement, torch.Tensor)
    return torch.empty_like(value).copy_(replacement)
