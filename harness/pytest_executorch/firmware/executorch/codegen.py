"""One registration file for each operator, from the wheel's code generator."""

import json
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

from ...cache import Cache, digest
from ...progress import announce
from ..templates import c_name, render
from .wheel import Wheel, package_folder

_TEMPLATE = Path(__file__).with_name("registration.cpp.j2")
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
            with announce("reading ExecuTorch's kernel lists"):
                generated = [asdict(binding) for binding in _generate(self._wheel, schemas)]
            (folder / "bindings.json").write_text(json.dumps(generated))

        key = digest(self._wheel.fingerprint, schemas.read_bytes(), Path(__file__).read_bytes())
        stored = self._cache.get("bindings", key, produce) / "bindings.json"
        return {item["operator"]: Binding(**item) for item in json.loads(stored.read_bytes())}

    def source(self, operator: str) -> Path:
        text = render(_TEMPLATE, **asdict(self.bindings[operator]))
        name = f"register_{c_name(operator)}.cpp"
        folder = self._cache.get(
            "registrations", digest(text), lambda draft: (draft / name).write_text(text)
        )
        return folder / name


def _generate(wheel: Wheel, schemas: Path) -> list[Binding]:
    from executorch.codegen import gen
    from torchgen.selective_build.selector import SelectiveBuilder

    everything = SelectiveBuilder.get_nop_selector()
    unbox = gen.ComputeCodegenUnboxedKernels(
        everything, use_aten_lib=False, add_exception_boundary=False
    )
    tags = str(schemas.with_name("tags.yaml"))
    # Only the portable list names ATen's operators without giving their schemas.
    portable, *self_contained = (str(path) for path in wheel.kernel_lists)
    parsed, _ = gen.parse_yaml_files(tags, str(schemas), portable, None, everything, False)
    lists = [(parsed.native_functions, parsed.kernel_index)]
    lists += [gen.parse_yaml(path, tags, lambda _: True, True) for path in self_contained]
    return [
        Binding(
            operator=f"{function.namespace}::{function.func.name}",
            namespace=kernel.cpp_namespace,
            function=kernel.kernel,
            declaration="\n".join(gen.compute_native_function_declaration(function, index)),
            unboxing=unbox((function, (key, kernel))),
        )
        for functions, index in lists
        for function in functions
        for key, kernel in index.get_kernels(function).items()
        if key.default
    ]
