import pytest

from pytest_executorch import BuildError, Harness
from tests.device.boards.rig import NUCLEO, virtual_boards
from tests.device.test_fvp import install
from tests.fakes.kernels import sabotaged
from tests.support import write_target


def statuses(output):
    lines = [line for line in output.splitlines() if line.startswith(("passed", "FAILED", "not"))]
    return {line[8:]: line[:8].strip() for line in lines}


def test_it_runs_on_all_that_is_set_up(et_hil, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fvp = install(tmp_path, "FVP_Corstone_SSE-320")
    with virtual_boards(tmp_path) as rack:
        (board,) = (one["name"] for one in rack.boards)
        status, output = et_hil(
            "doctor", "--run", f"--hil-boards={rack.inventory}", f"--hil-fvp={fvp}"
        )
    assert statuses(output) == {
        "corstone-300 (qemu, bundled runtime)": "passed",
        "corstone-320 (fvp, bundled runtime)": "passed",
        "corstone-320 (fvp, bundled runtime), on its NPU": "not run",
        "host (native, executorch runtime)": "passed",
        f"{NUCLEO} (board {board}, bundled runtime)": "passed",
    }
    assert status == 0
    assert "build_executor_runner.sh --pte=semihosting --target=ethos-u85-128" in output
    written = (tmp_path / "hil-doctor.txt").read_text()
    assert statuses(written) == statuses(output)
    assert "toolchain: arm-none-eabi-gcc" in written
    assert "virtual, not hardware" in written


def test_a_wrong_result_and_a_broken_fvp_both_fail(et_hil, tmp_path):
    target = sabotaged(tmp_path, "aten::mul.out", "real(call); ((float *)result->data)[3] += 1;")
    fvp = install(tmp_path, script="#!/bin/sh\necho no licence was found\n")
    out = tmp_path / "for a report.txt"
    options = (f"--target={target}", f"--hil-fvp={fvp}", f"--out={out}")
    status, output = et_hil("doctor", "--run", *options)
    assert status == 1
    assert list(statuses(output).values())[:2] == ["FAILED", "FAILED"]
    assert "stage 'device'" in out.read_text()
    assert "no licence was found" in out.read_text()


def test_a_target_with_nothing_set_up_fails(et_hil, tmp_path):
    status, output = et_hil("doctor", "--run", "--target=pico2", f"--out={tmp_path / 'out.txt'}")
    assert status == 1
    assert "no pico2 board is listed" in output


def test_a_warning_about_the_firmware_stops_only_us(cache_dir, tmp_path, relu_program, monkeypatch):
    # Our structures have padding, so this stands for whatever a newer compiler warns of.
    target = write_target(tmp_path, extends="cortex-m4", cflags="-Wpadded -Werror=padded")
    with pytest.raises(BuildError, match="-Werror=padded"):
        Harness(target, cache_dir=cache_dir).run(*relu_program)
    monkeypatch.delenv("HIL_WERROR")
    program, inputs = relu_program
    harness = Harness(target, cache_dir=cache_dir, cross_check=False)
    assert harness.check(program, inputs, expected=inputs[0].relu()).metrics.error_abs == 0
