"""Several methods on one load."""

from functools import cache
from unittest.mock import patch

import pytest
import torch
from executorch.exir import ExecutorchBackendConfig, to_edge
from executorch.exir.passes import MemoryPlanningPass
from torch.testing import assert_close

from pytest_executorch import ConfigError, FirmwareError, Harness, Program
from pytest_executorch.api import Observer
from pytest_executorch.pte.sharing import shares_state
from pytest_executorch.report.stored.bundle import write_bundle
from tests.fakes.kernels import RELU, sabotaged
from tests.firmware.kernels.pte import Writer

from .test_fvp import install

X = torch.tensor([1.0, 2.0, 3.0])
STEP, PEEK, RESET = ("step", (X,)), ("peek", ()), ("reset", ())
CLIP = ("clip", (X - 2,))
CALLS = [STEP, CLIP, STEP, PEEK, RESET, STEP]


class Stream(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(3))

    def step(self, x):
        return {"total": self.total.add_(x) * 1}

    def peek(self):
        return self.total

    def reset(self):
        self.total.zero_()

    def clip(self, x):
        return x.relu(), -x


@cache
def stream(shared):
    model, methods = Stream(), {}
    for name, inputs in dict(CALLS).items():
        with patch.object(model, "forward", getattr(model, name)):
            methods[name] = torch.export.export(model, inputs)
    plan = MemoryPlanningPass(share_mutable_buffers=shared)
    edge = to_edge(methods, constant_methods={"rate": 16_000})
    return edge.to_executorch(ExecutorchBackendConfig(memory_planning_pass=plan)).buffer


def expected(shared):
    seen, last = (2 * X, X) if shared else (0 * X, 3 * X)
    return [{"total": X}, ((X - 2).relu(), 2 - X), {"total": 2 * X}, seen, None, {"total": last}]


@pytest.mark.parametrize("shared", [True, False], ids=["shared", "apart"])
def test_state_lasts_and_is_shared_if_it_was_planned_so(each_runtime, shared):
    result = each_runtime.run(stream(shared), calls=[*CALLS, ("rate", ())])
    assert_close(result.sample_outputs, [*expected(shared), 16_000])
    assert {RELU, "aten::add.out"} <= set(result.kernels)


def test_the_figures_cover_each_method_once(on_bundled):
    step, clip, both = (
        on_bundled.run(stream(True), calls=calls).metrics
        for calls in ([STEP], [CLIP], [STEP, CLIP, STEP])
    )
    assert both.cost == pytest.approx(step.cost + clip.cost, rel=0.01)
    assert both.planned_bytes == step.planned_bytes + clip.planned_bytes - 16


def test_an_fvp_takes_all_calls_in_one_file(cache_dir, tmp_path):
    harness = Harness("corstone-300", fvp=install(tmp_path), cache_dir=cache_dir)
    result = harness.run(stream(True), calls=CALLS)
    assert result.launcher == "fvp"
    assert_close(result.sample_outputs, expected(True))


@pytest.mark.slow
def test_a_second_arena_that_holds_more_than_state_is_not_shared():
    def method(name):
        writer = Writer()
        writer.plan.name, x = name, writer.tensor(X.dtype, X.shape)
        writer.plan.non_const_buffer_sizes.append(0)
        state, out = writer.tensor(X.dtype, X.shape), writer.tensor(X.dtype, X.shape)
        writer.call("aten::mul.out", x, state, out, out)
        writer.plan.inputs, writer.plan.outputs = [x], [out]
        return writer

    assert not shares_state(Program.load(method("a").serialize(more_plans=[method("b").plan])))
    assert shares_state(Program.load(stream(True)))


@pytest.fixture(scope="module")
def faulty(tmp_path_factory, cache_dir):
    body = """
        int order = (int)*(float *)call->args[0]->tensor->data;
        if (order != 1) real(call);
        if (order == 2) hil_current_job.memory.shared.data[-1] ^= 1;
        if (order == 3) hil_current_job.planned.data[63] ^= 1;
    """
    target = sabotaged(tmp_path_factory.mktemp("calls"), RELU, body, headers=["../agent/job.h"])
    return Harness(target, runtime="bundled", cache_dir=cache_dir)


@pytest.mark.parametrize(
    ("order", "cause"),
    [
        (1, "never wrote a result"),
        (2, r"before the start of the planned memory \(16 bytes"),
        (3, "before the start of the planned memory"),
    ],
    ids=["unwritten", "beside the shared arena", "beside another method's arena"],
)
def test_a_fault_names_its_method_and_replays(order, cause, faulty, on_bundled, tmp_path):
    verdicts, calls = [], [STEP, ("clip", (X * order,)), STEP]
    message = rf"(?s){cause}.*instruction 0 of 2, {RELU} \(method 'clip'\)"
    message += "" if order == 1 else ".*That was on call 1"
    with pytest.raises(FirmwareError, match=message):
        faulty.observed_by(Observer(verdicts.append)).run(stream(True), calls=calls)
    write_bundle(verdicts[0], tmp_path / "bundle.zip")
    with pytest.raises(FirmwareError, match=message):
        faulty.replay(tmp_path / "bundle.zip")
    assert_close(on_bundled.replay(tmp_path / "bundle.zip").sample_outputs[2], {"total": 2 * X})


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"calls": []}, "calls must be a list of pairs"),
        ({"calls": STEP}, "calls must be a list of pairs"),
        ({"calls": ["step"]}, "calls must be a list of pairs"),
        ({"calls": [STEP, ("stop", ())]}, "no method 'stop'"),
        ({"calls": [STEP, ("clip", (X[:2],))]}, r"call 1, of 'clip': input 0 has shape \[2\]"),
        ({"calls": [STEP], "inputs": (X,)}, "leave out inputs, samples and method"),
        ({"calls": [STEP], "method": "clip"}, "leave out inputs, samples and method"),
    ],
)
def test_wrong_calls_are_named(on_bundled, options, cause):
    with pytest.raises(ConfigError, match=cause):
        on_bundled.run(stream(True), **options)
