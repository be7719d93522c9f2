"""Links a runner that holds exactly a program's kernels."""

import json
import re
from dataclasses import replace
from functools import cache
from pathlib import Path

from ..cache import Cache, digest, file_digest
from ..config.target import SETUPS, Target
from ..errors import BuildError
from ..fault import Kind
from ..progress import announce
from ..protocol.load import Load
from ..pte.footprint import describe_storage
from ..pte.method import Method
from ..pte.program import Program
from ..resources import RUNNERS, TARGETS
from . import dependencies
from .handlers import refuse_dropped_handlers
from .image import Image, Link, measure
from .objects import COMMON_FLAGS, ObjectStore, run_compiler, shipped_headers_digest
from .placement import place
from .runtime import Parts, Runtime, Source
from .sections import refuse_lost_sections
from .templates import render
from .toolchain import find_toolchain

_IMAGE_TEMPLATE = RUNNERS / "image.c.j2"
_SOURCE_SUFFIXES = (".c", ".cpp", ".h", ".j2", ".yaml")
_LINKER_TEMPLATE = TARGETS / "linker.ld.j2"


@cache
def firmware_version(runtime: str) -> str:
    """Changes with our own share of every image, which sizes and costs depend on."""
    folders = (RUNNERS / "agent", RUNNERS / "include", RUNNERS / "ports", TARGETS)
    return digest(
        [_folder_digest(folder) for folder in folders],
        _folder_digest(RUNNERS / "runtimes" / runtime),
        (_IMAGE_TEMPLATE.read_bytes(), COMMON_FLAGS),
    )[:12]


class Builder:
    def __init__(self, target: Target, runtime: Runtime, cache: Cache) -> None:
        self.target = target
        self.runtime = runtime
        self.toolchain = find_toolchain(target)
        self._cache = cache
        self._objects = ObjectStore(target, self.toolchain, cache)

    @property
    def firmware_version(self) -> str:
        return firmware_version(self.runtime.name)

    def image(self, program: Program, method: Method, link: Link, *others: Method) -> Image:
        """An image that the method fits, with the others loaded beside it.

        The .pte and its data go into flash only if RAM cannot hold them.
        """
        load = Load(program, (method, *others))
        parts = self.runtime.parts(self.target, program.kernels, load.backends)
        image = self._link(parts, program.kernels, link, b"")
        try:
            place(self.target, image, load, self.work_bytes(load))
        except BuildError:
            layout = self.target.layout
            if layout is None or (layout.program or layout.code) in layout.pools or load.backends:
                raise
            # Planned memory is judged first, since it is the harder limit to do anything about.
            place(self.target, replace(image, program_in_flash=True), load, self.work_bytes(load))
            try:
                image = self._link(parts, program.kernels, link, load.payload)
            except BuildError as error:  # The same image has linked without the program.
                hints = (f"  {line}" for line in describe_storage(program))
                raise BuildError(error.fault.with_hints(*hints)) from None
        return image

    def work_bytes(self, load: Load) -> int:
        return sum(self.runtime.work_bytes(self.target, method) for method in load.methods)

    def _port_sources(self, link: Link) -> list[Source]:
        port = "native" if self.target.native else "cortex_m"
        paths = [
            *sorted(RUNNERS.glob("agent/*.c")),
            RUNNERS / "ports" / "runner.c",
            *([] if self.target.native else [RUNNERS / "ports" / "pools.c"]),
            *sorted(RUNNERS.glob(f"ports/{port}/*.c")),
            *([RUNNERS / "ports" / "rtt" / "rtt.c"] if link == "rtt" else []),
            *([SETUPS / f"{self.target.setup}.c"] if self.target.setup else []),
            *self.target.sources,
        ]
        drivers = _uart_sources(self.target) if link == "serial" else []
        flags = drivers[0].flags if drivers else ()
        return [
            *map(Source, paths),
            Source(RUNNERS / "ports" / "links" / f"{link}.c", flags),
            *drivers,
        ]

    def _link(self, parts: Parts, kernels: list[str], link: Link, pte: bytes) -> Image:
        target = self.target
        port_sources = self._port_sources(link)
        script = ""
        if target.layout:
            script = render(
                _LINKER_TEMPLATE, memory=target.memory, layout=target.layout, npu=target.npu
            )
        family = digest(
            [self._objects.key(source) for source in port_sources],
            self.firmware_version,
            (self.runtime.name, self.runtime.fingerprint, shipped_headers_digest()),
            (self.toolchain.link_flags, target.ldflags, dependencies.flags_digest(target.ldflags)),
            (script, target.npu, Path(__file__).read_bytes()),
            pte,
        )
        contents = (*map(self._objects.key, parts.sources), *parts.link_flags)

        def produce(identity: str, folder: Path) -> list[str]:
            with announce(f"building a runner for {target.name}"):
                sources = [*port_sources, *parts.sources]
                read = self._write_elf(folder, sources, parts, identity, script, pte)
            (folder / "memory.json").write_text(json.dumps(measure(folder / "runner.elf", target)))
            return read

        key = digest(family, kernels, contents)
        built = dependencies.build(self._cache, "runners", key, produce)
        folder = built.folder
        return Image(
            elf=folder / "runner.elf",
            identity=built.key,
            family=digest(family, built.files),
            contents=contents,
            kernels=tuple(kernels),
            program_in_flash=bool(pte),
            **json.loads((folder / "memory.json").read_bytes()),
        )

    def _write_elf(
        self,
        folder: Path,
        sources: list[Source],
        parts: Parts,
        identity: str,
        script: str,
        pte: bytes,
    ) -> list[str]:
        """Returns the files that the target's own flags made the linker read."""
        objects = self._objects.objects(sources)
        table = render(
            _IMAGE_TEMPLATE,
            identity=bytes.fromhex(identity),
            program=pte,
            manifest="",
            pools=self.target.layout.pools if self.target.layout else (),
            kernels=parts.bundled_kernels,
        )
        (folder / "image.c").write_text(table)
        (folder / "image.ld").write_text(script)
        uses_cxx = any(source.path.suffix != ".c" for source in sources)
        flags = (*self.target.cflags, *self.target.ldflags)
        command: list[str | Path] = [
            *self._objects.command(Source(folder / "image.c")),
            *objects,
            *("image.c", "-Wl,--gc-sections", "-o", "runner.elf"),
            *(("-T", "image.ld") if script else ()),
            *(*self.toolchain.link_flags, *parts.link_flags, *self.target.ldflags),
            *(("-lstdc++", "-lm") if uses_cxx else ("-lm",)),
            *(["-Wl,--dependency-file=runner.d"] if flags else []),
        ]
        try:
            run_compiler(command, f"linking a runner for {self.target.name}", cwd=folder)
        except BuildError as error:
            raise self._explain_overflow(error, len(pte)) from None
        if pte:
            (folder / "image.c").unlink()
        compiled = zip((source.path for source in sources), objects, strict=True)
        own = {path: code for path, code in compiled if path in self.target.sources}
        refuse_dropped_handlers(own, folder / "runner.elf")
        refuse_lost_sections(own, folder / "runner.elf")
        read = dependencies.read_by_linker(folder / "runner.d", flags) if flags else []
        return sorted(set(read) - {*map(str, objects), *parts.link_flags})

    def _explain_overflow(self, error: BuildError, pte_bytes: int) -> BuildError:
        printed = "\n".join(error.fault.facts.get("printed", ()))
        overflow = re.search(r"region `region_(\w+)' overflowed by (\d+) bytes", printed)
        if overflow is None:
            return error
        room = self.target.memory[overflow[1]].size
        holding = (
            f", holding a program of {pte_bytes:,} bytes too big for RAM," if pte_bytes else ""
        )
        return BuildError(
            f"the runner{holding} does not fit {self.target.name}: it needs "
            f"{room + int(overflow[2]):,} bytes of '{overflow[1]}', and {room:,} are available.",
            Kind.DOES_NOT_FIT,
            figures={"bytes": room + int(overflow[2])},
        )


def _uart_sources(target: Target) -> list[Source]:
    uart = target.uart
    if uart is None:
        raise BuildError(f"{target.name} has no serial link: its target file has no 'uart' key")
    if uart.driver == "custom":
        return []
    macros = {"BASE": uart.base, "CLOCK": uart.clock, "BAUD": uart.baud}
    if target.qemu and target.qemu.uart_irq is not None:
        macros["QEMU_IRQ"] = target.qemu.uart_irq
    if uart.driver == "stm32-lpuart":
        macros["STM32_LPUART"] = 1
    flags = tuple(f"-DHIL_UART_{name}={value}u" for name, value in macros.items())
    path = RUNNERS / "ports" / "uart" / f"{uart.driver.removesuffix('-lpuart')}.c"
    return [Source(path, flags=flags)]


def _folder_digest(folder: Path) -> str:
    files = (path for path in sorted(folder.rglob("*.*")) if path.suffix in _SOURCE_SUFFIXES)
    return digest([file_digest(path) for path in files])
