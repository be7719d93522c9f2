"""One QEMU serves job after job, and nothing of a job outlasts it."""

import gc
import signal
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest
import torch

from pytest_executorch import BenchError, FirmwareError, Harness, process
from pytest_executorch.config.target_files import load_target
from pytest_executorch.device.semihosting import FileLink
from tests.device.boards.rig import forked
from tests.fakes.kernels import ENDLESS, RELU, sabotaged
from tests.support import Function, wait_until, write_target

FAULT, HANG, REFUSE, INTERRUPT = range(1001, 1005)
ON_REQUEST = f"""
    float order = *(float *)call->args[0]->tensor->data;
    if (order == {FAULT}) __builtin_trap();
    if (order == {HANG}) {ENDLESS}
    if (order == {REFUSE}) hil_fail("no");
    real(call);
"""


def simulators_of(parent=None):
    found = set()
    for child in psutil.Process(parent).children():
        with suppress(psutil.NoSuchProcess):
            if child.status() != psutil.STATUS_ZOMBIE and "qemu" in child.name():
                found.add(child)
    return found


@pytest.fixture
def simulators():
    """Those that the test itself has started, and that still run."""
    earlier = simulators_of()
    return lambda: simulators_of() - earlier


def test_one_qemu_serves_different_images_until_it_is_closed(
    simulators, cache_dir, relu_program, conv_program
):
    with Harness("corstone-300", launcher="qemu", cache_dir=cache_dir) as harness:
        first = harness.run(*conv_program)
        (qemu,) = simulators()
        assert torch.equal(harness.run(*relu_program).outputs, relu_program[1][0].relu())
        again = harness.run(*conv_program)
        assert simulators() == {qemu}
        assert torch.equal(again.outputs, first.outputs)
        assert again.metrics == first.metrics
        open_files = qemu.num_fds()
        harness.run(*relu_program)
        assert qemu.num_fds() == open_files
    assert simulators() == set()


def test_a_harness_that_is_dropped_takes_its_qemu_along(simulators, cache_dir, relu_program):
    Harness("corstone-300", launcher="qemu", cache_dir=cache_dir).run(*relu_program)
    gc.collect()
    assert simulators() == set()


@pytest.mark.parametrize("name", ["corstone-300", "corstone-310", "cortex-m4", "cortex-m33"])
def test_a_job_cannot_see_what_the_last_one_left(
    name, simulators, cache_dir, tmp_path, relu_program
):
    """The kernel reports what it finds at the far end of each region, and then leaves a mark."""
    regions = load_target(name).memory.values()
    places = ", ".join(f"(unsigned *){region.end - 256:#x}" for region in regions)
    body = f"""
        static unsigned calls;
        volatile unsigned *places[] = {{&calls, {places}}};
        real(call);
        for (unsigned i = 0; i < sizeof places / sizeof *places; i++)
          hil_log("%x", *places[i]), *places[i] = 0xC0FFEE;
    """
    harness = Harness(sabotaged(tmp_path, RELU, body, name), launcher="qemu", cache_dir=cache_dir)
    clean = ["0", *("7b7b7b7b" if region.size <= 16 << 20 else "0" for region in regions)]

    two_samples = harness.run(*relu_program, samples=[relu_program[1]]).logs
    (qemu,) = simulators()

    assert two_samples == clean + ["c0ffee"] * len(clean)
    assert harness.run(*relu_program).logs == clean
    assert simulators() == {qemu}


@pytest.mark.parametrize("order", [FAULT, HANG, REFUSE, INTERRUPT])
def test_after_trouble_the_simulator_is_thrown_away(
    order, simulators, cache_dir, tmp_path, relu_program, monkeypatch
):
    harness = Harness(sabotaged(tmp_path, RELU, ON_REQUEST), cache_dir=cache_dir, timeout=3)
    harness.run(*relu_program)
    (first,) = simulators()
    with monkeypatch.context() as patch:
        if order == INTERRUPT:
            patch.setattr(FileLink, "follow", lambda *_: signal.default_int_handler(2, None))
        with pytest.raises(KeyboardInterrupt if order == INTERRUPT else FirmwareError):
            harness.run(relu_program[0], (torch.full((12,), float(order)),))
    assert simulators() == set()
    assert torch.equal(harness.run(*relu_program).outputs, relu_program[1][0].relu())
    assert len(simulators() - {first}) == 1


def test_a_simulator_that_died_while_idle_is_replaced(simulators, cache_dir, relu_program):
    harness = Harness("corstone-300", launcher="qemu", cache_dir=cache_dir)
    harness.run(*relu_program)
    simulators().pop().kill()
    wait_until(lambda: not simulators())
    assert torch.equal(harness.run(*relu_program).outputs, relu_program[1][0].relu())


def test_threads_and_forks_get_simulators_of_their_own(simulators, cache_dir, relu_program):
    harness, program = (
        Harness("corstone-300", launcher="qemu", cache_dir=cache_dir),
        relu_program[0],
    )

    def run(number=1.0):
        assert harness.run(program, (torch.full((12,), number),)).outputs.tolist() == [number] * 12

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(run, map(float, range(8))))
    ours = simulators()
    with forked(lambda: run() or harness.close()) as child:
        child.join(120)
        assert child.exitcode == 0
    run()
    assert simulators() == ours


@pytest.mark.parametrize(
    "keys",
    [
        {"qemu": {"arguments": ["-device", "loader,addr=0x31100000,data=1,data-len=4"]}},
        {"extends": "cortex-m4", "memory": {"far": {"origin": "0x60000000", "size": "32M"}}},
    ],
    ids=["its own loader", "too large to wipe"],
)
def test_a_target_that_cannot_be_wiped_gets_a_qemu_for_each_job(
    keys, simulators, cache_dir, tmp_path, relu_program
):
    target = write_target(tmp_path, **{"extends": "corstone-310", **keys})
    harness = Harness(target, launcher="qemu", cache_dir=cache_dir)
    result = harness.run(*relu_program)
    assert torch.equal(result.outputs, relu_program[1][0].relu())
    assert (result.metrics.cost_unit, simulators()) == ("instructions", set())


def test_what_qemu_refuses_is_shown(cache_dir, tmp_path, relu_program):
    target = write_target(tmp_path, extends="cortex-m4", qemu={"machine": "mps9"})
    with pytest.raises(BenchError, match=r"(?s)QEMU ended early.*unsupported machine type"):
        Harness(target, cache_dir=cache_dir).run(*relu_program)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.parametrize("first", [HANG, 0], ids=["busy", "idle"])
def test_no_simulator_outlives_pytest(ending, first, cache_dir, tmp_path, relu_program):
    target = sabotaged(tmp_path, RELU, ON_REQUEST)
    (tmp_path / "relu.pte").write_bytes(relu_program[0].pte)
    (tmp_path / "test_hang.py").write_text(
        "import pathlib, signal, torch\ndef test_hang(hil):\n"
        f"    hil.run('relu.pte', (torch.full((12,), {first}.0),))\n"
        "    pathlib.Path('idle').touch(), signal.pause()"
    )
    command = [sys.executable, "-m", "pytest", f"--target={target}", f"--hil-cache={cache_dir}"]
    # A shell that runs this in the background has it ignore Ctrl-C, which a child would inherit.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with process.spawn(command, output=subprocess.DEVNULL, cwd=tmp_path) as child:
            wait_until(lambda: simulators_of(child.pid) and (first or (tmp_path / "idle").exists()))
            (qemu,) = simulators_of(child.pid)
            child.send_signal(ending)
            assert child.wait(60) != 0
            wait_until(lambda: not is_running(qemu), seconds=10)
    finally:
        signal.signal(signal.SIGINT, previous)


def is_running(one):
    try:
        return one.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_memory_does_not_grow_with_the_samples(corstone):
    example = (torch.zeros(64, 1024),)
    program = corstone.compile(Function(lambda x: x[0, :2].neg()), example, flow="portable")
    samples = ((torch.full((64, 1024), float(number)),) for number in range(100))
    tracemalloc.start()
    try:
        outputs = corstone.run(program, example, samples=samples).sample_outputs
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert [output[0] for output in outputs[1:]] == [-number for number in range(100)]
    assert peak < 100 * example[0].nbytes / 2


def test_a_simulator_stops_growing(simulators, cache_dir, relu_program):
    def size_after(jobs):
        for _ in range(jobs):
            harness.run(*relu_program)
        return simulators().pop().memory_info().rss

    with Harness("corstone-300", launcher="qemu", cache_dir=cache_dir) as harness:
        full = size_after(70)
        assert size_after(30) - full < 5 << 20  # Unbounded, each job would add 0.7 MB.
