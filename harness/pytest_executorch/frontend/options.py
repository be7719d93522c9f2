"""The options of `compile` and `check`."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import ConfigError, suggestion
from ..verify.criteria import DEFAULT_SQNR_DB, is_count
from .graph.structure import InputsLike

if TYPE_CHECKING:
    from .compiler.flows import Flow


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
    int8_io: bool = False
    method: str | None = None


@dataclass(frozen=True)
class CheckOptions:
    samples: Iterable[InputsLike] = ()
    perturb: int = 0
    min_sqnr_db: float | None = DEFAULT_SQNR_DB
    ops: Mapping[str, int] | None = None
    float_ops: str | Collection[str] = "report"
    reference: Any = None
    expected: Any = None
    data: Any = None
    kernels: Any = None
    method: str | None = None

    def __post_init__(self) -> None:
        if not is_count(self.perturb):
            raise ConfigError(f"perturb must be a count, not {self.perturb!r}")


def split_options(given: Mapping[str, Any], *kinds: Any) -> list[Any]:
    """An object of each of these dataclasses, from the keywords that are its fields."""
    known = {one.name for kind in kinds for one in fields(kind)}
    for name in given:
        if name not in known:
            raise ConfigError(f"unknown option '{name}'. {suggestion(name, known)}")
    return [
        kind(**{one.name: given[one.name] for one in fields(kind) if one.name in given})
        for kind in kinds
    ]
