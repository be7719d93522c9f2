"""`verify`, on scripted devices."""

from pathlib import Path

import numpy as np
import pytest

from pytest_executorch import BenchError, BuildError, CannotRun, CheckFailed, FirmwareError
from pytest_executorch.fault import Fault, Kind, Site
from pytest_executorch.report.failure import exception_for
from pytest_executorch.verify.lockstep import Inspection
from pytest_executorch.verify.plan import verify
from tests.fakes.scripted import (
    ADD,
    MUL,
    STEP,
    ScriptedDevice,
    ScriptedGraphs,
    X,
    float_case,
    model,
    plan_of,
    quantized_case,
    run_of,
)

WRONG_ADD = {ADD: lambda a, b: a + b + 1}
WRONG_LOWERING = Inspection(
    Fault(
        "device", Kind.WRONG_RESULT, "It parts at: aten::mul", sites=(Site(operator="aten::mul"),)
    )
)


def test_a_pass_runs_every_stage_and_device_and_pays_for_no_diagnosis():
    chip, host, graphs = ScriptedDevice(), ScriptedDevice("host"), ScriptedGraphs()
    verdict = verify(quantized_case(X > 6, graphs), plan_of(chip, host))
    assert verdict.passed
    assert verdict.stages == ("passes", "quantize", "rounding", "audit", "lower", "device")
    assert (verdict.on_target.where, verdict.cross_check.where) == (chip.info, host.info)
    assert (graphs.lowerings, chip.traced, host.traced, verdict.drift) == (0, 0, 0, None)


@pytest.mark.parametrize(
    ("case", "stage", "kind"),
    [
        (float_case(ops={"aten::add": 0}), "audit", Kind.WRONG_COUNTS),
        (float_case(float_ops="forbid"), "audit", Kind.FLOAT_COMPUTE),
        (quantized_case(floats=-model(X)), "quantize", Kind.LOW_SQNR),
        (
            quantized_case(oracle=ScriptedGraphs(rewrite=Fault("quantize", Kind.FAULTY_PASS, ""))),
            "quantize",
            Kind.FAULTY_PASS,
        ),
    ],
)
def test_a_stage_that_fails_on_the_host_loads_nothing(case, stage, kind):
    verdict = verify(case, plan_of(chip := ScriptedDevice()))
    assert (verdict.fault.stage, verdict.fault.kind, verdict.fault.device) == (stage, kind, None)
    assert (chip.loads, verdict.runs) == (0, ())


def test_each_fault_of_the_failing_stage_is_kept():
    verdict = verify(float_case(ops={"aten::add": 0}, float_ops="forbid"), plan_of())
    assert [one.operators for one in verdict.faults] == [["aten::add"], ["aten::mul", "aten::add"]]
    assert all(str(one) in str(exception_for(verdict)) for one in verdict.faults)


def test_a_stage_that_the_plan_leaves_out_is_not_judged():
    plan = plan_of(ScriptedDevice()).without("quantize")
    verdict = verify(quantized_case(floats=-model(X)), plan)
    assert (verdict.passed, verdict.sqnr_db) == (True, None)


def test_a_wrong_kernel_is_blamed_on_the_sample_that_shows_it():
    chip, host = ScriptedDevice(wrong={MUL: lambda a, b: a * abs(b)}), ScriptedDevice("host")
    fault = verify(float_case(abs(X), X), plan_of(chip, host)).fault
    assert (fault.stage, fault.kind, fault.device) == ("device", Kind.WRONG_RESULT, "chip")
    assert fault.sites == (Site("forward", 0, MUL, sample=1), Site(sample=1, output="output"))
    assert (fault.cause, host.loads) == (MUL, 0)


def test_the_second_device_can_fail_what_the_first_passed():
    host = ScriptedDevice("host", WRONG_ADD)
    verdict = verify(float_case(), plan_of(ScriptedDevice(), host))
    assert (verdict.fault.device, verdict.deciding_run.where) == ("host", host.info)
    assert "It passed on chip (scripted, bundled runtime), but not on" in str(verdict.fault)


def test_a_run_compares_nothing():
    verdict = verify(run_of(), plan_of(ScriptedDevice(wrong=WRONG_ADD)))
    assert (verdict.passed, verdict.comparisons) == (True, ())
    assert np.array_equal(verdict.on_target.outputs[0][0], model(X) + 1)


def test_outputs_drift_if_every_operator_is_right_unless_a_limit_binds_them():
    chip, host = ScriptedDevice(), ScriptedDevice("host")
    verdict = verify(quantized_case(5), plan_of(chip, host))
    assert (verdict.passed, verdict.drift.steps, verdict.drift.device.judged) == (True, 5, 2)
    assert host.traced == 0  # It gave the very outputs that were found right.
    bound = verify(quantized_case(5, qtol=4), plan_of(chip)).fault
    assert (bound.stage, bound.kind) == ("lower", Kind.NO_CULPRIT)
    assert "differences add up to more than the test allows" in str(bound)


@pytest.mark.parametrize(("reach", "passes"), [(3, True), (1, False)])
def test_what_cannot_be_judged_alone_may_drift_only_as_far_as_rounding(reach, passes):
    rounded = [model(X) + (5 + reach) * STEP]
    graphs = ScriptedGraphs(inspection=Inspection(unjudged=("a delegate",)), rounded=rounded)
    assert verify(quantized_case(5, graphs), plan_of(ScriptedDevice())).passed is passes


@pytest.mark.parametrize("devices", [[ScriptedDevice()], [ScriptedDevice(obstacle="no NPU")], []])
def test_a_wrong_lowering_fails_with_or_without_a_device(devices):
    verdict = verify(
        quantized_case(5, ScriptedGraphs(inspection=WRONG_LOWERING)), plan_of(*devices)
    )
    assert (verdict.fault.stage, verdict.fault.operators) == ("lower", ["aten::mul"])


def test_what_no_device_ran_passes_only_if_none_was_asked_for():
    assert verify(quantized_case(), plan_of()).passed
    error = verify(quantized_case(), plan_of(ScriptedDevice(obstacle="it has no NPU"))).error
    assert isinstance(error, CannotRun)
    assert str(error).endswith("On the host, the quantize, audit and lower stages passed.")
    unlowered = verify(quantized_case(oracle=ScriptedGraphs("cannot run")), plan_of()).error
    assert str(unlowered).endswith("audit stages passed (the lowered graph cannot run).")
    assert isinstance(verify(float_case(), plan_of()).error, CannotRun)


@pytest.mark.parametrize(
    ("trouble", "raised", "stage"),
    [
        ({"on_load": BuildError("no kernel", Kind.NO_KERNEL, [ADD])}, BuildError, "build"),
        ({"on_run": FirmwareError("it hung", Kind.SILENT)}, FirmwareError, "firmware"),
        ({"on_run": BenchError("the cable")}, BenchError, None),
    ],
)
def test_the_verdict_holds_what_a_device_raises(trouble, raised, stage):
    verdict = verify(float_case(), plan_of(ScriptedDevice(**trouble)))
    assert type(exception_for(verdict)) is raised
    assert (verdict.fault and verdict.fault.stage, len(verdict.runs)) == (stage, 1)


def test_an_error_is_not_edited_to_say_more():
    error = FirmwareError(Fault("firmware", Kind.REFUSED, "no", sites=(Site(sample=1),)))
    verdict = verify(float_case(X, X), plan_of(ScriptedDevice(on_run=error)))
    assert (str(exception_for(verdict)), str(error)) == ("no\nThat was on sample 1.", "no")


def test_bench_trouble_while_tracing_neither_passes_a_drift_nor_hides_a_failure():
    cable = BenchError("the cable")
    assert verify(quantized_case(5), plan_of(ScriptedDevice(on_trace=cable))).error is cable
    verdict = verify(float_case(), plan_of(ScriptedDevice(wrong=WRONG_ADD, on_trace=cable)))
    assert isinstance(exception_for(verdict), CheckFailed)


def test_the_host_can_fail_a_kernel_that_the_target_cannot_link_but_not_pass_it():
    chip = ScriptedDevice(custom={ADD: Path("add.cpp")})
    assert isinstance(verify(float_case(), plan_of(chip, ScriptedDevice("host"))).error, CannotRun)
    fault = verify(float_case(), plan_of(chip, ScriptedDevice("host", WRONG_ADD))).fault
    assert (fault.details[-1], chip.loads) == ("  kernel    add.cpp", 0)


@pytest.mark.parametrize(
    ("case", "loads"),
    [
        (float_case(), (0, 1)),
        (float_case(ops={"aten::add": 0}), (0, 0)),
        (quantized_case(5, ScriptedGraphs(inspection=WRONG_LOWERING)), (0, 0)),
    ],
)
def test_a_narrowed_plan_shows_the_fault_with_no_other_device(case, loads):
    chip, host = ScriptedDevice(), ScriptedDevice("host", WRONG_ADD)
    fault = verify(case, plan := plan_of(chip, host)).fault
    chip.loads = host.loads = 0
    assert verify(case, plan.narrowed_to(fault)).fault.key == fault.key
    assert (chip.loads, host.loads) == loads
