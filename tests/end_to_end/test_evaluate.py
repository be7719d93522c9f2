import copy
import logging
import re

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from pytest_executorch import CheckFailed, ConfigError, Harness, WeakCheckWarning, progress
from pytest_executorch.api import Observer
from pytest_executorch.frontend.inputs.randomness import seeded
from pytest_executorch.report.checks import add_check
from pytest_executorch.report.terminal import render_summary
from pytest_executorch.verify.accuracy import evaluation
from pytest_executorch.verify.stages import mismatch
from tests.fakes.kernels import sabotaged
from tests.report.samples import entry, report
from tests.support import randn

pytestmark = pytest.mark.filterwarnings("error::pytest_executorch.WeakCheckWarning")

with seeded(0):
    MODEL = nn.Linear(16, 4).eval()
POOL = randn(5000, 16)
NEAR_TIES = MODEL(POOL).topk(2).values.diff().flatten().topk(8).indices
X = torch.cat([POOL[:195], POOL[NEAR_TIES]])
Y = MODEL(X).argmax(1)
LOADER = DataLoader(TensorDataset(X, Y), batch_size=32)


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(evaluation, "CHUNK_CALLS", 101)


@pytest.fixture(scope="module")
def whole(corstone):
    return corstone.evaluate(MODEL, LOADER, calibration=LOADER, max_drop=0.05)


def observed(harness):
    """It adds each verdict to an entry, as the plugin does."""
    made = entry(checks=[])
    return harness.observed_by(Observer(lambda verdict: add_check(made, verdict))), made


def test_accuracy_over_a_data_set(corstone, whole):
    assert (whole.samples, whole.float) == (203, 1.0)
    assert whole.device == pytest.approx(whole.quantized, abs=0.02)

    broken = copy.deepcopy(MODEL)
    broken.weight.data = broken.weight.data.flip(0)
    harness, made = observed(corstone)
    with pytest.raises(CheckFailed, match=r"(?s)below minimum=0\.9.*of 203 samples: float") as info:
        harness.evaluate(broken, LOADER, calibration=LOADER, minimum=0.9, name="flipped")
    (check,) = made.checks
    assert (info.value.stage, check.stage, check.name) == ("accuracy", "accuracy", "flipped")
    assert (check.cross_check, check.mismatches, check.score.samples) == ("passed", [], 203)


def test_the_scores_are_those_of_the_devices_outputs(corstone, whole):
    program = corstone.compile(MODEL, (X[:1],), calibration=LOADER)
    outputs = corstone.run(program, (X[:1],), samples=[(x[None],) for x in X[1:]]).sample_outputs
    wrong = (torch.cat(outputs).argmax(1) != Y).nonzero().flatten().tolist()
    assert whole.device == (203 - len(wrong)) / 203
    assert [one.sample for one in whole.changed_answers] == wrong != []


def test_a_generator_serves_as_data_and_as_calibration(corstone, whole):
    once = iter(LOADER)
    assert corstone.evaluate(MODEL, once, calibration=once) == whole


def test_a_ready_program_with_int8_edges_and_a_batch(corstone):
    pte = corstone.compile(MODEL, (X[:8],), calibration=LOADER, int8_io=True).pte
    bare = corstone.evaluate(pte, LOADER, inputs=(X[:8],), minimum=0.95)
    assert (bare.samples, bare.float, bare.quantized, bare.changed) == (203, None, None, None)
    beside = corstone.evaluate(pte, LOADER, inputs=(X[:8],), reference=MODEL, max_drop=0.05)
    assert (beside.float, beside.quantized, beside.device) == (1.0, None, bare.device)
    with pytest.raises(ConfigError, match="max_drop needs a model to drop from"):
        corstone.evaluate(pte, LOADER, inputs=(X[:8],), max_drop=0.05)


def test_a_metric_that_is_no_mean_sees_the_whole_data_set(host):
    def worst_recall(outputs, labels):
        return min((outputs[labels == n].argmax(1) == n).float().mean() for n in range(4))

    labels = torch.where(torch.arange(203) % 5 == 0, 0, Y)
    score = host.evaluate(MODEL, [(X, labels)], flow="portable", metric=worst_recall)
    assert score.device == score.float == float(worst_recall(MODEL(X), labels)) < 0.9
    assert (score.metric, score.quantized) == ("worst_recall()", None)
    with pytest.raises(ConfigError, match="must give one finite number"):
        host.evaluate(MODEL, [(X[:2], Y[:2])], flow="portable", metric=lambda outputs, _: outputs)


def test_shards_add_up_to_the_whole(corstone, whole):
    harness, made = observed(corstone)
    parts = [harness.evaluate(MODEL, LOADER, calibration=LOADER, shard=(n, 2)) for n in range(2)]
    assert [part.samples for part in parts] == [102, 101]
    assert {one for part in parts for one in part.changed_answers} == {*whole.changed_answers}
    shown = " ".join(" ".join(render_summary(report(made))).split())
    assert f"(2 of 2 shards) top1 203 100.00% {whole.quantized:.2%} {whole.device:.2%}" in shown


def test_quiet_samples_at_the_end_are_named_and_fail_no_chunk(corstone):
    """Alone they would have a constant reference, and no SQNR to speak of."""
    x = torch.cat([X[:101].abs(), X[101:].abs() / 1000])
    with pytest.warns(WeakCheckWarning, match="much quieter"):
        score = corstone.evaluate(nn.ReLU(), [(x, x.argmax(1))], calibration=[(x, Y)], max_drop=0.5)
    assert score.float == 1


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(1))

    def forward(self, x):
        return torch.cat([x, self.calls.add_(1)[None]], 1)


def test_state_carries_through_the_whole_data_set(host):
    data = [(torch.full((203, 1), 150.5), (torch.arange(203) >= 150).long())]
    score = host.evaluate(Counting(), data, flow="portable")
    assert (score.float, score.device) == (1, 1)
    with pytest.raises(ConfigError, match="a model with state cannot be sharded"):
        host.evaluate(Counting(), data, flow="portable", shard=(0, 2))


@pytest.fixture(scope="module")
def deep():
    """The arguments of `evaluate`. Only sample 150 begins with the largest and the least code."""
    with seeded(0):
        layers = [nn.Linear(16, 16) for _ in range(6)]
        for layer in layers:
            nn.init.orthogonal_(layer.weight)
    x = X.clone()
    x[150, :2] = torch.tensor([5, -5])
    return {"model": nn.Sequential(*layers), "dataset": [(x, Y)], "calibration": LOADER}


def test_a_deep_network_may_drift_and_few_samples_are_judged(corstone, deep, monkeypatch):
    def counting(case, tracer, numbers, *others):
        judged.append(len(numbers))
        return inspect(case, tracer, numbers, *others)

    judged, inspect = [], mismatch.inspect_instructions
    monkeypatch.setattr(mismatch, "inspect_instructions", counting)
    monkeypatch.setattr(evaluation, "JUDGED_IN_A_CHUNK", 2)
    harness, made = observed(corstone)
    harness.evaluate(**deep)
    assert made.checks[0].metrics.error_steps > 1
    assert made.checks[0].drift.endswith("judged only on each chunk's furthest samples.")
    assert judged == [2, 2, 2]


def test_a_rare_fault_is_named_among_samples_that_only_drift(deep, tmp_path, cache_dir):
    body = (
        "real(call); const signed char *x = call->args[0]->tensor->data;"
        "if (x[0] == 127 && x[1] == -128) ((signed char *)result->data)[0] ^= 128;"
    )
    target = sabotaged(tmp_path, "cortex_m::quantized_linear.out", body)
    with Harness(target, launcher="qemu", cache_dir=cache_dir) as plain:
        harness, made = observed(plain)
        with pytest.raises(CheckFailed, match="cortex_m::quantized_linear") as failure:
            harness.evaluate(**deep)
    assert re.search(r"of sample (\d+)", str(failure.value))[1] == "150"
    assert (failure.value.stage, made.checks[0].mismatches[0].sample) == ("device", 150)


def test_progress_counts_samples(host, monkeypatch, caplog):
    monkeypatch.setattr(progress, "FIRST_REPORT_SECONDS", 0.001)
    monkeypatch.setattr(progress, "LATER_REPORT_SECONDS", 0.001)
    with caplog.at_level(logging.INFO, progress.logger.name):
        host.evaluate(MODEL, LOADER, flow="portable")
    assert re.search(r"evaluating on host: [1-9]\d* of 203 samples", caplog.text)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"metric": "top3"}, "metric must be"),
        ({"shard": (2, 2)}, r"shard must be \(index, count\)"),
        ({"shard": (0, 300)}, "too few for 300 shards"),
        ({"perturb": 2}, "perturb= is for check"),
        ({"name": ""}, "a name is"),
        ({"minimun": 0.9}, "unknown option 'minimun'"),
    ],
)
def test_mistakes_are_named(host, options, cause):
    with pytest.raises(ConfigError, match=cause):
        host.evaluate(MODEL, LOADER, flow="portable", **options)
