"""The faster rate, with the real runner. QEMU has no rate, so the cable here reads the divisor."""

import re

import pytest
import torch

from pytest_executorch.config.target import Uart
from pytest_executorch.device.boards import records
from pytest_executorch.device.line_speed import LineSpeed, fastest_rate
from pytest_executorch.device.serial_port import Port, open_port
from pytest_executorch.protocol.frames import Frame
from pytest_executorch.protocol.messages import Request, Space, words

from .rig import gdb, run_square, wait_until

USUAL, FAST = 115200, 1_000_000
DIVISORS = {USUAL: 139, FAST: 16}  # Of the Nucleo's 16 MHz.


@pytest.mark.parametrize(
    ("clock", "below", "rate"),
    [(16e6, None, FAST), (16e6, FAST, 500_000), (14_745_600, None, 921_600), (2e6, None, None)],
)
def test_the_rate_is_one_that_the_clock_divides_into(clock, below, rate):
    assert fastest_rate(Uart(driver="stm32f4", base=0, clock=int(clock)), below) == rate


def divisor(board):
    return int(re.search(r"\$1 = (\d+)", gdb(board, "p *(int *)0x40004408").output)[1])


@pytest.fixture
def send_program(rack, harness_on, compile_portable, monkeypatch):
    """Gives the rates that the host wrote at, each with the runner's divisor at that time."""
    model, x = torch.nn.Linear(64, 64), torch.rand(1, 64)
    program, write = compile_portable(model, x), Port.write

    def send(highest=FAST):
        def carry(port, data):
            if len(data) > 40 and any(data) and port.baud != (seen[-1][0] if seen else 0):
                seen.append((port.baud, divisor(rack.boards[0])))
            write(port, data if port.baud <= highest else bytes([0xF8]) * len(data))

        seen = []
        monkeypatch.setattr(Port, "write", carry)
        outputs = harness_on(rack.inventory).run(program, (x,)).outputs
        torch.testing.assert_close(outputs, model(x))
        return seen

    return send


def test_a_program_is_sent_fast_and_run_at_the_usual_rate(send_program, rack):
    assert send_program() == [(rate, DIVISORS[rate]) for rate in (USUAL, FAST, USUAL)]
    assert "slower line" not in [one.kind for one in records.events(rack.inventory, 0)]


def test_a_line_that_cannot_hold_it_falls_back_and_is_remembered(send_program, rack):
    assert send_program(USUAL) == [(rate, DIVISORS[rate]) for rate in (USUAL, FAST, USUAL)]
    (event,) = [one for one in records.events(rack.inventory, 0) if one.kind != "retry"]
    assert (event.kind, event.cause) == ("slower line", "the line did not hold 1,000,000 baud")
    assert "test_a_line_that_cannot_hold_it" in event.test


def test_a_runner_that_a_killed_run_left_fast_is_brought_back(rack, harness_on, square):
    run_square(harness_on(rack.inventory), square)
    with open_port(rack.boards[0]["port"], USUAL) as port:
        speed = LineSpeed(port, FAST)
        speed.suit(Frame(Request.WRITE, 0, words(Space.PROGRAM, 0, 8192)))
        assert divisor(rack.boards[0]) == DIVISORS[FAST]
        speed.restore()
        wait_until(lambda: divisor(rack.boards[0]) == DIVISORS[USUAL], "it has read all")
