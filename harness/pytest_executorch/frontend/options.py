"""The compile options."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

from .inputs import InputsLike

if TYPE_CHECKING:
    from .flows import Flow


class CompileKeywords(TypedDict, total=False):
    flow: "str | Flow | None"
    calibration: Iterable[InputsLike] | None
    explicit_layout: bool
    dynamic_shapes: Any
    edge_config: Any
    backend_config: Any
    before_quantize: Sequence[Callable[..., Any]] | Callable[..., Any]
    vela_ini: Path | str | None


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
