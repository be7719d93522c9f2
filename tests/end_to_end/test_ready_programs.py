"""A .pte that was made elsewhere, against each kind of reference."""

import copy
from dataclasses import replace

import pytest
import torch
from torch import nn

from pytest_executorch import CheckFailed, ConfigError, Harness, Program
from pytest_executorch.api import Observer
from pytest_executorch.frontend.oracle.torch_oracle import TorchOracle
from pytest_executorch.pte.containers import StoredTest
from pytest_executorch.report.stored.bundle import write_bundle
from tests.end_to_end.shipping import converted, convnet, deep_network, float_pte, image
from tests.fakes.kernels import sabotaged
from tests.support import Function, randn

CONV = "cortex_m::quantized_conv2d.out"
SPOIL = "real(call); ((int8_t *)result->data)[5] ^= 0x40;"


@pytest.fixture(scope="module")
def shipped():
    return converted(convnet(), image())


@pytest.fixture(scope="module")
def pte(corstone, shipped):
    return corstone.compile(shipped, image()).pte


@pytest.fixture(scope="module")
def int8_pte(corstone, shipped):
    return corstone.compile(shipped, image(), int8_io=True).pte


@pytest.fixture(scope="module")
def deep(corstone):
    model, inputs = deep_network()
    reference = converted(model, inputs)
    return corstone.compile(reference, inputs).pte, inputs, reference


@pytest.fixture(scope="module")
def spoiled(tmp_path_factory, cache_dir):
    target = sabotaged(tmp_path_factory.mktemp("spoiled"), CONV, SPOIL)
    with Harness(target, launcher="qemu", cache_dir=cache_dir) as harness:
        yield harness


def stage_of(harness, *args, match, **options):
    with pytest.raises(CheckFailed, match=match) as failure:
        harness.check(*args, **options)
    return failure.value.stage


@pytest.mark.parametrize("edges", ["pte", "int8_pte"])
def test_each_kind_of_reference(corstone, shipped, request, tmp_path, edges):
    path = tmp_path / "model.pte"
    path.write_bytes(request.getfixturevalue(edges))
    floats, quantized = convnet()(*image()), shipped(*image())
    for options in ({}, {"reference": shipped}, {"expected": quantized}):
        result = corstone.check(path, image(), **options)
        assert (result.metrics.error_steps, result.metrics.sqnr_db) in ((0, None), (1, None))
        assert result.host_checked
    for options in ({"reference": convnet()}, {"expected": floats}):
        result = corstone.check(path, image(), **options)
        assert result.metrics.sqnr_db > 30
        assert result.metrics.error_steps <= 1
        torch.testing.assert_close(result.float_outputs, floats)


@pytest.mark.parametrize("edges", ["pte", "int8_pte"])
def test_each_kind_of_reference_can_fail(corstone, request, edges):
    program, other = request.getfixturevalue(edges), convnet(seed=1)
    far = "far from the float reference"
    assert stage_of(corstone, program, image(), reference=other, match=far) == "quantize"
    assert stage_of(corstone, program, image(), expected=other(*image()), match=far) == "quantize"
    parts = f"parts from the reference at: instruction . of ., {CONV}"
    assert (
        stage_of(corstone, program, image(), reference=converted(other, image()), match=parts)
        == "lower"
    )


def test_perturbations_are_checked_in_steps_and_not_for_their_sqnr(corstone, pte):
    plain, varied = (corstone.check(pte, image(), reference=convnet(), perturb=n) for n in (0, 2))
    assert (len(varied.sample_outputs), varied.metrics.sqnr_db) == (3, plain.metrics.sqnr_db)


def test_expected_values_on_the_grid_are_judged_in_steps(corstone, pte, int8_pte, shipped):
    step = Program.load(int8_pte).method("output0_scale").outputs[0]
    expected = corstone.run(pte, image()).outputs
    expected[0, 0, 0, 0] += 8 * step  # More than a flipped code in the first layer explains.
    assert stage_of(corstone, pte, image(), expected=expected, match="8 steps") == "device"
    assert corstone.check(pte, image(), expected=expected, qtol=8).metrics.error_steps == 8


def test_codes_are_taken_as_they_are(corstone, int8_pte):
    codes = ((image()[0] * 30).to(torch.int8),)
    outputs = corstone.run(int8_pte, codes).outputs
    assert corstone.check(int8_pte, codes, expected=outputs).metrics.error_steps == 0
    assert corstone.check(int8_pte, codes, reference=convnet()).metrics.sqnr_db > 20
    outputs[0, 0, 0, 0] ^= 0x10
    assert stage_of(corstone, int8_pte, codes, expected=outputs, match="16 steps") == "device"


def test_scales_that_the_program_does_not_store(corstone, int8_pte, shipped):
    program = Program.load(int8_pte)
    bare = replace(program, methods={"forward": program.method()})
    with pytest.raises(ConfigError, match="input 0 is int8 in the program, which does not store"):
        corstone.check(bare, image())
    codes = ((image()[0] * 30).to(torch.int8),)
    with pytest.raises(ConfigError, match="output is int8 in the program, which does not store"):
        corstone.check(bare, codes, expected=convnet()(*image()))
    assert corstone.check(bare, codes).metrics.error_steps <= 1
    assert corstone.check(bare, image(), reference=shipped).metrics.error_steps <= 1


def test_a_deep_program_may_drift_from_its_converted_model(corstone, deep):
    program, inputs, reference = deep
    result = corstone.check(program, inputs, reference=reference)
    assert result.metrics.error_steps > 1
    assert "Only the drift" not in result.drift
    golden, advice = reference(*inputs), "pass its converted model as reference="
    assert corstone.check(program, inputs, expected=golden).drift
    assert stage_of(corstone, program, inputs, expected=golden, qtol=1, match=advice) == "device"


def test_one_layer_whose_weights_are_3_percent_off(corstone, deep):
    program, inputs, reference = deep
    other = copy.deepcopy(reference)
    layer = other.graph.find_nodes(op="call_function", target=torch.ops.aten.conv2d.default)[6]
    getattr(other, layer.args[1].args[1].target).mul_(0.97)
    assert stage_of(corstone, program, inputs, reference=other, match="instruction 7 of") == "lower"


@pytest.mark.parametrize("kind", ["none", "float", "converted"])
def test_a_wrong_kernel_is_named(spoiled, int8_pte, shipped, kind):
    reference = {"none": None, "float": convnet(), "converted": shipped}[kind]
    blame = f"First to disagree with the host: instruction 0 of 2, {CONV}"
    assert stage_of(spoiled, int8_pte, image(), reference=reference, match=blame) == "device"


def failure_bundle(harness, path, *args, **options):
    verdicts = []
    with pytest.raises(CheckFailed):
        harness.observed_by(Observer(verdicts.append)).check(*args, **options)
    assert write_bundle(verdicts[0], path)
    return path


def test_its_failure_replays(corstone, spoiled, int8_pte, tmp_path):
    bundle = failure_bundle(spoiled, tmp_path / "bundle.zip", int8_pte, image())
    with pytest.raises(CheckFailed, match=CONV):
        spoiled.replay(bundle)
    assert corstone.replay(bundle).metrics.error_steps <= 1


def test_where_python_cannot_run_it(corstone, spoiled, int8_pte, monkeypatch, tmp_path):
    monkeypatch.setattr(TorchOracle, "own_outputs", lambda *_: "there is no torch")
    with pytest.raises(ConfigError, match="nothing to compare with, since there is no torch"):
        corstone.check(int8_pte, image())
    options = {"reference": convnet(), "min_sqnr_db": 35}
    assert corstone.check(int8_pte, image(), **options).metrics.sqnr_db > 35
    bundle = failure_bundle(spoiled, tmp_path / "bundle.zip", int8_pte, image(), **options)
    with pytest.raises(CheckFailed, match="either quantization or a kernel"):
        spoiled.replay(bundle)


def test_it_meets_executorchs_kernels(corstone):
    joined = Function(lambda x: torch.cat([x.relu(), x.neg()], dim=1))
    program = float_pte(joined, image())
    for options in ({}, {"expected": joined(*image())}):
        assert stage_of(corstone, program, image(), match="aten::cat.out", **options) == "device"


def test_it_is_audited(corstone):
    inputs = (image()[0].contiguous(),)
    program = corstone.compile(convnet(), inputs).pte
    assert (
        stage_of(corstone, program, inputs, float_ops="forbid", match="aten::convolution")
        == "audit"
    )
    assert "aten::convolution.out" in {
        op.operator for op in corstone.check(program, inputs).float_ops
    }


def test_expected_outputs_of_several_calls_in_any_key_order(corstone):
    model, calls = (
        Function(lambda x: {"a": x.relu(), "b": -x}),
        [(randn(8, seed=n),) for n in (0, 1)],
    )
    program = float_pte(model, calls[0])
    expected = [{"b": -x, "a": x.relu().double().numpy()} for (x,) in calls]
    result = corstone.check(program, calls[0], samples=calls[1:], expected=expected)
    assert result.metrics.error_abs == 0
    with pytest.raises(ConfigError, match="a list of the outputs of all 2 calls"):
        corstone.check(program, calls[0], samples=calls[1:], expected=expected[0])
    with pytest.raises(ConfigError, match="returns 2 values, but the reference has 1"):
        corstone.check(program, calls[0], expected=calls[0][0])


def test_stored_tests(corstone, relu_program):
    program, (x,) = Program.load(relu_program[0].pte), relu_program[1]
    right = StoredTest("forward", [x.numpy()], [x.relu().numpy()])
    tests = (right, replace(right, expected=None), right)
    assert len(corstone.check(replace(program, tests=tests)).sample_outputs) == 3
    wrong = replace(program, tests=(*tests, replace(right, expected=[x.numpy()])))
    assert stage_of(corstone, wrong, match="does not compute what was expected") == "device"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"inputs": None}, "holds no test for 'forward': give inputs"),
        ({"flow": "portable"}, "flow= is for compiling a model"),
        ({"method": "step"}, "no method 'step'"),
        ({"reference": nn.ReLU(), "expected": randn(1)}, "not both"),
        ({"expected": randn(1), "perturb": 1}, "perturb makes new inputs"),
        ({"min_sqnr_db": 30}, "Pass the float model as reference="),
        ({"ops": {"aten::conv": 0}}, "there is no operator"),
    ],
)
def test_options_that_could_not_be_checked(corstone, pte, options, cause):
    with pytest.raises(ConfigError, match=cause):
        corstone.check(pte, **{"inputs": image(), **options})
