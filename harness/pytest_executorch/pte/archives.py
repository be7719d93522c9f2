"""Reads zip and .npy files, and allocates nothing on the word of a header."""

import io
import math
import zipfile
from typing import IO, Any

import numpy as np

from .containers import MAX_FILE_BYTES
from .values import Array


class BoundedZip(zipfile.ZipFile):
    """Raises ValueError if its members claim too much."""

    def __init__(self, stream: IO[bytes]) -> None:
        super().__init__(stream)
        if sum(member.file_size for member in self.infolist()) > MAX_FILE_BYTES:
            raise ValueError(f"unpacked, it is over the limit of {MAX_FILE_BYTES:,} bytes")

    def unpack(self, name: str) -> bytes:
        """Unlike `read`, it inflates no more than the member claims."""
        member = self.getinfo(name)
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(f"{name} is neither stored nor deflated")
        with self.open(member) as stream:
            return stream.read(member.file_size)


def read_npy(data: bytes) -> Array:
    """Raises ValueError, unless it is an array of numbers or text that is all there."""
    stream, npy = io.BytesIO(data), np.lib.format
    is_short = npy.read_magic(stream) == (1, 0)
    read_header: Any = npy.read_array_header_1_0 if is_short else npy.read_array_header_2_0
    try:
        shape, _, dtype = read_header(stream)
    except Exception as error:  # NumPy parses a header as Python, and raises nearly anything.
        raise ValueError(str(error).partition("\n")[0]) from None
    if dtype.hasobject:
        raise ValueError("Object arrays cannot be loaded, since they are pickles")
    if dtype.kind not in "biufcU":
        raise ValueError(f"its elements are {dtype}")
    claimed = math.prod(max(abs(size), 1) for size in shape) * max(dtype.itemsize, 1)
    if claimed > MAX_FILE_BYTES:
        raise ValueError(f"its shape {list(shape)} is over the limit of {MAX_FILE_BYTES:,} bytes")
    if math.prod(shape) * dtype.itemsize > len(data) - stream.tell():
        raise ValueError(f"it is truncated, and has too few bytes for its shape {list(shape)}")
    array: Array = npy.read_array(io.BytesIO(data), allow_pickle=False)
    return array.astype(array.dtype.newbyteorder("="), copy=False)
