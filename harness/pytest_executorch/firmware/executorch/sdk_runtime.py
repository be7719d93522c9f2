"""The executorch runtime for a Cortex-M, on a user's static libraries."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from ...cache import Cache, digest, file_digest
from ...config.target import Target
from ...errors import BuildError
from ...fault import Kind
from ...progress import announce
from ...pte.ethos_u import BACKEND
from ...pte.method import is_primitive
from ..elf import symbols
from ..objects import ObjectStore
from ..runtime import Parts, Source
from ..toolchain import find_toolchain
from . import ethos_u, firmware
from .archive import defined_symbols
from .codegen import Registrations
from .processor import Processor
from .sdk import CORE, ETHOS_U_DELEGATE, ETHOS_U_DRIVER, KERNEL_LIBRARIES, PRIMITIVES, Sdk
from .wheel import KernelSet, installed_wheel


class SdkRuntime:
    name = "executorch"
    work_bytes = staticmethod(firmware.work_bytes)

    def __init__(self, sdk: Sdk, cache: Cache) -> None:
        self.sdk = sdk
        self._cache = cache
        self._wheel = installed_wheel()
        self._registrations = Registrations(self._wheel, cache)
        self._header_digests: dict[str, str] = {}
        self.description = f"ExecuTorch {sdk.version} from {sdk.root}"

    @property
    def fingerprint(self) -> str:
        return firmware.libraries_fingerprint(self.sdk.libraries.values())

    @property
    def libraries_digest(self) -> str:
        """Of their content, so the same on every machine. They are read once for each build."""

        def write(folder: Path) -> None:
            present = (path for _, path in sorted(self.sdk.libraries.items()) if path.is_file())
            (folder / "digest").write_text(digest(*map(file_digest, present)))

        return (self._cache.get("sdk-digests", self.fingerprint, write) / "digest").read_text()

    def has_backend(self, target: Target, backend: str) -> bool:
        has_libraries = {ETHOS_U_DELEGATE, ETHOS_U_DRIVER} <= self.sdk.libraries.keys()
        return backend == BACKEND and target.npu is not None and has_libraries

    def parts(self, target: Target, kernels: Sequence[str], backends: Sequence[str]) -> Parts:
        kernel_sets = self._wheel.kernel_sets(kernels)
        # These register themselves and are called by nothing, so the linker would leave them out.
        whole = [self._library(PRIMITIVES, "every program")]
        searched = [self._library(CORE, "every program")]
        for operator, kernel_set in kernel_sets.items():
            searched += [self._library(name, operator) for name in KERNEL_LIBRARIES[kernel_set]]
        wrapped = ["vsnprintf", "snprintf"]

        flags, headers = (*firmware.header_flags(self.sdk.include), "-Os"), self._headers_digest()
        sources = firmware.runtime_sources(flags, headers, "bare_metal.cpp")
        for backend in backends:
            if backend != BACKEND or target.npu is None:
                raise BuildError(f"{target.name} cannot run a delegate of {backend}.")
            whole.append(self._library(ETHOS_U_DELEGATE, "an Ethos-U program"))
            searched.append(self._library(ETHOS_U_DRIVER, "an Ethos-U program"))
            sources.append(ethos_u.npu_source(self.sdk, target, target.npu))
            wrapped += ["fprintf", "ethosu_invoke_v3"]

        searched = sorted(set(searched))
        flags = (*flags, "-iquote", str(firmware.FOLDER))
        registrations = {
            operator: Source(self._registrations.source(operator), flags, headers)
            for operator in kernel_sets
        }

        def check(_: Path) -> None:
            _check_processors([*whole, *searched], target)
            self._check_primitives(kernels)
            self._check_kernels(target, kernel_sets, registrations)

        # An entry records that these libraries passed, so a warm run opens none of them.
        passed = digest(self.fingerprint, self._wheel.fingerprint, target, kernels, backends)
        self._cache.get("sdk-checks", passed, check)
        return Parts(
            sources=(*sources, *registrations.values()),
            link_flags=(
                *(f"-Wl,--wrap={function}" for function in wrapped),
                *("-Wl,--whole-archive", *map(str, whole), "-Wl,--no-whole-archive"),
                *("-Wl,--start-group", *map(str, searched), "-Wl,--end-group"),
            ),
        )

    def _library(self, name: str, needed_by: str) -> Path:
        path = self.sdk.libraries.get(name)
        if path is None or not path.is_file():
            raise BuildError(f"the SDK {self.sdk.root} has no {name}, which {needed_by} needs.")
        return path

    def _headers_digest(self) -> str:
        """Read again only after a rebuild, which is when headers that matter can have changed."""
        build = self.fingerprint
        if build not in self._header_digests:
            headers = sorted((self.sdk.include / "executorch" / "runtime").rglob("*.h"))
            self._header_digests[build] = digest(*(path.read_bytes() for path in headers))
        return self._header_digests[build]

    def _check_primitives(self, kernels: Sequence[str]) -> None:
        # They have no symbols of their own, but their names are in the table that registers them.
        library = self.sdk.libraries[PRIMITIVES].read_bytes()
        primitives = [name for name in kernels if is_primitive(name)]
        self._refuse(name for name in primitives if name.encode() + b"\0" not in library)

    def _check_kernels(
        self, target: Target, kernel_sets: dict[str, KernelSet], registrations: dict[str, Source]
    ) -> None:
        defined: set[str] = set()
        for kernel_set in set(kernel_sets.values()):
            defined |= defined_symbols(self.sdk.libraries[KERNEL_LIBRARIES[kernel_set][0]])
        prefixes = {name: self._registrations.bindings[name].symbol_prefix for name in kernel_sets}
        self._refuse(
            name
            for name, prefix in prefixes.items()
            if not any(symbol.startswith(prefix) for symbol in defined)
        )

        # Only the compiler knows the rest of a kernel's symbol. The builder reuses these objects.
        store = ObjectStore(target, find_toolchain(target), self._cache)
        with announce(f"compiling ExecuTorch's registration for {target.name}"):
            objects = store.objects(list(registrations.values()))
        self._refuse(
            (
                name
                for name, compiled in zip(registrations, objects, strict=True)
                if not _symbols_starting(compiled, prefixes[name]) <= defined
            ),
            " with the arguments that the program passes",
        )

    def _refuse(self, operators: Iterable[str], detail: str = "") -> None:
        if missing := list(operators):
            raise BuildError(
                f"the SDK {self.sdk.root} has no kernel for {', '.join(missing)}{detail}: build it "
                f"from the sources of ExecuTorch {self._wheel.version}, with all of its kernels.",
                Kind.NO_KERNEL,
                missing,
            )


def _check_processors(libraries: Iterable[Path], target: Target) -> None:
    wanted = Processor.of_target(target)
    for library in libraries:
        if not (found := Processor.of_library(library)).runs_on(wanted):
            raise BuildError(f"{library} was built for {found}, but {target.name} is a {wanted}.")


def _symbols_starting(compiled: Path, prefix: str) -> set[str]:
    return {symbol.name for symbol in symbols(compiled) if symbol.name.startswith(prefix)}
