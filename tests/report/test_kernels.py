"""Whose kernels ran, as a result and the reports tell it."""

from dataclasses import replace

import pytest
import torch

from models.known_faults import CASES
from pytest_executorch import CheckFailed, Harness
from pytest_executorch.api import Observer
from pytest_executorch.firmware.templates import c_name
from pytest_executorch.measure.kernels import kernel_owners
from tests.support import kernels_in

from .samples import CONV, check, entry, report
from .test_rendering import every_rendering

EXP = "aten::exp.out"


def mixed_case():
    """An int8 layer, and one that stays in float."""
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Softplus()), (torch.randn(2, 4),)


def test_whose_kernels_ran(corstone):
    result = corstone.check(*CASES["control_conv_relu"]())
    assert result.kernels["cortex_m::quantized_conv2d.out"] == "bundled"
    assert result.kernels == dict.fromkeys(result.program.operators, "bundled")
    assert result.host_checked


def test_the_owners_are_those_that_the_host_really_links(corstone, host):
    on_host = host.check(*mixed_case())
    ours = {name for name, owner in on_host.kernels.items() if owner == "bundled"}
    assert {f"hil_op_{c_name(name)}" for name in ours} == kernels_in(on_host.runner.elf) != set()
    assert on_host.kernels[EXP] == "executorch"
    assert corstone.check(*mixed_case()).kernels == on_host.kernels


def test_with_no_cross_check_every_kernel_is_bundled(corstone, relu_program, cache_dir):
    assert corstone.run(*relu_program).kernels == {"aten::relu.out": "bundled"}
    with Harness("corstone-300", launcher="qemu", cache_dir=cache_dir, cross_check=False) as alone:
        assert alone.check(*mixed_case()).kernels[EXP] == "bundled"


def test_an_sdk_has_the_int8_kernels_too_and_a_run_that_never_ended_has_none(corstone):
    verdicts = []
    harness = corstone.observed_by(Observer(verdicts.append))
    harness.check(*mixed_case())
    with pytest.raises(CheckFailed):
        harness.check(*mixed_case(), float_ops="forbid")
    ran, refused = verdicts
    assert kernel_owners(refused) == {}
    unfinished = replace(ran.cross_check, execution=None)
    assert kernel_owners(replace(ran, runs=[ran.on_target, unfinished]))[EXP] == "bundled"
    on_sdk = replace(ran.on_target, where=replace(ran.where, runtime="executorch"))
    assert {*kernel_owners(replace(ran, runs=[on_sdk])).values()} == {"executorch"}


@every_rendering
@pytest.mark.parametrize(
    ("runtime", "owners", "said"),
    [
        ("bundled", ("bundled", "bundled"), "ran 0 of 10 calls. To run them, use the executorch"),
        (
            "bundled",
            ("bundled", "executorch"),
            "ran 6 of 10 calls, in the cross-check on the host.",
        ),
        ("executorch", ("executorch", "executorch"), "ran 10 of 10 calls, on corstone-300."),
    ],
)
def test_the_reports_count_the_calls_of_programs_that_ran(render, runtime, owners, said):
    ran = check(calls={CONV: 2, EXP: 3}, kernels=dict(zip((CONV, EXP), owners, strict=True)))
    refused = check(outcome="failed", stage="audit")
    assert f"ExecuTorch's own kernels {said}" in render(
        report(entry(ran, ran, refused, runtime=runtime))
    )


@every_rendering
def test_a_report_that_does_not_know_says_nothing(render):
    assert "own kernels" not in render(report(entry()))
