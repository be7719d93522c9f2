"""What goes into and comes out of a method, as NumPy arrays and Python scalars."""

from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from .method import TensorSpec

Array = NDArray[Any]
HostValue = Array | int | float | bool | str | None
Sample = Sequence[HostValue]  # The inputs of one call, or its outputs.
Samples = Sequence[Sample]


def numpy_dtype(name: str) -> np.dtype[Any]:
    return np.dtype(ml_dtypes.bfloat16 if name == "bfloat16" else name)


def is_float(array: Array) -> bool:
    return "float" in array.dtype.name


def portable(array: Array) -> Array:
    """For a .npy file, which has no bfloat16. A float32 holds one exactly."""
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array


def type_of(array: Array) -> str:
    return f"{array.dtype.name}{list(array.shape)}"


def pack(array: Array, dim_order: tuple[int, ...]) -> bytes:
    """The elements in the program's dim order, whatever the array's own strides are."""
    return array.transpose(dim_order).tobytes()


def unpack(spec: TensorSpec, data: bytes | bytearray | memoryview) -> Array:
    flat = np.frombuffer(bytearray(data[: spec.nbytes]), numpy_dtype(spec.dtype))
    stored = flat.reshape([spec.shape[dim] for dim in spec.dim_order])
    return stored.transpose([spec.dim_order.index(dim) for dim in range(len(spec.shape))])
