"""A target, a launcher and a runtime together: the device that runs programs as firmware."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Self

from ..cache import Cache
from ..config.extensions import LAUNCHERS, load_extension
from ..config.inventory import load_inventory
from ..config.settings import Settings
from ..config.target import Target
from ..errors import ConfigError
from ..firmware.application.builder import ApplicationBuilder
from ..firmware.builder import Builder
from ..firmware.custom.runtime import CustomRuntime, describe_files, registered, with_kernels
from ..firmware.executorch.host import host_obstacle
from ..firmware.image import Image
from ..firmware.runtime import Runtime
from ..firmware.select import libraries_digest, missing_npu_part, select_runtime
from ..protocol.load import Load
from ..protocol.transcript import Script, Transcript
from ..pte.program import Program
from ..releases import describe_release
from ..rules.compatibility import require_compatible, target_for
from .application import Applications
from .device import CustomKernels, DeviceInfo
from .failures import suspicions
from .fvp import find_fvp
from .gdb.hold import DEBUG_FLAGS, Hold, find_gdb
from .launcher import Greeting, Job, Launcher
from .session import Session


class FirmwareDevice:
    def __init__(self, target: Target, settings: Settings, cache: Cache) -> None:
        """Raises ConfigError for whatever is missing."""
        if settings.gdb:
            target = target.model_copy(update={"cflags": (*DEBUG_FLAGS, *target.cflags)})
        self.launcher = launcher = select_launcher(target, settings)
        self.target = target = launcher.target  # A simulator may have moved its memory.
        self.cache = cache
        if settings.gdb and not launcher.can_hold:
            raise ConfigError(f"the {launcher.name} launcher cannot hold a run for GDB")
        self.hold = Hold(find_gdb(target.native)) if settings.gdb else None
        self.runtime = select_runtime(target, settings, cache)
        self.builder = (ApplicationBuilder if target.firmware else Builder)(
            target, self.runtime, cache
        )
        self._applications = Applications(cache)
        inside = f"; inside your firmware, {target.firmware.elf.name}" if target.firmware else ""
        self.info = DeviceInfo(
            *(target.name, target.cpu, launcher.name, launcher.description + inside),
            *(self.runtime.name, describe_runtime(self.runtime, target, settings)),
            *(self.builder.toolchain.version, self.builder.firmware_version),
            libraries_digest(self.runtime),
        )

    def with_kernels(self, paths: Sequence[Path]) -> Self:
        """The same launcher, with these of the user's kernels in its images too."""
        if not paths:
            return self
        view = copy.copy(self)
        view.builder = copy.copy(self.builder)
        view.runtime = view.builder.runtime = with_kernels(self.runtime, paths, self.cache)
        return view

    def obstacle(self, load: Load) -> str | None:
        for backend in load.backends:
            if backend == "EthosUBackend" and not self.launcher.has_npu:
                return f"the {self.launcher.name} launcher has no NPU for {self.target.name}"
            if backend == "EthosUBackend" and (part := missing_npu_part(self.runtime, self.target)):
                return part
            if not self.runtime.has_backend(self.target, backend):
                return f"the {self.runtime.name} runtime has no libraries for {backend}"
        return None

    def custom_kernels(self, program: Program, given: Sequence[Path]) -> CustomKernels:
        if not isinstance(runtime := self.with_kernels(given).runtime, CustomRuntime):
            return CustomKernels()
        files = runtime.files(self.target)
        called = registered(files, program.kernels)
        return CustomKernels(called, runtime.paths if called else (), describe_files(files))

    @contextmanager
    def open(self, load: Load, kernels: Sequence[Path]) -> Iterator[Session]:
        """Builds the program's image, and connects to it."""
        program, (first, *others) = load.program, load.methods
        for method in load.methods:
            require_compatible(program, method, self.target)
        target, builder = target_for(program, self.target), self.with_kernels(kernels).builder
        if target != self.target and not target.firmware:
            builder = Builder(target, builder.runtime, self.cache)
        job = Job(target, load, builder.work_bytes(load), hold=self.hold)
        greetings = list[Session]()
        if isinstance(builder, ApplicationBuilder):
            image = self._applications.image(builder, job, partial(self._ask, job, greetings))
            images = [image] * len(self.launcher.links)
        else:
            images = [builder.image(program, first, link, *others) for link in self.launcher.links]
        with self._session(images, job) as session:
            session.has_flashed = any(one.has_flashed for one in greetings)
            yield session

    @contextmanager
    def _session(self, images: Sequence[Image], job: Job) -> Iterator[Session]:
        with closing(self.launcher.open(*images)) as connection:
            hints = suspicions(images[0])
            yield Session(connection, job, str(self.info), self.builder.toolchain, hints)

    def _ask(self, job: Job, sessions: list[Session], image: Image, question: Script) -> Transcript:
        greeting = Greeting(job.target, job.load, job.work_bytes)
        with self._session([image] * len(self.launcher.links), greeting) as session:
            sessions.append(session)
            return session.send(question, samples=0)


def select_launcher(target: Target, settings: Settings) -> Launcher:
    """One that was asked for and is absent is an error."""
    name = settings.launcher or _most_real(target, settings)
    if target.native != (name == "native"):
        raise ConfigError(f"the {name} launcher cannot run the target {target.name}")
    launcher: Launcher = load_extension(LAUNCHERS, name)(target, settings)
    return launcher


def _most_real(target: Target, settings: Settings) -> str:
    if target.native:
        return "native"
    is_listed = settings.boards and load_inventory(settings.boards).boards_for(target)
    has_a_port = target.uart or target.firmware
    if is_listed or target.board or (has_a_port and not (target.qemu or target.fvp)):
        return "board"
    if target.qemu and target.firmware and target.firmware.link == "serial" and not settings.fvp:
        return "qemu"  # An FVP is reached over semihosting alone.
    return "fvp" if find_fvp(target, settings.fvp) or (target.fvp and settings.fvp) else "qemu"


def describe_runtime(runtime: Runtime, target: Target, settings: Settings) -> str:
    if runtime.name != "bundled":
        return runtime.description
    opinion = "the host cross-check has ExecuTorch's, but not for cortex_m:: operators"
    if not settings.cross_check:
        opinion = "the host cross-check is off"
    elif obstacle := host_obstacle():
        opinion = f"no host cross-check, {obstacle}"
    return f"{runtime.description}; {opinion}; {describe_rules(target, settings)}"


def describe_rules(target: Target, settings: Settings) -> str:
    if target.native or not settings.rules:
        return "the rules about ExecuTorch's Cortex-M kernels are off"
    return f"checks are held to the known faults of {describe_release()}"
