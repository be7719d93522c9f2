"""Sharing boards, sparing them flashes, and telling their faults from the program's."""

import json
import os
import signal
import sys
import time

import pytest
import torch

from pytest_executorch import BenchError, CheckFailed, FirmwareError, process
from pytest_executorch.config.inventory import load_inventory
from pytest_executorch.config.settings import PytestSettings
from pytest_executorch.device.boards import held_board, records
from pytest_executorch.device.boards.records import StateFolder, events, set_aside
from pytest_executorch.device.serial_port import open_port
from pytest_executorch.firmware.builder import Builder

from .rig import (
    FAULT,
    HANG,
    MISCOUNT,
    NUCLEO,
    REFUSE,
    RESTART,
    Square,
    forked,
    free_boards,
    gdb,
    numbers,
    ordering,
    run_square,
    wait_until,
    write_inventory,
)


def faults(caplog):
    return [record.message for record in caplog.records if record.name == held_board.logger.name]


def test_an_image_with_the_operators_is_kept_and_preferred(
    square, square_plus, start_boards, harness_on
):
    rack = start_boards(count=2)
    first, second = (harness_on(rack.inventory, board_tags=f"virtual-{n}") for n in (1, 2))
    larger = second.run(square_plus, (numbers(),))

    reused = run_square(harness_on(rack.inventory), square)
    exact = run_square(first, square)
    outgrown = first.run(square_plus, (numbers(),))

    assert (reused.board, reused.flashed) == ("virtual-2", False)
    assert [larger.flashed, exact.flashed, outgrown.flashed] == [True] * 3
    assert reused.runner == exact.runner
    assert reused.runner.operators == ["aten::mul.out"]
    assert reused.runner.flash_bytes < larger.runner.flash_bytes


def test_a_gated_run_gets_the_exact_image(square, square_plus, rack, harness_on, tmp_path):
    harness_on(rack.inventory).run(square_plus, (numbers(),))
    keywords = PytestSettings(baseline=tmp_path / "baseline.yaml").harness_keywords
    gated = harness_on(rack.inventory, exact_image=keywords["exact_image"])

    assert [run_square(gated, square).flashed for _ in range(2)] == [True, False]


def test_the_handshake_overrules_a_stale_record(square, square_plus, rack, harness_on, tmp_path):
    ours = harness_on(rack.inventory)
    strangers = harness_on(write_inventory(tmp_path / "other.yaml", rack.boards))
    x = numbers()
    ours.run(square_plus, (x,))
    run_square(harness_on(rack.inventory), square)
    (record,) = load_inventory(rack.inventory).state.glob("*.json")
    stale = record.read_bytes()
    record.write_text("{damaged")
    assert run_square(strangers, square).flashed
    record.write_bytes(stale)

    result = ours.run(square_plus, (x,))

    assert result.flashed
    assert torch.equal(result.outputs, x * x + x)


def test_the_programs_own_trouble_is_never_retried(square, sabotaged, rack, harness_on, caplog):
    harness = harness_on(rack.inventory, sabotaged)
    assert run_square(harness, square).flashed

    with pytest.raises(FirmwareError, match=r"(?s)board virtual-1: told to refuse.*aten::mul"):
        harness.run(square, ordering(REFUSE))
    with pytest.raises(FirmwareError, match=r"(?s)undefined instruction.*saboteur\.c"):
        harness.run(square, ordering(FAULT))
    with pytest.raises(CheckFailed, match="stage 'device'"):
        harness.check(Square(), ordering(MISCOUNT), flow="portable")
    with pytest.raises(FirmwareError, match=r"(?s)hung.*did not finish within 2 s.*aten::mul"):
        harness_on(rack.inventory, sabotaged, timeout=2).run(square, ordering(HANG))

    assert not run_square(harness, square).flashed
    assert faults(caplog) == []


def test_a_halted_board_is_reset_and_a_dead_one_is_power_cycled(square, rack, harness_on, caplog):
    harness = harness_on(rack.inventory)
    run_square(harness, square)

    gdb(rack.boards[0], "disconnect")
    assert not run_square(harness, square).flashed
    assert [fault.split(": ")[1][:9] for fault in faults(caplog)] == ["no answer"]

    caplog.clear()
    rack.kill()
    assert run_square(harness, square).flashed
    assert ["after a reset" in fault for fault in faults(caplog)] == [False, True]
    kinds = [one.kind for one in events(rack.inventory, 0) if one.kind != "retry"]
    assert kinds == ["reset", "reset", "power cycle"]
    assert set_aside(rack.inventory, 0) == {}


def test_a_dead_board_is_set_aside_and_another_is_used(
    square, start_boards, harness_on, tmp_path, caplog
):
    rack = start_boards(count=2)
    boards = rack.boards
    boards[0]["power_cycle"] = "false"
    inventory = write_inventory(tmp_path / "farm.yaml", boards)
    rack.kill(0)
    harness = harness_on(inventory)

    assert [run_square(harness, square).board for _ in range(2)] == ["virtual-2"] * 2

    assert len(faults(caplog)) == 3
    ((name, reason),) = set_aside(inventory, 0).items()
    assert name == "virtual-1"
    assert "after a power cycle: the power_cycle command failed" in reason
    assert set_aside(inventory, time.time()) == {}
    kinds = [one.kind for one in events(inventory, 0) if one.board == name]
    assert kinds == ["retry", "power cycle", "set aside"]


def test_with_no_board_left_nothing_is_tried_until_the_next_run(
    square, rack, harness_on, tmp_path, caplog, monkeypatch
):
    (board,) = rack.boards
    unplugged = tmp_path / "port"
    entry = {**board, "port": str(unplugged), "power_cycle": None}
    inventory = write_inventory(tmp_path / "desk.yaml", [entry])
    harness = harness_on(inventory)

    with pytest.raises(BenchError, match=r"(?s)no usable nucleo-f446re board.*there is no port"):
        run_square(harness, square)
    caplog.clear()
    with pytest.raises(BenchError, match=r"virtual-1:\n  set aside: there is no port"):
        run_square(harness, square)
    assert faults(caplog) == []

    monkeypatch.setattr(records, "REST_SECONDS", 0)
    with pytest.raises(BenchError, match=r"virtual-1:\n  there is no port"):
        run_square(harness, square)
    monkeypatch.undo()

    unplugged.symlink_to(board["port"])
    assert run_square(harness_on(inventory), square).board == "virtual-1"
    assert set_aside(inventory, 0) == {}


def test_a_program_that_restarts_the_board_does_not_cost_the_board(
    square, sabotaged, rack, harness_on, tmp_path
):
    inventory = write_inventory(tmp_path / "desk.yaml", [{**rack.boards[0], "power_cycle": None}])
    harness = harness_on(inventory, sabotaged)

    def restart():
        with pytest.raises(BenchError, match="the runner restarted"):
            harness.run(square, ordering(RESTART))

    restart()
    assert not run_square(harness, square).flashed
    for _ in range(3):
        assert set_aside(inventory, 0) == {}
        restart()
    assert list(set_aside(inventory, 0)) == ["virtual-1"]


def test_a_board_whose_port_is_in_use_is_left_alone(square, rack, harness_on):
    qemu = rack.qemu_pid()
    with open_port(rack.boards[0]["port"], 115200), pytest.raises(BenchError, match="is busy"):
        run_square(harness_on(rack.inventory), square)
    assert rack.qemu_pid() == qemu


def test_a_lock_is_shared_between_inventories_and_dies_with_its_holder(
    square, sabotaged, rack, harness_on, tmp_path
):
    (board,) = rack.boards
    theirs = write_inventory(tmp_path / "theirs.yaml", [board])
    ours = write_inventory(tmp_path / "ours.yaml", [{**board, "name": "renamed"}], wait=0.2)
    record = StateFolder(load_inventory(theirs)).record(load_inventory(theirs).boards[0])

    with forked(lambda: harness_on(theirs, sabotaged).run(square, ordering(HANG))) as holder:
        wait_until(lambda: record.read().image, "the other run has flashed the board")
        with pytest.raises(BenchError, match=rf"renamed is held by .*\(pid {holder.pid}\)"):
            run_square(harness_on(ours, sabotaged), square)
        os.kill(holder.pid, signal.SIGKILL)

    assert free_boards(ours) == ["renamed"]
    assert not run_square(harness_on(ours, sabotaged), square).flashed


def test_a_board_is_free_while_its_image_is_built(square, rack, harness_on, monkeypatch):
    free_at_build = []
    build = Builder.image

    def watched(*arguments):
        free_at_build.append(free_boards(rack.inventory))
        return build(*arguments)

    monkeypatch.setattr(Builder, "image", watched)
    run_square(harness_on(rack.inventory), square)
    assert free_at_build == [["virtual-1"]]


class Scale(torch.nn.Module):
    def __init__(self, weight):
        super().__init__()
        self.register_buffer("weight", weight)

    def forward(self, x):
        return x * self.weight


TEST_FILE = """
import pytest, torch

@pytest.mark.parametrize("number", range(24))
def test_model(hil, number):
    weight = torch.load(f"{number}.weight")
    x = torch.rand_like(weight)
    assert torch.equal(hil.run(f"{number}.pte", (x,)).outputs, x * weight)
"""


def write_models(folder, compile_portable):
    """Compiles one, and gives it 24 sets of weights: compiling each would take half a minute."""
    first = numbers().numpy().tobytes()
    pte = compile_portable(Scale(numbers()), numbers()).pte
    for number in range(24):
        weight = numbers(seed=number)
        torch.save(weight, folder / f"{number}.weight")
        (folder / f"{number}.pte").write_bytes(pte.replace(first, weight.numpy().tobytes()))
    (folder / "test_models.py").write_text(TEST_FILE)


@pytest.mark.thorough
def test_three_workers_run_24_models_with_one_flash_a_board(
    compile_portable, start_boards, cache_dir, tmp_path
):
    rack = start_boards(count=2)
    dead = {**rack.boards[0], "name": "dead", "port": "/absent", "power_cycle": None}
    dead["flasher"] = {"kind": "command", "flash": "true"}
    inventory = write_inventory(tmp_path / "farm.yaml", [dead, *rack.boards])
    write_models(tmp_path, compile_portable)
    options = [f"--target={NUCLEO}", f"--hil-boards={inventory}", f"--hil-cache={cache_dir}"]
    command = [sys.executable, "-m", "pytest", "-n3", *options, "--hil-report=report"]

    finished = process.run(command, timeout=900, cwd=tmp_path)

    assert finished.status == 0, finished.output
    tests = json.loads((tmp_path / "report/report.json").read_text())["tests"]
    assert [(test["outcome"], test["launcher"]) for test in tests] == [("passed", "board")] * 24
    flashed = sorted(test["board"] for test in tests if test["flashed"])
    assert flashed == sorted({test["board"] for test in tests})
    assert "virtual, not hardware" in finished.output
    assert "dead: there is no port /absent" in finished.output
