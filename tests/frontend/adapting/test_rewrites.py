"""Each rewrite leaves an equal model, which ExecuTorch runs rightly and in int8."""

import json
import warnings

import pytest
import torch
from torch import nn

from pytest_executorch import CheckFailed, ConfigError, Harness
from pytest_executorch.frontend.adapting import adapt as adapting
from pytest_executorch.frontend.adapting.editor import aten, rewrites
from pytest_executorch.frontend.adapting.operators import pointwise
from pytest_executorch.frontend.graph.dataflow import operator_name
from tests.firmware.executorch_runtime.programs import SDKS, needs_sdk
from tests.frontend.adapting import published
from tests.frontend.adapting.models import IMAGE, MODELS, Wired, conv
from tests.support import randn

INT8 = {
    *(
        "conv2d",
        "conv_transpose2d",
        "max_pool2d",
        "avg_pool2d",
        "linear",
        "bmm",
        "softmax",
        "clamp",
    ),
    *("add", "sub", "mul", "minimum", "maximum", "pointwise", "reinterpret", "permute_copy", "cat"),
    *("slice_copy", "index_select", "repeat", "constant_pad_nd", "argmax"),
}
# One for each way in which the lowering takes part.
COMPILED = (
    *("row_edge", "short_transposed", "relu_before_cat", "minimum_by_channel", "softmax_of_rows"),
    *("padded_channels", "layer_norm", "gru_cell", "argmax"),
)


def made(name):
    torch.manual_seed(0)
    make, shape, _ = MODELS[name]
    return make().eval(), (randn(*shape),)


@pytest.mark.parametrize("name", MODELS)
def test_the_model_stays_equal_and_has_only_operators_with_int8_kernels(name):
    model, (x,) = made(name)
    with warnings.catch_warnings(action="ignore"):
        adapted = adapting.adapt(torch.export.export(model, (x,)), (), {}, is_int8=True)
        torch.testing.assert_close(adapted.graph(x), model(x), rtol=1e-4, atol=1e-5)
    assert {*map(operator_name, adapted.graph.graph.nodes)} - {""} <= INT8
    said = " ".join(rewrite.description for rewrite in adapted.rewrites)
    assert (MODELS[name][2] or "") in said
    assert ("transpose" in said) <= (name not in ("flatten", "camera", "cat", "conv1d", "nearest"))


@pytest.mark.parametrize("name", COMPILED)
def test_it_passes_in_int8(corstone, name):
    result = corstone.check(*made(name), adapt=True, float_ops="forbid")
    assert result.metrics.unread_bytes == 0


@needs_sdk
@pytest.mark.parametrize("name", MODELS)
def test_it_passes_on_the_real_kernels(cache_dir, name):
    with Harness("corstone-300", runtime="executorch", sdks=SDKS, cache_dir=cache_dir) as real:
        assert real.check(*made(name), adapt=True, float_ops="forbid").runtime == "executorch"


def test_a_sensor_network_passes_as_written_and_is_handed_over_as_tested(corstone, tmp_path):
    model, x = published.sensor_network(), (randn(1, 6, 32),)
    result = corstone.check(model, x, adapt=True, float_ops="forbid", int8_io=True)
    assert [one.short_operator.removeprefix("quantized_") for one in result.layers] == [
        *("conv2d", "activation", "max_pool2d", "conv2d", "activation", "avg_pool2d", "linear")
    ]
    assert [one.module for one in result.layers] == ["0", "2", "3", "4", "6", "8", "10"]
    assert ("4", 'padding="same" became numbers') in [
        (r.module, r.description) for r in result.rewrites
    ]
    assert result.program.method().inputs[0].dim_order == (0, 2, 1)
    result.program.save(tmp_path / "model.pte")
    assert (
        corstone.check(tmp_path / "model.pte", x, reference=model).program.pte == result.program.pte
    )


def test_the_model_as_written_keeps_the_layout_that_its_view_needs(corstone):
    model = Wired(lambda x, layer: layer(x).view(1, -1), conv())
    assert corstone.check(model, (randn(*IMAGE),), adapt=True).outputs.shape == (1, 144)


def test_a_rewrite_that_changes_the_model_fails_the_check(corstone, monkeypatch):
    @rewrites("sigmoid")
    def wrong(edit, node):
        return edit.call(aten.hardsigmoid.default, node.args[0])

    monkeypatch.setattr(adapting, "PASSES", (wrong,))
    with pytest.raises(CheckFailed, match="changes what the model computes: adapt=True"):
        corstone.check(nn.Sigmoid(), (randn(4, 8),), adapt=True)


def test_a_kept_module_is_not_rewritten(corstone):
    model = nn.Sequential(conv(), nn.Hardswish(), conv(4, 2, 1))
    options = {"adapt": True, "float_ops": "forbid"}
    result = corstone.check(model, (randn(*IMAGE),), keep_float=[nn.Hardswish], **options)
    assert {found.site.origin.module for found in result.float_ops} == {"1"}
    assert not [rewrite for rewrite in result.rewrites if "table" in rewrite.description]


def test_in_float_only_the_layout_changes(corstone):
    x = randn(*IMAGE).to(memory_format=torch.channels_last)
    model = Wired(lambda x: torch.cat([x, x.softmax(1)], 1))
    result = corstone.check(model, (x,), adapt=True, flow="portable")
    assert [*map(str, result.rewrites)] == ["input 0 has the dim order (0, 1, 2, 3)"]


def test_what_cannot_be_adapted_is_refused(corstone):
    shapes = ({0: torch.export.Dim("rows", max=8)},)
    with pytest.raises(ConfigError, match="static shapes"):
        corstone.compile(nn.Linear(4, 4), (randn(2, 4),), adapt=True, dynamic_shapes=shapes)
    with pytest.raises(ConfigError, match="True or False"):
        corstone.compile(nn.Linear(4, 4), (randn(2, 4),), adapt="no")


def test_a_table_runs_nothing_but_functions_of_one_value(tmp_path):
    steps = [["aten.from_file.default", [str(tmp_path / "made"), True, 4], {}]]
    with pytest.raises(ValueError, match="not a function of one value"):
        pointwise(torch.ones(2), json.dumps(steps))
    assert not (tmp_path / "made").exists()
