"""The FVP launcher, against a strict stand-in. No real FVP is run."""

import json
import os
import sys

import pytest
import torch

from models.known_faults import CASES
from pytest_executorch import BenchError, ConfigError, FirmwareError, Harness
from tests.fakes.fvp import subsystem
from tests.fakes.kernels import ENDLESS, RELU, sabotaged
from tests.support import FAKES, processes_naming, wait_until, write_target

U55_300 = "FVP_Corstone_SSE-300_Ethos-U55"
STAND_IN = (FAKES / "fvp.py").read_text()


def install(root, name=U55_300, script=None):
    executable = root / "FVP home" / "models" / "Linux64_GCC-9.3" / name
    executable.parent.mkdir(parents=True)
    # -E: the launcher points PYTHONHOME at the FVP's own Python, which is not this one.
    executable.write_text(script or f"#!{sys.executable} -E\n{STAND_IN}")
    executable.chmod(0o755)
    return executable


def last_run(executable):
    return json.loads(executable.with_name("last-run.json").read_text())


@pytest.mark.parametrize(
    ("target", "name", "macs"),
    [
        ("corstone-300", U55_300, "128"),
        ("corstone-300", "VHT_Corstone_SSE-300_Ethos-U55", "128"),
        ("corstone-300-u65", "FVP_Corstone_SSE-300_Ethos-U65", "256"),
        ("corstone-310", "FVP_Corstone_SSE-310", "256"),
        ("corstone-310-u65", "FVP_Corstone_SSE-310_Ethos-U65", "256"),
        ("corstone-315", "FVP_Corstone_SSE-315", "256"),
        ("corstone-320", "FVP_Corstone_SSE-320", "128"),
    ],
)
def test_an_fvp_on_path_is_preferred(
    target, name, macs, cache_dir, tmp_path, relu_program, monkeypatch
):
    executable = install(tmp_path, name)
    monkeypatch.setenv("PATH", str(executable.parent), prepend=os.pathsep)
    result = Harness(target, cache_dir=cache_dir).run(*relu_program)
    assert result.launcher == "fvp"
    assert torch.equal(result.outputs, relu_program[1][0].relu())
    assert result.metrics.cost is None
    assert last_run(executable)["parameters"][f"{subsystem(name)}ethosu.num_macs"] == macs


@pytest.mark.parametrize("number", [315, 320])
def test_a_check_passes_on_an_mps4_and_on_its_stand_in(number, cache_dir, tmp_path):
    executable = install(tmp_path, f"FVP_Corstone_SSE-{number}")
    (root := executable.parents[2]).joinpath("bin").mkdir()
    executable.rename(root / "bin" / executable.name)
    for launcher in ("fvp", "qemu"):
        options = {"launcher": launcher, "fvp": root, "cache_dir": cache_dir, "cross_check": False}
        with Harness(f"corstone-{number}", **options) as harness:
            result = harness.check(*CASES["control_conv_relu"]())
        assert (result.launcher, result.metrics.error_steps) == (launcher, 0)


@pytest.mark.parametrize(
    ("name", "target", "fvp", "message"),
    [
        ("FVP_Corstone_SSE-320", "corstone-320", {"board": "mps3"}, "'mps3_board.* not found"),
        ("FVP_Corstone_SSE-310", "corstone-310", {"board": "mps4"}, "'mps4_board.* not found"),
        ("FVP_Corstone_SSE-315", "corstone-320", {}, "num_macs is out of range"),
        (
            *("FVP_Corstone_SSE-315", "corstone-315"),
            *({"parameters": {"mps4_board.subsystem.cpu0.MVE": 2}}, "MVE' not found"),
        ),
    ],
)
def test_each_fvp_rejects_anothers_parameters(
    name, target, fvp, message, cache_dir, tmp_path, relu_program
):
    target = write_target(tmp_path, extends=target, fvp=fvp)
    with pytest.raises(BenchError, match=message):
        Harness(target, fvp=install(tmp_path, name), cache_dir=cache_dir).run(*relu_program)


def test_a_wrapper_for_docker_gets_a_folder_that_it_mounts_and_time_to_stop(
    cache_dir, tmp_path, relu_program, monkeypatch
):
    script = """#!/bin/sh
        trap 'echo "$PWD" > "$FVP_MOUNT_DIR/stopped"; exit 143' TERM
        sleep 600 & wait
    """
    wrapper, mounted = install(tmp_path, script=script), tmp_path / "mounted"
    monkeypatch.setenv("FVP_MOUNT_DIR", str(mounted))
    with pytest.raises(ConfigError, match=r"FVP_MOUNT_DIR names .* not a folder"):
        Harness("corstone-300", fvp=wrapper)
    mounted.mkdir()
    with pytest.raises(BenchError, match="never answered"):
        Harness("corstone-300", fvp=wrapper, cache_dir=cache_dir, timeout=2).run(*relu_program)
    assert (mounted / "stopped").read_text().startswith(f"{mounted}/hil-")
    assert [path.name for path in mounted.iterdir()] == ["stopped"]


def test_it_gets_extra_parameters_and_its_own_python(
    cache_dir, tmp_path, relu_program, monkeypatch
):
    executable, root = install(tmp_path), tmp_path / "FVP home"
    for folder in ("python/lib", "fmtplib"):
        (root / folder).mkdir(parents=True)
    monkeypatch.setenv("STAND_IN_STATUS", "3")  # The replies decide, not the status.
    extra = {"parameters": {"cpu0.CFGDTCMSZ": 10, "ethosu.extra_args": "--fast"}}
    target = write_target(tmp_path, extends="corstone-300", fvp=extra)

    Harness(target, fvp=root, cache_dir=cache_dir).run(*relu_program)

    seen = last_run(executable)
    assert seen["parameters"]["cpu0.CFGDTCMSZ"] == "10"
    assert seen["environment"]["PYTHONHOME"] == str(root / "python")
    assert seen["environment"]["LD_LIBRARY_PATH"].startswith(f"{root}/fmtplib:{root}/python/lib")
    assert "PYTHONHOME" not in os.environ


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"fvp": {"parameters": {"cpu0.turbo": 1}}}, "parameter 'cpu0.turbo' not found"),
        ({"memory": {"isram": {"size": "4M"}}}, "outside the memory map"),
        ({"layout": {"vectors": "bram"}}, "no vector table at the reset address"),
    ],
)
def test_what_the_fvp_rejects_is_shown(keys, message, cache_dir, tmp_path, relu_program):
    target = write_target(tmp_path, extends="corstone-300", **keys)
    with pytest.raises(BenchError, match=message):
        Harness(target, fvp=install(tmp_path), cache_dir=cache_dir).run(*relu_program)


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("echo Simulation stopped by user; exit 0", "never answered.*status 0"),
        ("echo libpython3.9.so.1.0: cannot open; exit 127", "the Python library that it ships"),
        ("echo cannot enable executable stack; exit 1", "GLIBC_TUNABLES"),
    ],
)
def test_no_replies_is_no_verdict(script, message, cache_dir, tmp_path, relu_program):
    executable = install(tmp_path, script=f"#!/bin/sh\n{script}\n")
    with pytest.raises(BenchError, match=message):
        Harness("corstone-300", fvp=executable, cache_dir=cache_dir).run(*relu_program)


def test_the_deadline_ends_the_fvp_and_its_children(cache_dir, tmp_path, relu_program, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    target = sabotaged(tmp_path, RELU, ENDLESS)
    with pytest.raises(FirmwareError, match="did not finish within 6 s"):
        Harness(target, fvp=install(tmp_path), cache_dir=cache_dir, timeout=6).run(*relu_program)
    wait_until(lambda: not processes_naming(tmp_path), seconds=10)


def test_the_mac_count_has_one_home(tmp_path):
    fvp = {"parameters": {"ethosu.num_macs": 64}}
    with pytest.raises(ConfigError, match=r"set npu\.macs"):
        Harness(write_target(tmp_path, extends="corstone-300", fvp=fvp), fvp=install(tmp_path))
