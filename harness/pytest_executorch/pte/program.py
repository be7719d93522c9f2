"""A .pte, parsed."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ..errors import ConfigError
from ..fault import Origin
from .containers import Source, StoredTest, unwrap
from .ethos_u import NpuOperation, VelaEstimates
from .method import Method, TensorSpec, is_primitive
from .named_data import DataFile, load_data, missing_data, with_data
from .outputs import Output, returned_outputs
from .reader import read_methods
from .releases import changed_operators
from .values import Sample


@dataclass(frozen=True)
class Rewrite:
    """One thing that `adapt=True` changed."""

    module: str  # As in named_modules(), so the model itself is "".
    description: str

    def __str__(self) -> str:
        return f"module '{self.module}': {self.description}" if self.module else self.description


@dataclass(frozen=True)
class Compiled:
    """What a compilation knows that the .pte does not say."""

    flow: str
    is_quantized: bool
    outputs: list[Output]  # One for each value that the model returns.
    dynamic_dims: dict[int, list[int]]  # By input position.
    text_inputs: dict[int, str]  # By input position. The .pte holds None in their place.
    float_reasons: dict[int, str]  # By instruction: why it would not be int8.
    input_structure: Any  # These two are torch's, and only the frontend reads them.
    output_structure: Any
    vela_estimates: VelaEstimates | None = None
    vela_ini: Path | None = None  # The test's own, which defines the program's memory mode.
    npu_operations: dict[int, list[NpuOperation]] = field(default_factory=dict)  # By delegate.
    rewrites: tuple[Rewrite, ...] = ()
    kept_float: tuple[str, ...] = ()  # The modules that `keep_float` names.


@dataclass(frozen=True)
class Program:
    pte: bytes = field(repr=False)
    methods: dict[str, Method] = field(repr=False)
    compiled: Compiled | None = field(default=None, repr=False)  # None for a ready-made file.
    cpu: str | None = None  # What it was compiled for, if that is known.
    # By instruction of forward.
    origins: dict[int, Origin] = field(default_factory=dict, repr=False)
    tests: tuple[StoredTest, ...] = field(default=(), repr=False)  # Those of a .bpte.
    data: tuple[DataFile, ...] = field(default=(), repr=False)

    @classmethod
    def load(
        cls, source: "Program | Source", data: Source | Iterable[Source] | None = None
    ) -> "Program":
        """`data` is the .ptd, or several, that holds the program's external tensors."""
        if data is not None:
            return cls.load(source).with_data(load_data(data))
        if isinstance(source, Program):
            return source
        if not isinstance(source, Source):
            raise ConfigError(
                f"expected a program, a .pte path or bytes, not a {type(source).__name__}. "
                "To run a model, compile it first."
            )
        found = unwrap(source)
        methods = read_methods(found.pte, found.name) if found.name else read_methods(found.pte)
        return cls(found.pte, methods, tests=found.tests)

    def with_data(self, files: tuple[DataFile, ...]) -> "Program":
        return replace(self, methods=with_data(self.methods, files), data=files) if files else self

    @property
    def external(self) -> dict[str, TensorSpec]:
        """The tensors that a .ptd holds, by their key."""
        return {key: spec for one in self.methods.values() for key, spec in one.external.items()}

    @property
    def file_bytes(self) -> int:
        """The size of the .pte and of each .ptd."""
        return len(self.pte) + sum(len(file.ptd) for file in self.data)

    def require_runnable(self, method: Method) -> None:
        if obstacle := self._obstacles[method.name]:
            raise ConfigError(obstacle)

    @cached_property
    def _obstacles(self) -> dict[str, str | None]:
        methods = self.methods.items()
        return {name: changed_operators(one) or missing_data(one) for name, one in methods}

    @property
    def kernels(self) -> list[str]:
        """Every operator that any method calls, sorted."""
        return sorted({name for method in self.methods.values() for name in method.operators})

    @property
    def operators(self) -> list[str]:
        """The kernels, primitive operators aside."""
        return [name for name in self.kernels if not is_primitive(name)]

    @property
    def backends(self) -> list[str]:
        methods = self.methods.values()
        return sorted({delegate.backend for method in methods for delegate in method.delegates})

    def outputs(self, method: Method) -> list[Output]:
        """What a run returns. A training method gives more than the model that it came from."""
        is_for_training = f"__et_training_gradients_index_{method.name}" in self.methods
        if self.compiled and not is_for_training:
            return self.compiled.outputs
        return returned_outputs(method)

    def stored_inputs(self, method: Method) -> list[Sample]:
        return [test.inputs for test in self.tests if test.method == method.name]

    def method(self, name: str = "forward") -> Method:
        if name not in self.methods:
            known = ", ".join(sorted(self.methods))
            raise ConfigError(f"the program has no method '{name}'. It has: {known}.")
        return self.methods[name]
