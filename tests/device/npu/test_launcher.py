"""Ethos-U programs get a verdict with no FVP."""

import copy
import json
from dataclasses import replace

import pytest
import torch
from executorch.backends.arm.ethosu import backend
from torch import nn

from models.known_faults import CASES
from pytest_executorch import CannotRun, CheckFailed, ConfigError, FirmwareError, Harness
from pytest_executorch.cli.main import main
from pytest_executorch.fault import Kind
from tests.device.npu import editing
from tests.support import randn, write_target

TEST = """
import torch
from torch import nn

def test_it(hil):
    result = hil.check(nn.Linear(16, 4), (torch.randn(8, 16),), flow="ethos-u")
    if {fails}:
        hil.check(result.program.pte, (torch.randn(8, 16),), expected=result.outputs)
"""


def test_a_ready_program_is_judged(modelled, checked, example):
    pte, inputs = checked.program.pte, example[1]
    assert torch.equal(modelled.run(pte, inputs).outputs, checked.outputs)
    modelled.check(pte, inputs, reference=example[0])
    with pytest.raises(CheckFailed):
        modelled.check(pte, inputs, expected=checked.outputs.flip(1))


def test_a_small_fault_cannot_hide_behind_the_least_sqnr(modelled, checked, example):
    other = copy.deepcopy(example[0])
    with torch.no_grad():
        other[2].bias[1] += 0.05
    assert modelled.check(checked.program.pte, example[1], reference=other, min_sqnr_db=11)
    with pytest.raises(CheckFailed, match="further from the float reference than"):
        modelled.check(checked.program.pte, example[1], reference=other)


def test_the_profile_opens_the_delegate(checked):
    (delegate,) = [layer for layer in checked.layers if layer.npu_operations]
    modules = {one.origin.module for one in delegate.npu_operations if one.origin}
    assert {"0", "2"} <= modules
    cycles = sum(one.cycles for one in delegate.npu_operations)
    assert cycles == pytest.approx(checked.metrics.vela_cycles, rel=0.05)


def test_a_data_set_is_scored(modelled):
    model, features = nn.Linear(16, 4), randn(40, 16)
    data = list(zip(features, model(features).argmax(1), strict=True))
    score = modelled.evaluate(model, data, flow="ethos-u", calibration=data, minimum=0.9)
    assert score.device == score.quantized


@pytest.mark.slow
def test_a_wrong_stream_is_blamed_on_vela_with_its_operation(example, tmp_path, monkeypatch):
    compile_rightly = backend.vela_compile

    def compile_wrongly(*args, **kwargs):
        made = compile_rightly(*args, **kwargs)
        wrong = made.processed_bytes
        at = wrong.index(b"weight_data") + 32 + 1  # The first channel's bias.
        return replace(made, processed_bytes=wrong[:at] + bytes([wrong[at] ^ 64]) + wrong[at + 1 :])

    monkeypatch.setattr(backend, "vela_compile", compile_wrongly)
    harness = Harness("corstone-300", launcher="npu-model", cache_dir=tmp_path, advice=False)
    with pytest.raises(CheckFailed, match=r"first NPU operation .* module '0'") as caught:
        harness.check(*example, flow="ethos-u")
    assert (caught.value.stage, caught.value.fault.kind) == ("device", Kind.WRONG_STREAM)


@pytest.mark.parametrize(
    ("code", "change", "error", "says"),
    [
        (editing.OFM_BASE, lambda _: 1 << 20, FirmwareError, "Vela's command stream is at fault"),
        (editing.CONV, lambda _: 0x007, CannotRun, "not verified .* 0x0007"),
        (editing.CONV, lambda _: 0xFFFF, ConfigError, r"^the Ethos-U delegate is damaged[^\n]*$"),
    ],
)
def test_each_problem_has_its_error(modelled, checked, example, code, change, error, says):
    with pytest.raises(error, match=says):
        modelled.run(editing.with_command(checked.program.pte, code, change), example[1])


def test_the_streams_own_header_is_held_against_the_target(checked, example, cache_dir, tmp_path):
    pte = checked.program.pte.replace(b"ethos-u55-128", b"ethos-u55-256")
    target = write_target(tmp_path, extends="corstone-300", npu={"macs": 256})
    with pytest.raises(ConfigError, match="made for ethos-u55-128, but custom has ethos-u55-256"):
        Harness(target, cache_dir=cache_dir).run(pte, example[1])


@pytest.mark.quick
@pytest.mark.parametrize(("target", "why"), [("corstone-320", "u85"), ("cortex-m4", "no NPU")])
def test_a_target_that_it_does_not_model_is_refused(target, why):
    with pytest.raises(ConfigError, match=why):
        Harness(target, launcher="npu-model")


def test_it_is_the_default_and_a_strict_run_has_to_name_it(pytester, cache_dir):
    def run(*words):
        options = ("--target=corstone-300", f"--hil-cache={cache_dir}", "--hil-report=out")
        return pytester.runpytest_inprocess(*options, *words)

    pytester.makepyfile(TEST.format(fails=False))
    default = run("--hil-baseline=base.yaml", "--hil-update-baseline")
    default.assert_outcomes(passed=1)
    default.stdout.fnmatch_lines(["*npu-model: a model*no timing*no driver*never against an NPU"])
    (entry,) = json.loads((pytester.path / "out/report.json").read_text())["tests"]
    assert entry["launcher"] == "npu-model"

    strict = run("--hil-strict")
    strict.assert_outcomes(failed=1)
    strict.stdout.fnmatch_lines(["*give --hil-launcher=npu-model*"])
    named = run("--hil-strict", "--hil-launcher=npu-model", "--hil-baseline=base.yaml")
    assert named.ret == pytest.ExitCode.OK
    named.stdout.fnmatch_lines(["*1 within*"])


def test_a_failure_leaves_a_bundle_that_fails_again(pytester, cache_dir, capsys):
    pytester.makepyfile(TEST.format(fails=True))
    options = ("--target=corstone-300", f"--hil-cache={cache_dir}")
    pytester.runpytest_inprocess(*options, "--hil-report=out").assert_outcomes(failed=1)
    (bundle,) = pytester.path.glob("out/**/*.zip")
    capsys.readouterr()
    assert main(["replay", str(bundle), *options]) == 1
    assert "npu-model" in "".join(capsys.readouterr())


def test_velas_table_past_the_shram_of_a_u55_32_is_found(cache_dir, tmp_path):
    target = write_target(tmp_path, extends="corstone-300", npu={"macs": 32})
    with pytest.raises(FirmwareError, match="writes bytes 16,384 to 16,640 of the SHRAM"):
        Harness(target, cache_dir=cache_dir).check(*CASES["tanh_conv1d"](), flow="ethos-u")
