"""Runs an image on QEMU, over semihosting."""

from pathlib import Path

from .. import process
from ..config.target import Qemu, Target
from ..errors import ConfigError
from ..firmware.image import Image
from ..protocol.messages import Counter
from .batch import run_batch
from .launcher import Delivery, Order

_DEFAULT_SECONDS = 60
# Virtual time advances 128 ns an instruction, so SysTick resolves single ones, repeatably.
_COUNT_INSTRUCTIONS = ("-icount", "shift=7,sleep=off")


def find_qemu() -> Path:
    return process.find_tool("qemu-system-arm", "qemu-system-arm")


def option_value(text: str | Path) -> str:
    """Text as one value in a QEMU option list, where a comma would start the next."""
    return str(text).replace(",", ",,")


def machine_command(qemu: Qemu) -> list[str | Path]:
    """QEMU with the target's machine, and no display or monitor."""
    return [
        *(find_qemu(), "-machine", option_value(qemu.machine)),
        *("-display", "none", "-monitor", "none", *qemu.arguments),
    ]


def describe_machine(qemu: Qemu) -> str:
    return f"QEMU {qemu.machine}" + (f"; {qemu.stand_in}" if qemu.stand_in else "")


class QemuLauncher:
    name = "qemu"
    has_npu = False

    def __init__(self, target: Target) -> None:
        if target.qemu is None:
            raise ConfigError(f"QEMU cannot run {target.name}: its target file has no 'qemu' key")
        self._qemu = target.qemu
        self._machine = machine_command(target.qemu)
        self.description = describe_machine(target.qemu) + ("; no NPU" if target.npu else "")

    def execute(self, order: Order) -> Delivery:
        runner = order.runner("semihosting")
        job = order.job(runner, Counter.SYSTICK, True)
        timeout = order.timeout or _DEFAULT_SECONDS
        transcript = run_batch("QEMU", job, lambda folder: self._command(runner, folder), timeout)
        return Delivery(transcript, runner, Counter.SYSTICK)

    def _command(self, runner: Image, folder: Path) -> process.Command:
        command = [
            *(*self._machine, "-serial", "none", "-no-reboot", *_COUNT_INSTRUCTIONS),
            *("-semihosting-config", "enable=on,target=native", "-kernel", runner.elf),
        ]
        if self._qemu.boot_address is not None:
            # The stack and entry point are enough: the firmware then moves the vector table.
            (folder / "boot.bin").write_bytes(bytes.fromhex(runner.boot_vectors))
            loader = f"loader,file=boot.bin,addr={self._qemu.boot_address:#x},force-raw=on"
            command += ["-device", loader]
        return command
