"""Runs an image on QEMU, over semihosting."""

import os
from collections import defaultdict
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from .. import process
from ..config.settings import Settings
from ..config.target import Qemu, Target
from ..errors import ConfigError
from ..firmware.image import Image
from ..protocol.messages import Counter
from .gdb.processes import HoldingConnection
from .launcher import Connection, Job, JobResult, Launcher
from .qemu_memory import on_its_machine
from .qemu_uart import UartConnection
from .semihosting import ProcessConnection, running
from .simulator import Simulator, can_stay_up

_SEMIHOSTING = ("-serial", "none", "-semihosting-config", "enable=on,target=native")
# Virtual time advances 128 ns an instruction, so SysTick resolves single ones, repeatably.
_COUNTING = ("-icount", "shift=7,sleep=off")


def machine_command(qemu: Qemu) -> list[str | Path]:
    """QEMU with the target's machine, and no display or monitor."""
    program = process.find_tool("qemu-system-arm", "qemu-system-arm")
    machine = qemu.machine.replace(",", ",,")  # A comma would start the next option.
    return [program, "-machine", machine, "-display", "none", "-monitor", "none", *qemu.arguments]


def describe_machine(qemu: Qemu) -> str:
    return f"QEMU {qemu.machine}" + (f"; {qemu.stand_in}" if qemu.stand_in else "")


class QemuLauncher(Launcher):
    name = "qemu"
    can_hold = True

    def __init__(self, target: Target, settings: Settings) -> None:
        given, target = target, on_its_machine(target)
        super().__init__(target, settings)
        if target.qemu is None:
            raise ConfigError(f"QEMU cannot run {target.name}: its target file has no 'qemu' key")
        self.description = describe_machine(target.qemu) + ("; no NPU" if target.npu else "")
        self.description += "" if target is given else "; the memory is at the machine's addresses"
        self._boot_address = target.qemu.boot_address
        is_serial = target.firmware and target.firmware.link == "serial"
        self._uart_index = target.qemu.uart_index if is_serial else None
        link = () if is_serial else _SEMIHOSTING
        self._command = [*machine_command(target.qemu), *link, *_COUNTING]
        self.idle: dict[int, list[Simulator]] = defaultdict(list)  # By process, for a fork.

    def open(self, image: Image, *others: Image) -> Connection:
        command = partial(self._command_for_one_job, image)
        if self._uart_index is not None:
            return UartConnection(image, command, self._uart_index, self.timeout)
        afresh = ProcessConnection("QEMU", image, command, self.timeout, Counter.SYSTICK, True)
        stays_up = can_stay_up(self.target) and not self.target.firmware
        return HoldingConnection(_SimulatorConnection(self, image) if stays_up else afresh, afresh)

    def close(self) -> None:
        for simulator in self.idle.pop(os.getpid(), ()):
            simulator.close()

    def take_simulator(self) -> Simulator:
        with suppress(IndexError):
            while not (simulator := self.idle[os.getpid()].pop()).is_reusable:
                simulator.close()
            return simulator
        return Simulator(self._command, self.target)

    def _command_for_one_job(self, image: Image, folder: Path, job: Job) -> process.Command:
        command = [*self._command, "-no-reboot", "-kernel", image.elf]
        if self._boot_address is not None:
            # The stack and entry point are enough: the firmware then moves the vector table.
            (folder / "boot.bin").write_bytes(bytes.fromhex(image.boot_vectors))
            command += ["-device", f"loader,file=boot.bin,addr={self._boot_address},force-raw=on"]
        return command


@dataclass(frozen=True)
class _SimulatorConnection(Connection):
    launcher: QemuLauncher
    image: Image

    def run(self, job: Job) -> JobResult:
        transcript = job.transcript(self.image, Counter.SYSTICK)
        with running("QEMU"), ExitStack() as discard:
            discard.callback((simulator := self.launcher.take_simulator()).close)
            simulator.run(self.image, transcript, self.launcher.timeout)
            if simulator.is_reusable:  # Only if its job ended well.
                discard.pop_all()
                self.launcher.idle[os.getpid()].append(simulator)
        return JobResult(transcript, self.image)
