"""The ranking of modules, and keeping some in float."""

import pytest
import torch
from torch import nn

from benchmarks.sensitivity import planted
from pytest_executorch import ConfigError
from pytest_executorch.report.findings import findings
from tests.frontend.test_advice import reported
from tests.support import Function, randn


@pytest.fixture
def model():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 8))


def data(count=8, size=1.0):
    return [(randn(32, 16, seed=seed) * size,) for seed in range(count)]


@pytest.mark.parametrize("seed", range(3))
def test_the_module_with_a_dwarfing_channel_comes_first(corstone, seed):
    network, calibration, culprits = planted(seed)
    rows = corstone.sensitivity(network, calibration[0], calibration=calibration[:4])
    assert rows[0].module in culprits
    assert rows[0].cause == "channel"
    assert [row.sqnr_db for row in rows] == sorted(row.sqnr_db for row in rows)


def test_a_row_is_the_sqnr_of_quantizing_that_alone(corstone, model):
    (x,) = data(1)[0]
    rows = {row.module: row for row in corstone.sensitivity(model, (x,))}
    assert rows.keys() == {"input 0", "0", "2"}
    assert {row.reason for row in rows.values()} == {"ordinary rounding"}
    step = (x.max() - x.min()) / 255
    noise = model((x / step).round() * step) - model(x)
    expected = 10 * (model(x).square().sum() / noise.square().sum()).log10().item()
    assert rows["input 0"].sqnr_db == pytest.approx(expected, abs=1.5)


@pytest.mark.parametrize(
    ("size", "spike", "cause"), [(6, None, "clipping"), (0.02, None, "levels"), (1, 300, "outlier")]
)
def test_the_reason_tells_what_is_wrong_with_the_data(corstone, model, size, spike, cause):
    calibration = data(2)
    if spike:
        calibration[1][0][0, 0] = spike
    rows = corstone.sensitivity(model, data(1, size)[0], calibration=calibration)
    assert next(row.cause for row in rows if row.module == "input 0") == cause


def test_a_classifier_is_ranked_by_its_scores(corstone, model):
    model.append(Function(lambda x: x.argmax(1)))
    assert all(20 < row.sqnr_db < 70 for row in corstone.sensitivity(model, data(1)[0]))


def test_there_is_nothing_to_rank_without_a_float_model_to_quantize(corstone, model, relu_program):
    with pytest.raises(ConfigError, match="portable flow quantizes nothing"):
        corstone.sensitivity(model, data(1)[0], flow="portable")
    with pytest.raises(ConfigError, match="this program is ready"):
        corstone.sensitivity(*relu_program)


def test_a_kept_module_is_float_and_its_cost_is_shown(corstone, model):
    harness, report = reported(corstone)
    result = harness.check(model, data(1)[0], keep_float=["2"], float_ops="forbid")
    assert [found.operator for found in result.float_ops] == ["aten::addmm.out"]
    *_, conversion, kept = result.layers
    assert conversion.short_operator == "dequantize_per_tensor"
    assert result.kept_float == {"2": conversion.on_chip_instructions + kept.on_chip_instructions}
    (line,) = dict(findings(report))["Kept in float, and what that takes on the chip"]
    assert f"'2' ~{result.kept_float['2']:,} instructions" in line


@pytest.mark.parametrize("adapt", [False, True])
def test_the_input_of_a_kept_first_layer_is_not_rounded(corstone, model, adapt):
    x = (randn(2, 4, 16),)
    result = corstone.check(model, x, keep_float="0", float_ops="forbid", adapt=adapt)
    assert result.layers[0].module == "0"
    assert result.layers[0].operator.startswith("aten::")


@pytest.mark.parametrize(
    ("kept", "words"),
    [(["3"], "no module '3'"), ([int], "names and types"), (7, "names and types")],
)
def test_what_names_no_module_is_refused(corstone, model, kept, words):
    with pytest.raises(ConfigError, match=words):
        corstone.check(model, data(1)[0], keep_float=kept)
