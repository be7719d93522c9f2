"""Wrong programs fail on each way in, however little there is to go on."""

import copy
from random import Random

import pytest
import torch
from torch import nn

from benchmarks.planted.subject import Subject
from benchmarks.planted.ways import FLOAT_REFERENCE, GOLDEN
from models.building import Formula, channels_last, seeded
from pytest_executorch import CheckFailed, CortexMFlow, EthosUFlow, PortableFlow, WeakCheckWarning
from pytest_executorch.fault import Kind
from pytest_executorch.frontend.oracle.torch_oracle import TorchOracle
from tests.end_to_end.shipping import converted, deep_network

aten = torch.ops.aten


def editing(flow, edit):
    """A flow that changes the graph which it is given to lower."""

    class Editing(flow):
        def lower(self, exported, target, options):
            edit(exported)
            exported.graph_module.recompile()
            return super().lower(exported, target, options)

    return Editing()


def last_call(exported, operator):
    return exported.graph.find_nodes(op="call_function", target=operator)[-1]


def fault_of(harness, *given, **options):
    with pytest.raises(CheckFailed) as failure:
        harness.check(*given, **options)
    return failure.value.fault


@pytest.fixture(autouse=True)
def _seeded():
    with seeded():
        yield


@pytest.fixture(scope="module")
def linear(corstone):
    with seeded():
        model, inputs = nn.Linear(24, 12), (torch.randn(6, 24),)
    return model, inputs, corstone.compile(model, inputs).pte


@pytest.mark.parametrize("damage", ["no bias", "half a channel", "a tenth larger"])
def test_a_float_reference_that_differs_by_more_than_rounding(corstone, linear, damage):
    model, inputs, pte = linear
    other = copy.deepcopy(model).requires_grad_(False)
    if damage == "no bias":
        other.bias.zero_()
    elif damage == "half a channel":
        other.weight[3] *= 0.5
    else:
        other.weight *= 1.1
    corstone.check(pte, inputs, reference=model)
    assert fault_of(corstone, pte, inputs, reference=other).kind is Kind.BEYOND_ROUNDING
    assert fault_of(corstone, pte, inputs, expected=other(*inputs)).kind is Kind.BEYOND_ROUNDING
    corstone.check(pte, inputs, reference=other, min_sqnr_db=9)


def test_clipping_inside_a_right_program_is_no_fault(corstone):
    model, x = nn.Sequential(nn.Linear(16, 16), nn.ReLU(), nn.Linear(16, 8)), torch.randn(8, 16)
    pte = corstone.compile(model, (x,)).pte
    assert 10 < corstone.check(pte, (x * 1.5,), reference=model).metrics.sqnr_db < 30


def test_clipping_before_a_maximum_is_no_fault(corstone):
    model = nn.Sequential(nn.Conv2d(2, 2, 1), nn.MaxPool2d(4), nn.Conv2d(2, 4, 1))
    x = channels_last(torch.randn(1, 2, 8, 8))
    pte = corstone.compile(model, (x,), calibration=[(x,), (-x,)]).pte
    corstone.check(pte, (x * 1.4,), reference=model)


def test_clipping_far_beyond_the_range_is_no_fault_and_hides_none(corstone):
    with seeded(3):
        layers = nn.Conv2d(2, 4, 1), nn.ReLU(), nn.ZeroPad2d(1), nn.MaxPool2d(2), nn.Conv2d(4, 4, 3)
        model, x = nn.Sequential(*layers).requires_grad_(False), torch.randn(1, 2, 4, 4)
    samples = [(channels_last(one),) for one in (x, -x)]
    pte = corstone.compile(model, samples[0], calibration=[*samples, (samples[0][0] * 0,)]).pte
    spiked = samples[0][0].clone()
    spiked[0, 0, 1, 1] = 3 * x.abs().max()
    with pytest.warns(WeakCheckWarning) as warned:
        corstone.check(pte, (spiked,), samples=samples, reference=model)
    assert any("samples [0] lose much more" in str(one.message) for one in warned)
    assert not any("quieter" in str(one.message) for one in warned)
    model[-1].bias[1] += 0.1
    with pytest.warns(WeakCheckWarning):
        fault = fault_of(corstone, pte, (spiked,), samples=samples, reference=model)
    assert fault.kind is Kind.BEYOND_ROUNDING


def test_a_range_that_hardly_reaches_below_zero_may_clip_there(corstone):
    model = nn.Sequential(nn.Linear(4, 4, bias=False), nn.Linear(4, 6)).requires_grad_(False)
    model[0].weight.copy_(torch.eye(4) - torch.eye(4).roll(1, 0) / 4)
    calibration = [(torch.tensor([[0.23, 1.0, 0.5, 0.6]]).roll(by, 1) * 2,) for by in range(4)]
    calibration += [(torch.tensor([[0.0, 0.15, 0.0, 0.0]]),), (torch.tensor([[0.15, 0, 0, 0]]),)]
    pte = corstone.compile(model, calibration[0], calibration=calibration).pte
    corstone.check(pte, (torch.tensor([[0.0, 1.0, 0.5, 0.6]]),), reference=model)


def test_golden_outputs_may_drift_and_no_more(corstone):
    model, inputs = deep_network()
    result = corstone.check(model, inputs)
    pte, golden = result.program.pte, result.quantized_outputs
    assert corstone.check(pte, inputs, expected=golden).metrics.error_steps > 1
    assert fault_of(corstone, pte, inputs, expected=golden.roll(1, -1)).stage == "device"


def test_classes_from_other_weights(corstone):
    ours, theirs = (Formula(lambda fc, x: fc(x).argmax(1), fc=nn.Linear(16, 6)) for _ in range(2))
    inputs = (torch.randn(5, 16),)
    pte = corstone.compile(ours, inputs).pte
    many = [(torch.randn(5, 16),) for _ in range(60)]  # Some of them are near ties.
    corstone.check(pte, inputs, samples=many, reference=ours)
    assert fault_of(corstone, pte, inputs, reference=theirs).stage == "quantize"


def test_a_fault_that_changes_no_class(corstone):
    def halve(exported):
        weights = last_call(exported, aten.linear.default).args[1]
        weights.update_arg(1, weights.args[1] / 2)

    model = Formula(lambda fc, x: fc(x).argmax(1), fc=nn.Linear(16, 3, bias=False))
    fault = fault_of(corstone, model, (torch.randn(2, 16),), flow=editing(CortexMFlow, halve))
    assert (fault.stage, fault.site.operator) == ("lower", "cortex_m::quantized_linear")


def test_a_square_output_that_is_transposed(corstone):
    def forget(exported):
        last_call(exported, aten.transpose.int).update_arg(2, 1)

    model, inputs = (
        Formula(lambda fc, x: fc(x).transpose(1, 2), fc=nn.Linear(6, 6)),
        (torch.randn(2, 6, 6),),
    )
    flow = editing(CortexMFlow, forget)
    assert fault_of(corstone, converted(model, inputs), inputs, flow=flow).stage == "lower"


def test_a_fault_behind_outputs_at_their_ends(corstone):
    def amplify(exported):
        weights = last_call(exported, aten.linear.default).args[1]
        weights.update_arg(1, weights.args[1] * 3)

    model, inputs = nn.Linear(16, 1, bias=False), (torch.randn(1, 16),)
    result = corstone.check(model, inputs)
    assert len(result.sample_outputs) == 1
    fault = fault_of(corstone, model, inputs, flow=editing(CortexMFlow, amplify))
    assert "milder inputs" in fault.hints[-1]


def test_what_vela_was_given_is_what_is_judged(corstone):
    lowerings = []

    def halve_once(exported):
        lowerings.append(exported)
        for tensor in (*exported.state_dict.values(), *exported.constants.values()):
            if tensor.dtype == torch.int8 and len(lowerings) == 1:
                tensor.data //= 2

    flow = editing(EthosUFlow, halve_once)
    assert fault_of(corstone, nn.Linear(8, 8), (torch.randn(4, 8),), flow=flow).stage == "lower"
    assert len(lowerings) == 1


def remember(x, history):
    answer = x + history
    history.mul_(x)
    return answer


def test_an_input_that_is_written(corstone):
    def divide(exported):
        last_call(exported, aten.mul_.Tensor).target = aten.div_.Tensor

    model, inputs = Formula(remember), (torch.randn(6), torch.randn(6))
    result, wrong = corstone.check(model, inputs, flow="portable"), editing(PortableFlow, divide)
    assert torch.equal(result.outputs, inputs[0] + inputs[1])
    assert torch.equal(result.float_outputs, result.outputs)
    assert fault_of(corstone, model, inputs, flow=wrong).sites[-1].output == "input 1"
    corstone.check(result.program.pte, inputs, expected=result.outputs)
    pte = corstone.compile(model, inputs, flow=wrong).pte
    assert fault_of(corstone, pte, inputs, reference=model).sites[-1].output == "input 1"


def test_a_write_that_lowering_drops(corstone):
    def drop(exported):
        exported.graph.erase_node(last_call(exported, aten.mul_.Tensor))

    inputs, flow = (torch.randn(6), torch.randn(6)), editing(PortableFlow, drop)
    assert fault_of(corstone, Formula(remember), inputs, flow=flow).kind is Kind.LOST_WRITE


@pytest.mark.parametrize("gain", [30, 100])
def test_activations_whose_constants_are_rounded(corstone, gain):
    layers = (nn.Conv2d(3, 8, 3), nn.Hardswish(), nn.Conv2d(8, 8, 3), nn.Hardswish())
    model = nn.Sequential(*layers, nn.Conv2d(8, 8, 1), nn.Hardsigmoid(), nn.Conv2d(8, 8, 1))
    inputs = (channels_last(torch.randn(1, 3, 12, 12) * gain),)
    assert "Judged alone, and right: 7 lowered" in corstone.check(model, inputs).drift


def test_ties_fall_either_way_but_not_on_a_smaller_value(corstone):
    def smallest(exported):
        call = last_call(exported, aten.topk.default)
        call.args = (*call.args[:2], -1, False)

    model = Formula(lambda x, other: other.gather(1, x.round().topk(9)[1]))
    inputs = (torch.randn(4, 20), torch.randn(4, 20))
    assert corstone.check(model, inputs, flow="portable").drift
    assert fault_of(corstone, model, inputs, flow=editing(PortableFlow, smallest)).stage == "lower"


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_narrow_floats_round_and_no_more(corstone, host, dtype):
    harness = corstone if dtype is torch.float16 else host
    model = nn.Sequential(nn.Linear(96, 32), nn.Tanh(), nn.Linear(32, 8)).to(dtype)
    inputs = (torch.randn(4, 96).to(dtype),)
    pte = harness.check(model, inputs, flow="portable").program.pte
    harness.check(pte, inputs, reference=model)
    model[2].bias.data += 0.25
    assert fault_of(harness, pte, inputs, reference=model).stage == "device"


def test_a_lone_output_near_zero_passes_unless_an_outlier_ruins_it(corstone):
    model, data = nn.Linear(12, 1), [(torch.randn(1, 12),) for _ in range(100)]
    quietest = min(data, key=lambda one: model(*one).abs().item())
    result = corstone.check(model, quietest, calibration=data)
    assert result.metrics.sqnr_db < 10
    corstone.check(result.program.pte, quietest, reference=model)
    ruined = [*data[:9], (data[0][0] * 1e4,)]
    assert fault_of(corstone, model, quietest, calibration=ruined).kind is Kind.LOW_SQNR


def test_quiet_samples_beside_a_loud_one_are_named(corstone):
    data = [(torch.randn(1, 16) * size,) for size in (8, *[0.02] * 15)]
    with pytest.warns(WeakCheckWarning, match=r"samples \[1, 2, .* and 7 more are much quieter"):
        corstone.check(nn.Linear(16, 8, bias=False), data[0], samples=data[1:], calibration=data)


@pytest.mark.parametrize("int8_io", [False, True])
def test_a_ready_program_says_that_its_input_is_clipped(corstone, int8_io):
    x = torch.rand(4, 16)
    pte = corstone.compile(nn.Linear(16, 8), (x,), int8_io=int8_io).pte
    for call in (corstone.check, corstone.run):
        with pytest.warns(WeakCheckWarning, match="input 0 spans .* so it is clipped"):
            call(pte, (x * 100,))


def test_evaluate_fails_a_large_loss_by_default(corstone):
    model, x = nn.Linear(16, 10).requires_grad_(False), torch.randn(400, 16)
    data = list(zip(x, model(x).argmax(1), strict=True))
    calibration = [(one[None],) for one in x[:64]]
    assert corstone.evaluate(model, data, calibration=calibration).device > 0.95
    model.bias += 60
    with pytest.raises(CheckFailed, match="chance does not explain") as failure:
        corstone.evaluate(model, data, calibration=calibration)
    assert failure.value.stage == "accuracy"
    assert corstone.evaluate(model, data, calibration=calibration, max_drop=0.5).device < 0.95


@pytest.mark.parametrize("way", [GOLDEN, FLOAT_REFERENCE])
def test_the_benchmark_plants_on_other_ways_in(cache_dir, way):
    subject = Subject("yolo_block", cache_dir, samples=1, way=way)
    subject.prepare()
    outcome = subject.plant("wrong_layout", "lower", Random(0))
    assert outcome.moves > 2
    assert outcome.caught_at


def test_a_program_that_cannot_be_shaken_says_that_only_the_floor_held_it(
    corstone, linear, monkeypatch
):
    model, inputs, pte = linear
    monkeypatch.setattr(TorchOracle, "modelled_outputs", lambda *_: None)
    with pytest.warns(WeakCheckWarning, match="only min_sqnr_db held it"):
        corstone.check(pte, inputs, reference=model)
