"""How much quantizing one module alone hurts a model's outputs."""

from dataclasses import dataclass
from typing import Literal

Cause = Literal["channel", "outlier", "clipping", "levels", "rounding"]


@dataclass(frozen=True)
class Sensitivity:
    module: str  # As in named_modules(). An input's row has a name such as "input 0".
    sqnr_db: float
    reason: str
    cause: Cause
    span: tuple[str, ...] = ()  # The modules that must be float for its result to stay so.

    @property
    def name(self) -> str:
        if not self.span:
            return self.module
        return f"module '{self.module}'" if self.module else "the model's own forward"

    def __str__(self) -> str:
        return f"{self.name}, {self.sqnr_db:.1f} dB: {self.reason}"
