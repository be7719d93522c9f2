"""Models that come from convert_pt2e, and int8 inputs and outputs."""

from itertools import chain

import pytest
import torch
from torch import nn

from models.building import seeded
from pytest_executorch import CannotRun, CheckFailed, CompileError, ConfigError
from pytest_executorch.frontend.compiler import executorch_calls
from tests.end_to_end.shipping import converted, convnet, deep_network, image
from tests.support import randn


@pytest.fixture(scope="module")
def shipped():
    return converted(convnet(), image())


def test_a_converted_model_keeps_its_scales(corstone, shipped):
    small = (image()[0] / 4,)  # Calibrating on this would give finer steps.
    result = corstone.check(shipped, small, reference=convnet(), float_ops="forbid")
    assert torch.equal(result.quantized_outputs, shipped(*small))
    torch.testing.assert_close(result.float_outputs, convnet()(*small))
    assert result.metrics.error_steps <= 1
    assert 20 < result.metrics.sqnr_db < corstone.check(convnet(), small).metrics.sqnr_db - 3


@pytest.mark.parametrize("form", ["exported", "model.pt2", "model.pt"])
def test_a_converted_model_that_is_exported(corstone, shipped, tmp_path, form):
    model = torch.export.export(shipped, image())
    if form != "exported":
        torch.export.save(model, tmp_path / "saved.pt2")
        model = (tmp_path / "saved.pt2").rename(tmp_path / form)
    result = corstone.check(model, image(), float_ops="forbid")
    assert torch.equal(result.quantized_outputs, shipped(*image()))
    assert (result.float_outputs, result.metrics.sqnr_db) == (None, None)


def test_a_converted_model_on_the_portable_flow(corstone, shipped):
    result = corstone.check(shipped, image(), flow="portable", reference=convnet())
    assert "quantized_decomposed::quantize_per_tensor.out" in result.program.operators
    assert result.metrics.error_steps <= 1


def test_a_converted_model_on_the_ethos_u_flow(corstone):
    quantizer = executorch_calls.ethos_u_quantizer(
        executorch_calls.ethos_u_spec(corstone.target.npu, None)
    )
    model = converted(convnet(), image(), quantizer)
    with pytest.raises(CannotRun, match="the quantize, audit and lower stages passed"):
        corstone.check(model, image(), flow="ethos-u", reference=convnet(), int8_io=True)


def normalized_network(depth):
    with seeded(0):
        blocks = [
            (nn.Conv2d(8, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU()) for _ in range(depth)
        ]
    return nn.Sequential(*chain(*blocks)).train(), image(channels=8, size=10)


def test_each_layer_of_a_deep_qat_model_is_judged_alone(corstone):
    model, inputs = deep_network()
    result = corstone.check(converted(model.train(), inputs, qat=True), inputs, float_ops="forbid")
    assert result.metrics.error_steps > 1
    assert "Only the drift" not in result.drift


def test_a_batch_norm_that_qat_left_in_training_mode(corstone):
    model, inputs = normalized_network(1)
    with pytest.raises(ConfigError, match=r"batch norm .*in training mode"):
        corstone.check(converted(model, inputs, qat=True), inputs)


def test_another_float_model_fails(corstone, shipped):
    with pytest.raises(CheckFailed, match="far from the float reference") as failure:
        corstone.check(shipped, image(), reference=convnet(seed=1))
    assert failure.value.stage == "quantize"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"calibration": [image()]}, "keeps its own scales"),
        ({"min_sqnr_db": 30}, "Pass the float model as reference="),
        ({"expected": randn(1)}, "expected= is for a ready program"),
        ({"reference": nn.Linear(3, 3)}, "the reference fails on these inputs: RuntimeError"),
        ({"reference": lambda x: (x, x)}, "returns 1 values, but the reference has 2"),
    ],
)
def test_options_that_could_not_be_checked(corstone, shipped, options, cause):
    with pytest.raises(ConfigError, match=cause):
        corstone.check(shipped, image(), **options)


def test_a_model_that_is_only_prepared(corstone):
    graph = torch.export.export(convnet(), image()).module(check_guards=False)
    prepared = executorch_calls.quantize_pt2e.prepare_pt2e(
        graph, executorch_calls.cortex_m_quantizer(False)
    )
    with pytest.raises(ConfigError, match="call convert_pt2e"):
        corstone.check(prepared, image())


def test_int8_inputs_and_outputs(corstone):
    result = corstone.check(convnet(), image(), int8_io=True, samples=[image(1)])
    assert result.program.operators == ["cortex_m::quantized_conv2d.out"]
    scale, zero_point = (result.program.method(f"output0_{k}").outputs[0] for k in ("scale", "zp"))
    real = (result.outputs.float() - zero_point) * scale
    assert result.outputs.dtype == torch.int8
    assert torch.equal(real, corstone.check(convnet(), image()).outputs)


def test_int8_edges_beyond_one_step(corstone):
    result = corstone.check(*deep_network(), int8_io=True)
    assert result.metrics.error_steps > 1
    assert "lowered operators and 12 instructions" in result.drift


@pytest.mark.parametrize(("place", "edge"), [(0, "input 0"), (1, "an output")])
def test_an_edge_that_is_in_float(corstone, shipped, place, edge):
    layers = [shipped]
    layers.insert(place, nn.Softplus())
    with pytest.raises(CompileError, match=rf"{edge} cannot be int8.* module '{place}' \(Softplus"):
        corstone.check(nn.Sequential(*layers), image(), int8_io=True)


def test_int8_edges_need_a_quantized_model(corstone):
    with pytest.raises(ConfigError, match="int8_io needs a quantized model"):
        corstone.check(nn.ReLU(), (randn(8),), int8_io=True, flow="portable")


def test_another_method_of_a_module(corstone):
    class Codec(nn.Module):
        def forward(self, x):
            return -x

        def encode(self, x):
            return x.relu()

    x = randn(8)
    assert torch.equal(
        corstone.check(Codec(), (x,), method="encode", flow="portable").outputs, x.relu()
    )
    with pytest.raises(ConfigError, match="no method 'decode'"):
        corstone.check(Codec(), (x,), method="decode")
