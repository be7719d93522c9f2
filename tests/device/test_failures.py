"""Each kind of trouble on the device gets its own message."""

from functools import partial

import pytest
import torch

from models.known_faults import CASES
from pytest_executorch import BenchError, CheckFailed, ConfigError, FirmwareError, Harness, process
from pytest_executorch.device.semihosting import REPLY_FILE, ProcessConnection
from pytest_executorch.device.simulator import Simulator
from tests.fakes.kernels import ENDLESS, RELU, sabotaged
from tests.support import Function, randn


def test_a_wrong_kernel_fails_and_shows_the_worst_elements(cache_dir, tmp_path):
    body = "real(call); ((int8_t *)result->data)[5] ^= 64;"
    target = sabotaged(tmp_path, "cortex_m::quantized_conv2d.out", body)
    with pytest.raises(CheckFailed) as caught:
        Harness(target, cache_dir=cache_dir).check(*CASES["control_conv_relu"]())
    assert caught.value.stage == "device"
    assert "1 of 144 elements are off, by up to 64 steps" in str(caught.value)
    assert "at [0, 1, 0, 1]" in str(caught.value)
    assert "instruction 1 of 3, cortex_m::quantized_conv2d.out" in str(caught.value)


@pytest.mark.parametrize(
    ("extends", "body", "expected"),
    [
        ("corstone-300", "*(volatile int *)0xF0000010 = 1;", "bus error.*address 0xf0000010"),
        ("corstone-300", "__builtin_trap();", "HardFault: undefined instruction"),
        ("cortex-m4", "__builtin_trap();", "HardFault: undefined instruction"),
        ("cortex-m0plus", "*(volatile int *)((char *)result->data + 1) = 1;", "HardFault"),
        ("host", "*(volatile int *)result->capacity = 1;", "SIGSEGV"),
    ],
)
def test_a_fault_gives_its_cause_and_source_line(
    extends, body, expected, cache_dir, tmp_path, relu_program
):
    target = sabotaged(tmp_path, RELU, body, extends)
    with pytest.raises(FirmwareError, match=f"faulted on sabotaged.*{expected}") as caught:
        Harness(target, runtime="bundled", cache_dir=cache_dir).run(*relu_program)
    assert "sabotage.c:9" in str(caught.value)
    assert f"instruction 0 of 1, {RELU}" in str(caught.value)


@pytest.mark.parametrize("extends", ["corstone-300", "cortex-m4"])
def test_a_stack_overflow_is_named(extends, cache_dir, tmp_path, relu_program):
    body = "volatile char big[40000]; for (int i = 39999; i >= 0; i--) big[i] = 1; (void)big;"
    target = sabotaged(tmp_path, RELU, body, extends)
    with pytest.raises(FirmwareError, match="stack overflow"):
        Harness(target, cache_dir=cache_dir).run(*relu_program)


def test_a_refusal_brings_its_message_and_the_log(cache_dir, tmp_path, relu_program):
    body = """
        hil_log("%zu of %.*s, %5d %lld %g", (size_t)7, 3, "seven", -4, -9000000000LL, 2.5);
        hil_fail("no");
    """
    with pytest.raises(FirmwareError, match=r"refused on sabotaged.*: no\n") as caught:
        Harness(sabotaged(tmp_path, RELU, body), cache_dir=cache_dir).run(*relu_program)
    assert "7 of sev,    -4 -9000000000 2.500000" in str(caught.value)


def test_an_endless_loop_ends_at_the_deadline(cache_dir, tmp_path, relu_program):
    harness = Harness(sabotaged(tmp_path, RELU, ENDLESS), cache_dir=cache_dir, timeout=4)
    with pytest.raises(FirmwareError, match=r"hung.*did not finish within 4 s") as caught:
        harness.run(*relu_program)
    assert RELU in str(caught.value)


def flip_a_bit(replies, earlier):
    return replies[:40] + bytes([replies[40] ^ 0x10 or 1]) + replies[41:]


def drop_a_frame(replies, earlier):
    frames = [frame for frame in replies.split(b"\0") if frame]
    return b"\0".join([*frames[:3], *frames[4:], b""])


@pytest.mark.parametrize(
    ("tamper", "error", "message"),
    [
        (flip_a_bit, BenchError, "a reply was corrupted"),
        (drop_a_frame, BenchError, "stale or out of order"),
        (lambda replies, earlier: earlier, BenchError, "stale or out of order"),
        (lambda replies, earlier: b"", BenchError, "never answered"),
        (lambda replies, earlier: replies[:-9], FirmwareError, "ended early"),
    ],
)
def test_a_damaged_reply_gives_no_verdict(tamper, error, message, cache_dir, relu_program):
    harness, seen = Harness("host", runtime="bundled", cache_dir=cache_dir), []

    def run_and_tamper(image, folder, job):
        assert process.run([image.elf], timeout=60, cwd=folder).status == 0
        seen.append((folder / REPLY_FILE).read_bytes())
        if len(seen) > 1:
            (folder / REPLY_FILE).write_bytes(tamper(seen[-1], seen[0]))
        return ["true"]

    harness.station.device.launcher.open = lambda image: ProcessConnection(
        "the runner", image, partial(run_and_tamper, image), timeout=60
    )
    harness.run(*relu_program)
    with pytest.raises(error, match=message):
        harness.run(*relu_program)


def test_a_wrong_image_gives_no_verdict(corstone, conv_program, relu_program, monkeypatch):
    other = corstone.run(*relu_program).runner
    run = Simulator.run
    monkeypatch.setattr(Simulator, "run", lambda self, _, *rest: run(self, other, *rest))
    with pytest.raises(BenchError, match="the wrong image answered"):
        corstone.run(*conv_program)


@pytest.mark.filterwarnings("ignore::pytest_executorch.WeakCheckWarning")
@pytest.mark.parametrize(
    ("function", "operator"),
    [(torch.relu, RELU), (lambda x: x < 0, "aten::lt.Scalar_out")],
    ids=["zeros", "all true"],
)
def test_an_output_that_was_never_written_is_caught(
    function, operator, corstone, cache_dir, tmp_path
):
    model, inputs = Function(function), (-randn(6).abs(),)
    program = corstone.check(model, inputs, flow="portable").program
    harness = Harness(sabotaged(tmp_path, operator, ""), cache_dir=cache_dir)
    with pytest.raises(CheckFailed) as caught:
        harness.check(model, inputs, flow="portable")
    lines = str(caught.value).splitlines()
    assert caught.value.stage == "device"
    assert "output: the firmware never wrote 6 of its elements" in lines
    assert f"First to disagree with the host: instruction 0 of 1, {operator}" in lines
    assert lines[-1] == "  differs   the result was never written"
    with pytest.raises(
        FirmwareError, match=f"never wrote a result: instruction 0 of 1, {operator}"
    ):
        harness.run(program, inputs)


def test_an_output_left_from_the_last_sample_is_caught(cache_dir, tmp_path):
    target = sabotaged(tmp_path, RELU, "static int calls; if (!calls++) real(call);")
    inputs = (randn(6),)
    with pytest.raises(CheckFailed, match="sample 1: the firmware never wrote"):
        Harness(target, cache_dir=cache_dir).check(
            torch.nn.ReLU(), inputs, flow="portable", samples=[inputs]
        )


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ((torch.zeros(1, 3, 8, 9),), r"shape \[1, 3, 8, 9\], but the program takes \[1, 3, 8, 8\]"),
        ((torch.zeros(1, 3, 8, 8).double(),), "dtype float64, but the program takes float32"),
        ((), "takes 1 inputs, but got 0"),
        ((1.0,), "is a float"),
        (None, "must be a tuple"),
    ],
)
def test_a_wrong_input_is_refused_before_launch(
    inputs, message, corstone, conv_program, monkeypatch
):
    monkeypatch.setattr(Simulator, "run", None)
    with pytest.raises(ConfigError, match=message):
        corstone.run(conv_program[0], inputs)
