"""The options of `compile` and `check`."""

import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import ConfigError, suggestion
from .structure import InputsLike

if TYPE_CHECKING:
    from .flows import Flow

_OPERATOR_NAME = re.compile(r"\w+::\w+(\.\w+)?|\w+Backend")


@dataclass(frozen=True)
class CompileOptions:
    flow: "str | Flow | None" = None
    calibration: Iterable[InputsLike] | None = None
    explicit_layout: bool = False
    dynamic_shapes: Any = None
    edge_config: Any = None
    backend_config: Any = None
    before_quantize: Sequence[Callable[..., Any]] | Callable[..., Any] = ()
    vela_ini: Path | str | None = None


@dataclass(frozen=True)
class CheckOptions:
    samples: Iterable[InputsLike] = ()
    perturb: int = 0
    min_sqnr_db: float | None = 10
    ops: Mapping[str, int] | None = None
    float_ops: str | Collection[str] = "report"

    def __post_init__(self) -> None:
        if not _is_count(self.perturb):
            raise ConfigError(f"perturb must be a count, not {self.perturb!r}")
        floor = self.min_sqnr_db
        if floor is not None and (not isinstance(floor, Real) or math.isnan(floor)):
            raise ConfigError(f"min_sqnr_db must be a number or None, not {floor!r}")
        if self.ops is not None and not (
            isinstance(self.ops, Mapping) and all(map(_is_count, self.ops.values()))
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


def _is_count(value: object) -> bool:
    return isinstance(value, Integral) and int(value) >= 0


def split_options(given: Mapping[str, Any], *kinds: Any) -> list[Any]:
    """An object of each of these dataclasses, from the keywords that are its fields."""
    homes = {one.name: kind for kind in kinds for one in fields(kind)}
    for name in given:
        if name not in homes:
            raise ConfigError(f"unknown option '{name}'. {suggestion(name, homes)}")
    return [kind(**{k: v for k, v in given.items() if homes[k] is kind}) for kind in kinds]
