"""What a test asks of a program, beside right outputs."""

import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from numbers import Integral, Real

from ..errors import ConfigError
from .compare import Tolerance

DEFAULT_SQNR_DB = 10

_OPERATOR_NAME = re.compile(r"\w+::\w+(\.\w+)?|\w+Backend")


def is_count(value: object) -> bool:
    return isinstance(value, Integral) and int(value) >= 0


@dataclass(frozen=True)
class Criteria:
    tolerance: Tolerance = field(default_factory=Tolerance)
    min_sqnr_db: float | None = DEFAULT_SQNR_DB
    ops: Mapping[str, int] | None = None
    float_ops: str | Collection[str] = "report"
    most_judged: int | None = None  # Of the samples that drift, the furthest off. None judges all.

    def __post_init__(self) -> None:
        floor = self.min_sqnr_db
        if floor is not None and (not isinstance(floor, Real) or math.isnan(floor)):
            raise ConfigError(f"min_sqnr_db must be a number or None, not {floor!r}")
        if self.ops is not None and not (
            isinstance(self.ops, Mapping) and all(map(is_count, self.ops.values()))
        ):
            raise ConfigError("ops must map names to counts, as in {'aten::convolution': 0}")
        if not isinstance(self.float_ops, Collection) or (
            isinstance(self.float_ops, str) and self.float_ops not in ("report", "forbid")
        ):
            raise ConfigError(
                f"float_ops must be 'report', 'forbid' or a list of names, not {self.float_ops!r}"
            )
        for name in (*(self.ops or ()), *(self.allowed_float_ops or ())):
            if not isinstance(name, str) or not _OPERATOR_NAME.fullmatch(name):
                raise ConfigError(
                    f"{name!r} is not an operator's name, such as 'aten::convolution' or "
                    "'aten::add.out', nor a delegate's, such as 'EthosUBackend'"
                )

    @property
    def allowed_float_ops(self) -> Collection[str] | None:
        """None allows any."""
        if isinstance(self.float_ops, str):
            return None if self.float_ops == "report" else ()
        return self.float_ops

    def require_float_reference(self, is_there: bool) -> None:
        """A limit that the test chose must not go unchecked."""
        if not is_there and self.min_sqnr_db not in (None, DEFAULT_SQNR_DB):
            raise ConfigError(
                "min_sqnr_db judges a quantized model against its float one, and this check does "
                "not have both. Pass the float model as reference=, or leave min_sqnr_db out."
            )
