"""`et-hil debug`: replays a bundle under GDB, stopped at the blamed kernel."""

import argparse
import signal
import subprocess
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace

from ..device.firmware_device import FirmwareDevice
from ..device.gdb.hold import DebuggerGone, Hold, find_gdb
from ..device.gdb.stops import Stop
from ..errors import ConfigError, FirmwareError
from ..fault import Site
from ..pte.explain import describe_instruction
from ..report.replay import require_kernels
from ..report.stored.bundle import Bundle
from ..text import printable
from ..verify.case import Case
from .common import Commands, opened_station
from .programs import add_bundle, bundle_and_bench


def add_commands(commands: Commands) -> None:
    parser = commands.add_parser("debug", help="start GDB on a failure bundle's blamed kernel")
    add_bundle(parser)
    option = parser.add_argument
    option("--instruction", type=int, metavar="N", help="stop at this one instead")
    option("--sample", type=int, metavar="N", help="default: the blamed one, or the first")
    option("--ex", action="append", default=[], metavar="COMMAND", help="for GDB; repeatable")
    option("--batch", action="store_true", help="leave GDB after those commands")
    parser.set_defaults(run=debug_bundle)


def debug_bundle(arguments: argparse.Namespace) -> int:
    """It gives no verdict, since GDB may have changed anything."""
    bundle, target, settings = bundle_and_bench(arguments)
    case, stop = bundle.case, _stop(bundle, arguments.instruction, arguments.sample)
    options = [word for command in arguments.ex for word in ("-ex", command)]
    with opened_station(target, replace(settings, gdb=True)) as station, ExitStack() as stack:
        require_kernels(bundle, station)
        device = station.device
        assert device  # The launcher 'none' cannot hold a run.
        if obstacle := device.obstacle(case.load):
            raise ConfigError(f"the program cannot run, since {obstacle}")
        if stop:
            custom = device.custom_kernels(case.program, case.kernels).files
            stop = replace(stop, is_custom=stop.operator in custom)
            lines = describe_instruction(case.program, stop.method, stop.instruction)
            print("Stopping at", "\n".join(map(printable, lines)), flush=True)
        else:
            print("No instruction was blamed, so GDB stops before the program loads.", flush=True)
        gdb = _Foreground(stack, [*options, *["-batch"] * arguments.batch])
        device.hold = Hold(find_gdb(device.target.native), stop, gdb.start, gdb.watch)
        _run(case, device)
        if status := gdb.wait():
            raise ConfigError(f"GDB ended with status {status}")
    return 0


def _run(case: Case, device: FirmwareDevice) -> None:
    with suppress(DebuggerGone), device.open(case.load, case.kernels) as session:
        try:
            session.run(case.samples, case.sample_methods)
        except FirmwareError as error:
            if session.last_result and session.last_result.transcript.failure:  # Not GDB's kill.
                print(error, flush=True)


def _stop(bundle: Bundle, instruction: int | None, sample: int | None) -> Stop | None:
    case, faults = bundle.case, bundle.manifest.faults
    blamed = faults[0].site if faults else Site()
    if (instruction := blamed.instruction if instruction is None else instruction) is None:
        return None
    numbers = list(bundle.manifest.sample_numbers or range(len(case.samples)))
    if sample is None:
        sample = dict(enumerate(numbers)).get(blamed.sample or 0, numbers[0])
    if sample not in numbers:
        raise ConfigError(f"the bundle has no sample {sample}")
    method = case.sample_methods[numbers.index(sample)]
    if not 0 <= instruction < len(method.instructions):
        count = len(method.instructions)
        raise ConfigError(f"there is no instruction {instruction}: the method has {count}")
    return Stop(method, instruction, numbers.index(sample))


class _Foreground:
    """GDB shares our terminal, and so our process group. While it runs, Ctrl-C is its own."""

    def __init__(self, stack: ExitStack, options: Sequence[str]) -> None:
        self._stack, self._options = stack, options
        self._child: subprocess.Popen[bytes] | None = None

    def start(self, command: Sequence[str]) -> None:
        if self._child:
            raise DebuggerGone("the board had to be recovered, so GDB has lost it")
        previous = signal.signal(signal.SIGINT, self._interrupt)
        self._stack.callback(signal.signal, signal.SIGINT, previous)
        self._child = self._stack.enter_context(subprocess.Popen([*command, *self._options]))
        self._stack.callback(self._child.terminate)

    def watch(self) -> None:
        if self._has_ended:
            raise DebuggerGone("GDB ended before the run did")

    def wait(self) -> int:
        """For as long as the user likes."""
        if self._child is None:
            raise ConfigError("the firmware failed as it started, before GDB could attach")
        return self._child.wait()

    @property
    def _has_ended(self) -> bool:
        return self._child is not None and self._child.poll() is not None

    def _interrupt(self, *_: object) -> None:
        if self._has_ended:
            raise KeyboardInterrupt
