"""Cutting, resizing and writing down pieces. Nothing here is compiled."""

import math
from dataclasses import replace

import pytest
import torch
from torch import nn

from models.building import Formula, channels_last
from models.buried import BURIED
from models.known_faults import CASES
from pytest_executorch import CompileError
from pytest_executorch.fault import Fault, Kind, Site
from pytest_executorch.frontend.compiler import executorch_calls
from pytest_executorch.frontend.compiler.compilation import Compiler
from pytest_executorch.frontend.graph.phases import phase
from pytest_executorch.frontend.graph.structure import as_inputs
from pytest_executorch.frontend.options import parse_options
from pytest_executorch.frontend.pieces import shapes, values
from pytest_executorch.frontend.pieces.cutting import bypass, cut, without_rounding
from pytest_executorch.frontend.pieces.literals import Unwritable, literal, tensor_source
from pytest_executorch.frontend.pieces.model_source import as_check, models_source
from pytest_executorch.frontend.pieces.values import Value
from pytest_executorch.frontend.shrinking.capture import capture
from pytest_executorch.frontend.shrinking.guesses import guesses
from pytest_executorch.frontend.shrinking.search import fewest
from tests.support import randn

ANY = Fault("device", Kind.WRONG_RESULT, "")


@pytest.fixture
def piece_of(corstone):
    compiler = Compiler(corstone.target, corstone.station.settings, corstone.station.cache)
    return lambda model, inputs, **given: capture(
        compiler, model, as_inputs(inputs), parse_options(given), ANY
    )


def outputs(piece):
    model, inputs, _ = as_check(piece)
    return model(*inputs.args)


def names(piece, *operators):
    return [step.name for step in piece.operators if step.operator.endswith(operators)]


def branching(x):
    with torch.no_grad():
        first, second = x.split(2)
    chosen = torch.cond(x.sum() > 0, lambda y: y.sin(), lambda y: y.cos(), (first,))
    return chosen.clamp(max=math.inf) + second.to(torch.float64).float()


@pytest.mark.parametrize(
    "build",
    [
        *(CASES[name] for name in ("nested_outputs", "scalar_inputs", "stateful_accumulator")),
        lambda: (Formula(branching), (randn(4, 3),)),
    ],
)
def test_the_written_model_computes_what_the_model_does(piece_of, build):
    model, inputs = build()
    module, example, _ = as_check(piece_of(model, inputs))
    written = torch.export.export(module, example.args).module()(*example.args)
    leaves = torch.utils._pytree.tree_leaves
    torch.testing.assert_close(leaves(written), leaves(model(*inputs)), atol=0, rtol=0)


def test_a_cut_gets_the_values_that_reached_it_in_every_call(piece_of):
    model = nn.Sequential(nn.Conv2d(3, 4, 1), nn.ReLU(inplace=True), nn.Conv2d(4, 2, 1))
    x, sample, other = (channels_last(randn(1, 3, 4, 4, seed=seed)) for seed in range(3))
    whole = piece_of(model, (x,), samples=[(sample,)], calibration=[(other,)])
    piece = cut(whole, names(whole, "relu_"))
    assert [step.operator for step in piece.operators] == ["aten::relu"]
    assert not piece.constants
    for call, given in zip([*piece.calls, *piece.calibration], [x, sample, other], strict=True):
        (value,) = call.values()
        assert torch.equal(value.tensor, model[0](given))
        assert values.is_channels_last(value.tensor)


def test_what_no_input_decides_becomes_a_weight(piece_of):
    model = Formula(lambda fc, x: x @ fc.weight.t(), fc=nn.Linear(3, 2))
    whole = piece_of(model, (randn(1, 3),))
    piece = cut(whole, names(whole, "matmul"))
    assert (len(piece.inputs), len(piece.constants)) == (1, 1)
    assert torch.equal(outputs(piece), outputs(whole))


def test_a_bypass_joins_the_operators_on_either_side(piece_of):
    x = randn(5)
    whole = piece_of(Formula(lambda x: x.sin().neg().exp()), (x,))
    assert torch.equal(outputs(bypass(whole, *names(whole, "neg"))), x.sin().exp())


def test_a_cut_of_a_converted_model_keeps_its_scales(piece_of):
    model, x = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 2)), randn(3, 4)
    graph = torch.export.export(model, (x,)).module(check_guards=False)
    prepared = executorch_calls.quantize_pt2e.prepare_pt2e(
        graph, executorch_calls.cortex_m_quantizer(False)
    )
    prepared(x)
    converted = executorch_calls.quantize_pt2e.convert_pt2e(prepared)
    whole = piece_of(converted, (x,))
    piece = cut(whole, names(whole, "linear")[1:])
    assert (len(piece.operators), piece.is_converted) == (1, True)
    assert torch.equal(outputs(piece), converted(x))
    exported = torch.export.export(as_check(piece)[0], as_check(piece)[1].args)
    (linear,) = exported.graph.find_nodes(op="call_function", target=torch.ops.aten.linear.default)
    assert linear.meta["custom"]["_arm_annotation_info"] == {"quantized": True}
    assert 0 < (outputs(without_rounding(piece)) - converted(x)).abs().max() < 0.05


def test_dynamic_sizes_follow_a_cut(piece_of):
    batch = ({0: torch.export.Dim("batch", min=1, max=8)},)
    model = Formula(lambda x: x.relu().view(x.shape[0] * 2, 3))
    whole = piece_of(model, (randn(3, 6),), dynamic_shapes=(batch,))
    view, _, _ = as_check(cut(whole, names(whole, "view")))
    assert view(randn(5, 6), randn(5, 6)).shape == (10, 3)
    ((axis, size),) = as_check(cut(whole, names(whole, "relu")))[2]["dynamic_shapes"][0].items()
    assert (axis, size.min, size.max) == (0, 1, 8)


def test_sizes_shrink_together_and_in_the_arguments_too(piece_of):
    model = nn.Sequential(nn.Conv2d(16, 16, 3, groups=16), nn.Conv2d(16, 24, 1))
    piece = shapes.smallest(piece_of(model, (channels_last(randn(1, 16, 20, 20)),)), 2)
    assert max(max(value.tensor.shape) for _, value in piece.named_values()) == 2
    assert values.is_channels_last(piece.calls[0][piece.inputs[0]].tensor)
    assert outputs(piece).shape == (1, 2, 1, 1)


def test_a_recurrent_layer_keeps_the_sizes_that_torch_does_not_check(piece_of):
    gru = Formula(lambda gru, x: gru(x)[0], gru=nn.GRU(4, 4, batch_first=True))
    assert outputs(shapes.smallest(piece_of(gru, (randn(1, 9, 4),)), 2)).shape == (1, 2, 4)


def test_names_of_the_users_stay_text(piece_of):
    model = nn.Sequential()
    for name in ("a b]); raise #", "größe", "a-b", "a_b"):
        model.add_module(name, nn.Linear(2, 2))
    piece = piece_of(model, (randn(1, 2),))
    assert models_source(piece).isascii()
    assert torch.equal(outputs(piece), model(randn(1, 2)))


@pytest.mark.parametrize(
    "tensor",
    [
        torch.tensor(0.1),
        torch.tensor([math.inf, -math.inf, math.nan, -0.0, 1e-42]),
        torch.zeros(0, 3),
        randn(3, 50).t(),
        randn(200).to(torch.bfloat16),
        randn(4).double(),
        randn(150) > 0,
        torch.tensor([-(2**63), 2**63 - 1]),
        torch.tensor([-128, 127], dtype=torch.int8),
        channels_last(randn(1, 1, 3, 2)),
        channels_last(randn(2, 3, 1, 1)),
        channels_last(randn(2, 3, 5, 4)),
    ],
)
def test_a_written_tensor_is_the_one_that_was_judged(tensor):
    for value in (Value(tensor), Value(tensor).drawn(7)):
        read = eval(tensor_source(value), vars(values).copy())
        torch.testing.assert_close(read, value.tensor, atol=0, rtol=0, equal_nan=True)
        assert (read.dtype, read.stride()) == (tensor.dtype, tensor.stride())


def test_a_configuration_is_written_by_what_differs_from_the_default():
    from executorch.exir.passes import MemoryPlanningPass
    from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass

    config = executorch_calls.exir.ExecutorchBackendConfig(
        passes=[InitializedMutableBufferPass(["it's"])],
        memory_planning_pass=MemoryPlanningPass(alloc_graph_input=False),
    )
    imports, made = set(), {}
    text = literal(config, imports)
    assert text == (
        'ExecutorchBackendConfig(passes=[InitializedMutableBufferPass(patterns=["it\'s"])], '
        "memory_planning_pass=MemoryPlanningPass(alloc_graph_input=False))"
    )
    exec("\n".join([*imports, f"config = {text}"]), made)
    assert made["config"].passes[0].patterns == ["it's"]
    with pytest.raises(Unwritable, match="branching"):
        literal(replace(config, passes=[branching]), imports)


@pytest.mark.parametrize("needed", [set(), {0}, {29}, {14, 15}, {2, 11, 27}])
def test_only_what_is_needed_is_left(needed):
    accepted = []

    def attempt(kept):
        accepted.extend([kept] * (needed <= set(kept)))
        return needed <= set(kept)

    fewest(range(30), attempt)
    assert set(accepted[-1]) == needed


def test_the_first_guess_is_what_is_blamed_and_a_later_one_what_is_rare(piece_of):
    whole = piece_of(*BURIED["tanh_conv1d"][0]())
    last = whole.operators[-1]
    first, *others = guesses(whole, replace(ANY, sites=(Site(origin=last.origin),)))
    assert first == {last.name}
    assert any(len(guess) == 3 and guess >= set(names(whole, "tanh")) for guess in others[:4])


def test_compile_errors_are_the_same_only_for_the_same_cause():
    def here(error):
        raise error

    def elsewhere(error):
        raise error

    def key(error, in_pass="A", fail=here):
        with pytest.raises(CompileError) as caught, phase("lower", in_pass=in_pass):
            fail(error)
        return caught.value.fault.key

    cause = "node add_12 of aten.add.Tensor has shape [1, 8]"
    first = key(KeyError(cause))
    assert first.is_shown_by(key(KeyError("node add_1 of aten.add.Tensor has shape [2]")))
    assert not first.is_shown_by(key(KeyError(cause.replace("aten.add", "aten.mul"))))
    assert not first.is_shown_by(key(TypeError(cause)))
    assert not first.is_shown_by(key(KeyError(cause), in_pass="B"))
    assert not first.is_shown_by(key(KeyError(cause), fail=elsewhere))
