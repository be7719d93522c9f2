"""Real GDB, on QEMU, on a virtual board and on the host."""

import logging
import re
import shlex
import subprocess
from contextlib import ExitStack

import pytest
import torch

from pytest_executorch import CheckFailed, ConfigError, FirmwareError, Harness, progress
from pytest_executorch.api import Observer
from pytest_executorch.cli.main import main
from pytest_executorch.report.stored.bundle import write_bundle
from tests.device.boards.rig import NUCLEO, virtual_boards, write_inventory
from tests.fakes.kernels import sabotaged
from tests.firmware.custom.operators import KERNEL, SoftClip
from tests.support import Function

FIRST_OPERAND = "print *(float *)call->args[0]->tensor->data"
# Of the four multiplications in two samples, only the last has a result that is this large.
FAULT = "real(call); float *y = result->data; if (*y > 50) *y += 1; while (*y > 5000) real(call);"


def full(value):
    return (torch.full((3,), float(value)),)


def bundle_of(harness, path, *arguments, **options):
    verdicts = []
    with pytest.raises(CheckFailed):
        harness.observed_by(Observer(verdicts.append)).check(*arguments, **options)
    assert write_bundle(verdicts[0], path)
    return path


@pytest.fixture(scope="module")
def target(tmp_path_factory):
    return sabotaged(tmp_path_factory.mktemp("target"), "aten::mul.out", FAULT, extends=NUCLEO)


@pytest.fixture(scope="module")
def harness(target, cache_dir):
    with Harness(target, launcher="qemu", cache_dir=cache_dir, cross_check=False) as made:
        yield made


@pytest.fixture(scope="module")
def fourth_power(harness):
    return harness.compile(Function(lambda x: (y := x * x) * y), full(1), flow="portable")


@pytest.fixture(scope="module")
def bundle(harness, fourth_power, target):
    return bundle_of(harness, target.with_name("b.zip"), fourth_power, full(2), samples=[full(3)])


@pytest.fixture
def debug(capfd, cache_dir):
    def run(bundle, *options, commands=()):
        words = [f"--ex={command}" for command in commands]
        status = main(
            ["debug", str(bundle), f"--hil-cache={cache_dir}", "--batch", *options, *words]
        )
        return status, "".join(capfd.readouterr())

    return run


@pytest.fixture
def on_qemu(target):
    return f"--target={target}", "--hil-launcher=qemu"


def assert_in_the_blamed_call(status, output):
    assert status == 0, output
    assert "Stopping at instruction 1 of 2, aten::mul.out" in output
    # The frame, then a line of the source, then the operand of that sample and that instruction.
    frame = r"#0 .*hil_op_aten__mul_out .*arithmetic\.c:\d+\n\d+\t\S.*aten__mul_out.*\n\$1 = 9$"
    assert re.search(frame, output, re.MULTILINE), output


def test_gdb_stops_in_the_blamed_kernel(debug, bundle, on_qemu):
    assert_in_the_blamed_call(*debug(bundle, *on_qemu, commands=["frame", FIRST_OPERAND]))


def test_another_instruction_and_sample(debug, bundle, on_qemu):
    options = (*on_qemu, "--instruction=0", "--sample=0")
    assert "\n$1 = 2\n" in debug(bundle, *options, commands=[FIRST_OPERAND])[1]
    status, output = debug(bundle, *on_qemu, "--instruction=2")
    assert (status, "there is no instruction 2" in output) == (2, True)


def test_an_instruction_behind_a_jump(debug, harness, target, on_qemu):
    model = Function(lambda x, no: torch.cond(no, lambda: x * x * x, lambda: x * x))
    inputs = (*full(8), torch.tensor(False))
    path = bundle_of(harness, target.with_name("jump.zip"), model, inputs, flow="portable")
    status, output = debug(path, *on_qemu, commands=["print hil_running_instruction"])
    blamed = re.search(r"Stopping at instruction (\d+)", output)[1]
    assert (status, f"\n$1 = {blamed}\n" in output) == (0, True), output
    assert int(blamed) > 2


def test_a_board_is_debugged_through_its_server(debug, bundle, target, tmp_path, cache_dir):
    with virtual_boards(tmp_path, target) as rack:
        options = (f"--target={target}", f"--hil-boards={rack.inventory}")
        assert_in_the_blamed_call(*debug(bundle, *options, commands=["frame", FIRST_OPERAND]))

        (board,) = rack.boards
        start = ["sh", "-c", "echo no probe for {name}; exit 3"]
        write_inventory(rack.inventory, [{**board, "debug": {"server": "/absent", "start": start}}])
        hil = Harness(target, boards=rack.inventory, gdb=True, cache_dir=cache_dir)
        with pytest.raises(
            ConfigError, match=r"GDB server of virtual-1 failed:\s+no probe for virt"
        ):
            hil.replay(bundle)

        write_inventory(
            rack.inventory, [{**board, "flasher": {"kind": "command", "flash": "true {elf}"}}]
        )
        with pytest.raises(ConfigError, match="GDB cannot reach virtual-1"):
            Harness(target, boards=rack.inventory, gdb=True)


def test_gdb_stops_in_a_custom_kernel_on_the_host(debug, host, tmp_path):
    options = {"expected": torch.zeros(3), "kernels": KERNEL}
    program = host.compile(SoftClip(), full(5), flow="portable")
    path = bundle_of(host, tmp_path / "b.zip", program, full(5), **options)
    status, output = debug(path, f"--kernels={KERNEL}", "--instruction=0", commands=["frame"])
    assert status == 0, output
    assert re.search(r"#0 +soft_clip_out .*limit=2,.*soft_clip\.cpp:\d+\n\d+\t", output), output


@pytest.fixture
def attach():
    """Does what a user does with the printed command."""
    commands, handler = [], logging.Handler()
    with ExitStack() as stack:

        def emit(record):
            if "held for GDB" in record.getMessage():
                words = [*shlex.split(record.getMessage().splitlines()[-1]), "-batch"]
                words += [f"-ex={command}" for command in commands]
                stack.enter_context(subprocess.Popen(words, stdin=subprocess.DEVNULL))

        handler.emit = emit
        progress.logger.addHandler(handler)
        stack.callback(progress.logger.removeHandler, handler)
        yield commands.extend


@pytest.fixture
def held(target, cache_dir):
    settings = {"cache_dir": cache_dir, "cross_check": False, "timeout": 0.2}
    return Harness(target, launcher="qemu", gdb=True, **settings)


def test_no_deadline_runs_while_gdb_is_attached(held, attach, fourth_power):
    attach(["shell sleep 0.6", "continue"])
    assert held.run(fourth_power, full(2)).outputs.tolist() == [16] * 3


def test_the_deadline_runs_again_once_gdb_has_left(held, attach, fourth_power):
    attach(["detach"])
    with pytest.raises(FirmwareError, match="the runner hung"):
        held.run(fourth_power, full(9))
