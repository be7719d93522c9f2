"""The installed executorch package, read as files: importing it takes seconds."""

import importlib.util
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Literal

from ...cache import digest
from ...errors import BuildError, ConfigError
from ...fault import Kind
from ...pte.method import is_primitive

KernelSet = Literal["portable", "quantized", "cortex_m"]

_KERNEL_LISTS: dict[KernelSet, str] = {
    "portable": "kernels/portable/functions.yaml",
    "quantized": "kernels/quantized/quantized.yaml",
    "cortex_m": "backends/cortex_m/ops/operators.yaml",
}
_LISTED_OPERATOR = re.compile(r"^- (?:op|func): *([\w:.]+)", re.MULTILINE)
_NAMESPACES = ("aten", "cortex_m", "dim_order_ops", "executorch_prim", "quantized_decomposed")


def is_foreign(operator: str) -> bool:
    """Whether it is in none of ExecuTorch's own namespaces."""
    return operator.partition("::")[0] not in _NAMESPACES


@dataclass(frozen=True)
class Wheel:
    root: Path

    @cached_property
    def version(self) -> str:
        found = re.search(r"__version__ = \W(\d+(?:\.\d+)+)", self._version_file)
        if found is None:
            raise ConfigError(f"{self.root / 'version.py'} names no version: reinstall executorch.")
        return found[1]

    @cached_property
    def fingerprint(self) -> str:
        return digest(self._version_file, [path.read_bytes() for path in self.kernel_lists])

    @property
    def kernel_lists(self) -> list[Path]:
        return [self.root / name for name in _KERNEL_LISTS.values()]

    @cached_property
    def operators(self) -> dict[str, KernelSet]:
        """Every operator that a Cortex-M build can have, primitive ones aside."""
        return {
            name if "::" in name else f"aten::{name}": kernel_set
            for kernel_set, path in zip(_KERNEL_LISTS, self.kernel_lists, strict=True)
            for name in _LISTED_OPERATOR.findall(path.read_text(encoding="utf-8"))
        }

    def kernel_of(self, operator: str) -> str | None:
        """The name of its C++ function, with no namespace."""
        for path in self.kernel_lists:
            for entry in path.read_text(encoding="utf-8").split("\n-"):
                listed = _LISTED_OPERATOR.match(f"-{entry}")
                kernel = re.search(r"kernel_name: *(?:\w+::)*(\w+)", entry)
                if listed and kernel and operator in (listed[1], f"aten::{listed[1]}"):
                    return kernel[1]
        return None

    def kernel_sets(self, kernels: Sequence[str]) -> dict[str, KernelSet]:
        """Where each kernel comes from, primitive ones aside."""
        operators = [name for name in kernels if not is_primitive(name)]
        if unknown := [name for name in operators if name not in self.operators]:
            remedy = "decompose or quantize the operator"
            if any(map(is_foreign, unknown)):
                remedy = "give the C++ that registers yours as kernels=[...], or with --kernels"
            raise BuildError(
                f"ExecuTorch {self.version} has no portable, quantized or Cortex-M kernel for "
                f"{', '.join(unknown)}, so no Cortex-M build could run this program: {remedy}.",
                Kind.NO_KERNEL,
                unknown,
            )
        return {name: self.operators[name] for name in operators}

    @cached_property
    def _version_file(self) -> str:
        return (self.root / "version.py").read_text(encoding="utf-8")


def package_folder(package: str, holding: str) -> Path:
    """A namespace package can span several folders; this is the one that holds the given file."""
    spec = importlib.util.find_spec(package)
    for folder in (spec.submodule_search_locations or ()) if spec else ():
        if Path(folder, holding).is_file():
            return Path(folder)
    raise ConfigError(f"no installed {package} package has {holding}: install it from its wheel.")


@cache
def installed_wheel() -> Wheel:
    return Wheel(package_folder("executorch", _KERNEL_LISTS["portable"]))
