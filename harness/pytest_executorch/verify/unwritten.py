"""Recognises elements that still hold the pattern that memory was filled with."""

import numpy as np

from ..protocol.script import POISON
from ..pte.method import DTYPES
from ..pte.tensors import RawTensor, RawValue


def unwritten_elements(value: RawValue) -> int:
    """Always 0 for the narrow number types, in which the pattern is an ordinary value."""
    if not isinstance(value, RawTensor):
        return 0
    dtype, width = DTYPES[value.spec.scalar_type]
    if width < 4 and dtype != "bool":
        return 0
    elements = np.frombuffer(value.data, np.uint8).reshape(-1, width)
    return int((elements == POISON).all(axis=1).sum())
