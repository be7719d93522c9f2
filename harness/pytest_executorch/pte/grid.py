"""The real numbers that a quantized tensor's codes stand for."""

from dataclasses import dataclass

import numpy as np

from .values import Array

CODE_TYPES = ("int8", "uint8", "int16")


@dataclass(frozen=True)
class Grid:
    scale: float
    zero_point: int
    lowest: int
    highest: int

    @property
    def limits(self) -> tuple[float, float]:
        low, high = (code - self.zero_point for code in (self.lowest, self.highest))
        return low * self.scale, high * self.scale

    def codes(self, values: Array, dtype: str) -> Array:
        """In float32 and by the inverse scale, as torch does, so that ties fall alike."""
        scaled = np.rint(values.astype(np.float32) * np.float32(1 / self.scale))
        found: Array = np.clip(scaled + self.zero_point, self.lowest, self.highest)
        return np.asarray(found).astype(dtype)


def real_values(codes: Array, scale: float, zero_point: int) -> Array:
    return np.asarray((codes.astype(np.float32) - zero_point) * np.float32(scale))
