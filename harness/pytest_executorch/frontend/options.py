"""The options of `compile`, `evaluate` and `check`: as keywords for editors, and parsed."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

from ..config.kernel_files import KernelFiles, kernel_paths
from ..errors import ConfigError, suggestion
from ..pte.containers import Source
from ..verify.compare import Tolerance
from ..verify.criteria import Criteria, is_count

if TYPE_CHECKING:
    from .compiler.flows import Flow
    from .graph.structure import InputsLike

_Pass = Callable[..., object]


class CompileKeywords(TypedDict, total=False):
    flow: "str | Flow | None"
    calibration: object  # A list of inputs, a DataLoader or a Dataset.
    explicit_layout: bool
    dynamic_shapes: object
    edge_config: object
    backend_config: object
    before_quantize: Sequence[_Pass] | _Pass
    vela_ini: Path | str | None
    int8_io: bool
    method: str | None
    adapt: bool
    keep_float: Collection[str | type] | str | type
    feedback: Mapping[int, int] | None


class EvaluateKeywords(CompileKeywords, total=False):
    reference: object
    data: Source | Iterable[Source] | None
    kernels: KernelFiles
    qtol: float | None
    atol: float | None
    rtol: float | None
    min_sqnr_db: float | None
    ops: Mapping[str, int] | None
    float_ops: str | Collection[str]


class CheckKeywords(EvaluateKeywords, total=False):
    samples: "Iterable[InputsLike]"
    perturb: int
    expected: object


@dataclass(frozen=True)
class CompileOptions:
    flow: "str | Flow | None" = None
    calibration: object = None
    explicit_layout: bool = False
    dynamic_shapes: Any = None
    edge_config: Any = None
    backend_config: Any = None
    before_quantize: Sequence[_Pass] | _Pass = ()
    vela_ini: Path | str | None = None
    int8_io: bool = False
    method: str | None = None
    adapt: bool = False
    keep_float: Collection[str | type] | str | type = ()
    feedback: Mapping[int, int] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.adapt, bool):
            raise ConfigError(f"adapt must be True or False, not {self.adapt!r:.60}")
        if self.adapt:  # It chooses the layout.
            vars(self).update(explicit_layout=False)


@dataclass(frozen=True)
class Options:
    given: Mapping[str, object]  # The keywords themselves.
    compiling: CompileOptions
    criteria: Criteria
    kernels: Sequence[Path]
    samples: "Iterable[InputsLike]" = ()
    perturb: int = 0
    reference: object = None
    expected: object = None
    data: Source | Iterable[Source] | None = None

    def __post_init__(self) -> None:
        if not is_count(self.perturb):
            raise ConfigError(f"perturb must be a count, not {self.perturb!r}")

    def refuse(self, names: Iterable[str], reason: str) -> None:
        for name in names:
            if self.given.get(name) is not None:
                raise ConfigError(f"{name}= {reason}")


def parse_options(given: Mapping[str, Any], keywords: type = CheckKeywords) -> Options:
    def part(kind: Any, /, **others: object) -> Any:
        return kind(**{f.name: given[f.name] for f in fields(kind) if f.name in given} | others)

    if "calls" in given:
        raise ConfigError("calls= is for hil.run, since a check judges one method")
    for name in given:
        if name not in (known := keywords.__annotations__):
            raise ConfigError(f"unknown option '{name}'. {suggestion(name, known)}")
    options: Options = part(
        Options,
        given=given,
        compiling=part(CompileOptions),
        criteria=part(Criteria, tolerance=part(Tolerance)),
        kernels=kernel_paths(given.get("kernels")),
    )
    return options


def repeatable(given: Mapping[str, object]) -> Any:
    """The same keywords. A generator of samples could be read only once."""
    return {name: list(one) if isinstance(one, Iterator) else one for name, one in given.items()}
