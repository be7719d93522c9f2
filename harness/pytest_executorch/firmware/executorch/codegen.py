"""One registration file for each operator, from the wheel's code generator."""

import json
import sys
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

from ...cache import Cache, digest
from ...progress import announce
from ...resources import PACKAGE
from ..objects import run_compiler
from ..templates import c_name, render
from .wheel import Wheel, package_folder

_TEMPLATE = Path(__file__).with_name("registration.cpp.j2")
_GENERATOR = PACKAGE / "frontend" / "compiler" / "bindings.py"
_ATEN_SCHEMAS = "packaged/ATen/native/native_functions.yaml"


@dataclass(frozen=True)
class Binding:
    """The C++ that ties an operator to its kernel."""

    operator: str
    namespace: str
    function: str
    declaration: str
    unboxing: str

    @property
    def symbol_prefix(self) -> str:
        """The kernel's mangled name, up to its parameters."""
        parts = [*self.namespace.split("::"), self.function]
        return "_ZN" + "".join(f"{len(part)}{part}" for part in parts) + "E"


class Registrations:
    def __init__(self, wheel: Wheel, cache: Cache) -> None:
        self._wheel = wheel
        self._cache = cache

    @cached_property
    def bindings(self) -> dict[str, Binding]:
        """All of them at once, since parsing ATen's schemas costs the same for one."""
        schemas = package_folder("torchgen", _ATEN_SCHEMAS) / _ATEN_SCHEMAS

        def produce(folder: Path) -> None:
            # In a process of its own, so that nothing but the frontend imports ExecuTorch.
            files = [_GENERATOR, schemas, *self._wheel.kernel_lists]
            with announce("reading ExecuTorch's kernel lists"):
                run_compiler(
                    [sys.executable, "-P", *files], "ExecuTorch's code generator", cwd=folder
                )

        key = digest(self._wheel.fingerprint, schemas.read_bytes(), _GENERATOR.read_bytes())
        stored = self._cache.get("bindings", key, produce) / "bindings.json"
        return {item["operator"]: Binding(**item) for item in json.loads(stored.read_bytes())}

    def source(self, operator: str) -> Path:
        text = render(_TEMPLATE, **asdict(self.bindings[operator]))
        name = f"register_{c_name(operator)}.cpp"
        folder = self._cache.get(
            "registrations", digest(text), lambda draft: (draft / name).write_text(text)
        )
        return folder / name
