"""The flat values that go into and come out of a model, and their files. No pickles."""

import io
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

Leaf = torch.Tensor | int | float | bool | str | None
Samples = Sequence[Sequence[Leaf]]

_INDEX = "index"


def save_samples(samples: Samples) -> bytes:
    """An .npz whose array 'S_P' is position P of sample S. Its 'index' holds the scalars."""
    arrays: dict[str, Any] = {}
    index: list[list[object]] = [list(sample) for sample in samples]
    for number, sample in enumerate(samples):
        for position, leaf in enumerate(sample):
            if isinstance(leaf, torch.Tensor):
                arrays[f"{number}_{position}"] = as_array(leaf)
                index[number][position] = {"dtype": dtype_name(leaf)}
    arrays[_INDEX] = np.array(json.dumps(index))
    stream = io.BytesIO()
    np.savez(stream, **arrays)
    return stream.getvalue()


def load_samples(npz: bytes) -> list[list[Leaf]]:
    with np.load(io.BytesIO(npz), allow_pickle=False) as arrays:
        return [
            [
                torch.from_numpy(arrays[f"{number}_{position}"]).to(getattr(torch, leaf["dtype"]))
                if isinstance(leaf, dict)
                else leaf
                for position, leaf in enumerate(sample)
            ]
            for number, sample in enumerate(json.loads(str(arrays[_INDEX])))
        ]


def as_array(tensor: torch.Tensor) -> Any:
    # NumPy has no bfloat16, and float32 holds one exactly.
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).detach().numpy()


def dtype_name(tensor: torch.Tensor) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def copy_leaf(leaf: Any) -> Any:
    """Keeps a tensor's strides, which decide the program's dim order."""
    return leaf.detach().clone() if isinstance(leaf, torch.Tensor) else leaf
