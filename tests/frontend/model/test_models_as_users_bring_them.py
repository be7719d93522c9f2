import copy
from collections import namedtuple

import pytest
import torch
from torch import nn

from models.known_faults import CASES
from pytest_executorch import (
    CheckFailed,
    CompileError,
    ConfigError,
    CortexMFlow,
    Inputs,
    PortableFlow,
    WeakCheckWarning,
)
from tests.support import Function, randn

Pair = namedtuple("Pair", "low high")
torch.utils._pytree._register_namedtuple(Pair, serialized_type_name="tests.Pair")


def branch(x):
    return torch.cond(x.sum() > 0, lambda v: v.sin() * 2, lambda v: v.cos(), (x,))


def loop(x):
    return torch._higher_order_ops.map(lambda row: row.sin() + 1, x)


def in_place(x, y):
    return x.add_(y) * 2


SHAPES_OF_DATA = {
    "nested": (lambda d, pair: {"sum": d["a"] + pair[1]}, ({"a": randn(3)}, [randn(1), randn(3)])),
    "named tuple": (lambda x: Pair(x.amin(0), x.amax(0)), (randn(2, 3),)),
    "int64": (lambda x: x + x, (torch.tensor([2**61 + 1, -3]),)),
    "bool": (torch.logical_not, (randn(5) > 0,)),
    "half": (lambda x: x + x, (randn(5).half(),)),
    "0-d": (lambda x: x * x, (torch.tensor(1.5),)),
    "empty": (lambda x, y: (x + x, y.neg()), (torch.zeros(0, 3), randn(2))),
    "channels last": (torch.relu, (randn(1, 3, 2, 4).to(memory_format=torch.channels_last),)),
    "sliced": (torch.relu, (randn(4, 6)[:, ::2],)),
    "none and scalar out": (lambda x: (x.neg(), None, 3), (randn(3),)),
    "changed input": (in_place, (randn(4), randn(4, seed=1))),
    "map": (loop, (randn(3, 2),)),
}


@pytest.mark.parametrize("name", SHAPES_OF_DATA)
def test_outputs_come_back_as_the_module_returns_them(corstone, name):
    function, inputs = SHAPES_OF_DATA[name]
    result = corstone.check(Function(function), inputs, flow="portable")
    expected = function(*copy.deepcopy(inputs))
    torch.testing.assert_close(result.outputs, expected)
    assert type(result.outputs) is type(expected)
    assert result.host_checked


def test_a_text_input_is_fixed_at_export(corstone):
    model, x = Function(lambda x, mode: x.neg() if mode == "flip" else x), randn(3)
    result = corstone.check(model, (x, "flip"), flow="portable")
    assert torch.equal(result.outputs, -x)
    with pytest.raises(ConfigError, match=r"input 1 is 'keep'.*this one was 'flip'"):
        corstone.run(result.program, (x, "keep"))


def test_both_branches_of_a_condition(corstone):
    x = randn(4).abs()
    result = corstone.check(Function(branch), (x,), flow="portable", samples=[(-x,)])
    torch.testing.assert_close(result.sample_outputs, [x.sin() * 2, x.cos()])


@pytest.mark.parametrize("flow", ["portable", "cortex-m"])
def test_keywords_in_any_order(corstone, flow):
    class Mix(nn.Module):
        def forward(self, x, *, plus, times):
            return (x + plus) * times

    x, a, b = (randn(2, 4, seed=seed) for seed in range(3))
    swapped = Inputs(x, times=b, plus=a)
    result = corstone.check(Mix(), Inputs(x, plus=a, times=b), flow=flow, samples=[swapped])
    torch.testing.assert_close(result.outputs, (x + a) * b, atol=0.1, rtol=0)
    assert torch.equal(result.sample_outputs[1], result.outputs)
    assert torch.equal(corstone.run(result.program.pte, swapped).outputs, result.outputs)
    with pytest.raises(ConfigError, match="not structured as they were at export"):
        corstone.run(result.program, Inputs(x, plus=a, minus=b))


def test_an_exported_program_and_its_file_keep_dynamic_sizes(host, tmp_path):
    model, inputs = CASES["dynamic_batch"]()
    batch = torch.export.Dim("batch", min=1, max=8)
    exported = torch.export.export(model, inputs, dynamic_shapes=({0: batch},))
    torch.export.save(exported, tmp_path / "model.pt2")
    one_row = (inputs[0][:1],)
    assert host.check(exported, one_row, calibration=[inputs]).outputs.shape == (1, 4)
    program = host.check(tmp_path / "model.pt2", inputs).program
    assert host.run(program, (randn(8, 6),)).outputs.shape == (8, 4)


@pytest.mark.parametrize("is_exported", [False, True])
def test_neither_the_model_nor_the_inputs_change(corstone, is_exported):
    class Restless(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv, self.norm = nn.Conv2d(2, 2, 1), nn.BatchNorm2d(2)
            self.register_buffer("calls", torch.zeros(1))

        def forward(self, x):
            self.calls.add_(1)
            return self.norm(self.conv(x.neg_()))

    torch.manual_seed(0)
    model, x = Restless().train(not is_exported), randn(1, 2, 3, 3)
    state, original = copy.deepcopy(model.state_dict()), x.clone()
    given = torch.export.export(model, (x.clone(),)) if is_exported else model
    generator = torch.get_rng_state()
    corstone.check(given, (x,), flow="portable", perturb=1)
    corstone.compile(given, (x,))
    torch.testing.assert_close(model.state_dict(), state, atol=0, rtol=0)
    assert torch.equal(x, original)
    assert torch.equal(torch.get_rng_state(), generator)
    assert model.training != is_exported


def test_unplanned_inputs_and_outputs(corstone):
    from pytest_executorch.frontend.compiler.executorch_calls import exir

    planning = exir.passes.MemoryPlanningPass(alloc_graph_input=False, alloc_graph_output=False)
    config = exir.ExecutorchBackendConfig(memory_planning_pass=planning)
    result = corstone.check(*CASES["control_conv_relu"](), backend_config=config, perturb=1)
    assert result.program.method().unplanned_bytes >= 768 + 576


def test_a_users_own_flow(corstone):
    class Counting(CortexMFlow):
        name, lowerings = "mine", 0

        def lower(self, exported, target, options):
            Counting.lowerings += 1
            return super().lower(exported, target, options)

    for _ in range(2):
        result = corstone.check(*CASES["control_conv_relu"](), flow=Counting())
    assert result.program.compiled.flow == "mine"
    assert Counting.lowerings == 2  # Its code cannot be fingerprinted, so it is never cached.


@pytest.mark.parametrize("base", [PortableFlow, CortexMFlow])
def test_a_lowering_that_edits_weights_cannot_edit_the_reference(corstone, base):
    class Careless(base):
        def lower(self, exported, target, options):
            max(exported.state_dict.values(), key=torch.numel).data.neg_()
            return super().lower(exported, target, options)

    with pytest.raises(CheckFailed, match="First value to part from the reference") as caught:
        corstone.check(*CASES["control_conv_relu"](), flow=Careless())
    assert caught.value.stage == "lower"
    assert "rounding" not in str(caught.value)


def test_poor_calibration_fails_the_quantize_stage_and_warns(corstone):
    model, (x,) = CASES["control_conv_relu"]()
    with pytest.warns(WeakCheckWarning, match="far outside the calibration range"):  # noqa: SIM117
        with pytest.raises(CheckFailed, match=r"SQNR of .* below min_sqnr_db=10") as caught:
            corstone.check(model, (x,), calibration=[(x / 100,)])
    assert caught.value.stage == "quantize"
    with pytest.warns(WeakCheckWarning):
        result = corstone.check(model, (x,), calibration=[(x / 100,)], min_sqnr_db=None)
    assert result.metrics.sqnr_db < 10


def test_vacuous_references_warn(corstone):
    with pytest.warns(WeakCheckWarning, match=r"constant \(0\)") as caught:
        corstone.check(nn.ReLU(), (-randn(8).abs(),), flow="portable")
    assert caught[0].filename == __file__
    x, double = randn(8), Function(lambda x: x + x)
    with pytest.warns(WeakCheckWarning) as caught:
        corstone.check(double, (x.sign() * 50,), calibration=[(x,)], min_sqnr_db=None)
    assert any("fully saturated" in str(warning.message) for warning in caught)


def test_wrong_call_counts_list_what_the_program_has(corstone):
    ops = {
        "cortex_m::quantized_conv2d": 2,
        "cortex_m::quantized_conv2d_nhwc": 1,
        "aten::convolution": 0,
    }
    with pytest.raises(CheckFailed, match="quantized_conv2d: expected 2, found 1") as caught:
        corstone.check(*CASES["control_conv_relu"](), ops=ops)
    assert caught.value.stage == "audit"
    assert "did you mean cortex_m::quantized_conv2d.out" in str(caught.value)
    assert "aten::convolution" not in str(caught.value)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"qtoll": 2}, "Did you mean 'qtol'"),
        ({"qtol": float("nan")}, "qtol must be a finite number"),
        ({"atol": -1}, "atol must be"),
        ({"perturb": 1.5}, "perturb must be a count"),
        ({"ops": {"convolution": 0}}, "not an operator's name"),
        ({"ops": {"aten::convolutoin": 0}}, "Did you mean 'aten::convolution'"),
        ({"ops": {"aten::convolution.default": 0}}, "no .pte calls"),
        ({"ops": {"cortex_m::quantised_add": 0}}, "Did you mean 'cortex_m::quantized_add'"),
        ({"ops": ["aten::add"]}, "ops must map"),
        ({"float_ops": "never"}, "'report', 'forbid'"),
        ({"flow": "xnnpack"}, "unknown flow"),
        ({"calibration": []}, "calibration is empty"),
        ({"samples": torch.zeros(1)}, "list of input tuples"),
        ({"samples": [(torch.zeros(1, 3, 8),)]}, "input 0 of a sample has shape"),
        ({"vela_ini": "gone.ini"}, "there is no file gone.ini"),
        ({"before_quantize": [lambda graph: 3]}, "must return a graph module"),
    ],
)
def test_a_bad_option_is_named(corstone, options, message):
    with pytest.raises(ConfigError, match=message):
        corstone.check(*CASES["control_conv_relu"](), **options)


def test_a_model_that_does_not_export_names_the_step(corstone):
    with pytest.raises(CompileError, match="at step 'export'"):
        corstone.check(Function(lambda x: x if x.sum() > 0 else -x), (randn(3),))


def test_a_passing_check_prints_nothing(corstone, capfd, recwarn):
    corstone.check(nn.Linear(3, 7), (torch.randn(2, 3),))
    assert capfd.readouterr() == ("", "")
    assert not recwarn.list
