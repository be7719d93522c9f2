"""Gets an image from a user's build or fixed ELF, and refuses one that cannot serve a program."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rich.text import Text

from ... import process
from ...cache import Cache, digest
from ...config.firmware import Firmware
from ...config.target import Target
from ...errors import BuildError
from ...progress import announce
from ...protocol.load import Load
from ...protocol.messages import application_identity
from ...pte.method import Method
from ...pte.program import Program
from ..builder import Builder
from ..custom.runtime import base_of
from ..executorch.wheel import is_foreign
from ..generated_folder import holding
from ..image import Image, Link
from ..objects import tool_failure
from ..runtime import Runtime
from ..toolchain import Toolchain
from .elf import Application, read_application
from .fixed_runtime import FixedRuntime
from .folder import agent_folder
from .sources import agent_sources, custom_operators, kernel_digests

_BUILD_SECONDS = 1800
_SIGNS_OF_A_CAUSE = re.compile(
    r"(?<![\w=-])error\b|undefined reference|overflowed by|multiple def|discarded section", re.I
)
_SHOWN_LINES = 12
# Only an image tells its compiler, and a fixed ELF needs none.
_THEIR_TOOLCHAIN = Toolchain(
    Path(), Path(), "the firmware's own", (), (), "arm-none-eabi-addr2line"
)


class ApplicationBuilder(Builder):
    def __init__(self, target: Target, runtime: Runtime, cache: Cache) -> None:
        assert target.firmware
        self.target, self.runtime, self._cache = target, runtime, cache
        self.toolchain = _THEIR_TOOLCHAIN
        self._firmware: Firmware = target.firmware
        self._built: dict[str, Application] = {}

    @property
    def firmware_version(self) -> str:
        if isinstance(base := base_of(self.runtime), FixedRuntime):
            return base.manifest.firmware
        return super().firmware_version

    def image(self, program: Program, method: Method, link: Link, *others: Method) -> Image:
        return self.image_for(Load(program, (method, *others)), in_flash=False)

    def image_for(self, load: Load, in_flash: bool) -> Image:
        """It has no pools yet: only the running application knows them."""
        kernels, backends = load.program.kernels, load.backends
        if self._firmware.build:
            application = self._build(kernels, backends, load.payload if in_flash else b"")
        else:
            application = read_application(self._firmware.elf)
        self._require_suitable(application, kernels, backends)
        # A copy, since the next build writes over the file.
        key = digest(application.content)
        folder = self._cache.get(
            "firmware", key, lambda to: (to / "firmware.elf").write_bytes(application.content)
        )
        return Image(
            elf=folder / "firmware.elf",
            identity=application_identity(application.manifest.identity, application.crc),
            family=key,
            kernels=application.manifest.operators,
            program_in_flash=in_flash,
            pools={},
            flash_bytes=application.flash_bytes,
            ram_bytes=application.ram_bytes,
            boot_vectors=application.boot_vectors.hex(),
            code=application.code,
            compiler=application.compiler,
            can_list_programs=application.manifest.can_list_programs,
            uncopied=application.uncopied,
        )

    def _build(
        self, kernels: Sequence[str], backends: Sequence[str], program: bytes
    ) -> Application:
        """Once a run for each set of operators, and each program in flash."""
        files = agent_sources(self.target, self.runtime, kernels, backends, program)
        key = digest(files)
        if key not in self._built:
            folder = agent_folder(self._firmware)
            with announce(f"building the firmware of {self.target.name}"), holding(folder, files):
                self._run_build(folder, kernels)
                self._built[key] = read_application(self._firmware.elf)
        return self._built[key]

    def _run_build(self, agent: Path, kernels: Sequence[str]) -> None:
        command, folder = self._firmware.build, self._firmware.folder
        if not folder.is_dir():
            raise BuildError(f"the firmware cannot be built in {folder}, which is not a folder")
        environment = {**os.environ, "HIL_AGENT": str(agent), "HIL_OPERATORS": ",".join(kernels)}
        finished = process.run(command, timeout=_BUILD_SECONDS, cwd=folder, env=environment)
        if finished.status == 0:
            return
        ending = "failed" if finished.status else f"did not finish within {_BUILD_SECONDS} s"
        finished = replace(finished, output=Text.from_ansi(finished.output).plain)
        causes = [line for line in finished.output.splitlines() if _SIGNS_OF_A_CAUSE.search(line)]
        is_cut_short = not causes or causes[0].endswith(":")  # CMake says why on later lines.
        last = finished.output.strip().splitlines()[-_SHOWN_LINES:]
        summary = f"the firmware's build ({' '.join(command)}) {ending}:"
        raise tool_failure(summary, last if is_cut_short else causes[:_SHOWN_LINES])

    def _require_suitable(
        self, application: Application, kernels: Sequence[str], backends: Sequence[str]
    ) -> None:
        manifest, elf = application.manifest, self._firmware.elf
        if missing := manifest.lacks(kernels, backends):
            fault = f"has no kernel for {', '.join(missing)}"
        elif manifest.description != self.runtime.description:
            fault = f"runs on {manifest.description}, not on {self.runtime.description}"
        elif self._has_other_kernels(application, kernels):
            fault = "was not built from the kernels that were given, as they are now"
        else:
            return
        if self._firmware.build:
            raise BuildError(
                f"{elf} is stale: after the build it {fault}. Does the build compile the agent in "
                f"{agent_folder(self._firmware)}, and write that ELF?",
                operators=missing,
            )
        raise BuildError(
            f"the firmware {elf} {fault}. Write its agent again with `et-hil agent` and rebuild "
            "it, or give the target a firmware.build command.",
            operators=missing,
        )

    def _has_other_kernels(self, application: Application, kernels: Sequence[str]) -> bool:
        manifest, given = application.manifest, custom_operators(self.runtime, self.target, kernels)
        # A kernel that replaces one of ExecuTorch's must not pass for that one.
        replaced = {name for name in manifest.custom if name in kernels and not is_foreign(name)}
        is_edited = given and not {*kernel_digests(self.runtime)} <= {*manifest.kernel_files}
        return bool(is_edited or replaced - {*given})
