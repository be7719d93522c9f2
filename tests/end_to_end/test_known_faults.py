"""Each fault behind a public bug report gets its verdict, and a message that names its cause."""

import re
from importlib.resources import files

import pytest
import torch

from models.building import Formula, seeded
from models.known_faults import CASES
from pytest_executorch import (
    BuildError,
    CannotRun,
    CheckFailed,
    CompileError,
    ConfigError,
    FirmwareError,
    Harness,
)
from pytest_executorch.firmware.templates import c_name
from pytest_executorch.frontend.compiler import executorch_calls
from pytest_executorch.versions import executorch_series
from tests.fakes.kernels import sabotaged
from tests.support import kernels_in, randn

exir = executorch_calls.exir
IS_1_5 = executorch_series() == (1, 5)
only_on_1_5 = pytest.mark.skipif(not IS_1_5, reason="changed in executorch 1.6")
BATCH = ({0: torch.export.Dim("batch", min=1, max=8)},)


def failure(harness, name, stage, inputs=None, **options):
    model, example = CASES[name]()
    with pytest.raises(CheckFailed) as caught:
        harness.check(model, inputs or example, **options)
    assert caught.value.stage == stage, caught.value
    return str(caught.value)


def test_control(corstone):
    result = corstone.check(*CASES["control_conv_relu"](), qtol=0, float_ops="forbid")
    assert len(result.program.operators) == 3
    assert (result.launcher, result.runtime, result.host_checked) == ("qemu", "bundled", True)


def test_a_contiguous_input_leaves_the_convolution_in_float(corstone):
    model, (image,) = CASES["control_conv_relu"]()
    inputs = (image.contiguous(),)
    convolution = corstone.check(model, inputs).float_ops[0]
    assert convolution.operator == "aten::convolution.out"
    assert "channels-last" in convolution.reason
    message = failure(corstone, "control_conv_relu", "audit", inputs, float_ops="forbid")
    assert "aten::convolution.out from module '0' (Conv2d)" in message
    corstone.check(model, inputs, float_ops=["aten::convolution", "aten::relu.out"])


@pytest.mark.parametrize("has_ini", [False, True])
def test_an_activation_dropped_on_ethos_u(corstone, tmp_path, has_ini):
    ini = tmp_path / "my vela files" / "vela config.ini"
    ini.parent.mkdir()
    ini.write_text((files("ethosu.config_files") / "Arm/vela.ini").read_text())
    options = {"flow": "ethos-u", "vela_ini": ini if has_ini else None}
    assert "67 steps" in failure(corstone, "conv_hardtanh_cat", "lower", **options)


def test_a_fault_that_only_other_inputs_show(corstone):
    model, (x,) = CASES["conv_hardtanh_cat_1x1"]()
    with pytest.raises(CannotRun):
        corstone.check(model, (x,), flow="ethos-u")
    name = "conv_hardtanh_cat_1x1"
    with pytest.warns(UserWarning, match="leave the ranges calibrated"):
        assert "sample 1" in failure(corstone, name, "lower", flow="ethos-u", samples=[(-x,)])
    assert "sample 1" in failure(corstone, name, "lower", flow="ethos-u", perturb=1)


def test_a_correct_ethos_u_program_gets_through_the_host_stages(corstone):
    model, inputs = CASES["control_conv_relu"]()
    with pytest.raises(CannotRun, match=r"no NPU.*quantize, audit and lower stages passed"):
        corstone.check(model, inputs, flow="ethos-u", ops={"EthosUBackend": 1}, float_ops="forbid")


def test_a_float_island_between_delegates(corstone):
    message = failure(corstone, "conv_relu6_cat", "audit", flow="ethos-u", float_ops="forbid")
    assert "aten::hardtanh.out" in message
    assert "the partitioner rejected it: Node was not marked as quantized" in message


def test_conv1d_is_int8_in_the_explicit_layout(corstone):
    result = corstone.check(*CASES["relu_conv1d"](), explicit_layout=True, float_ops="forbid")
    assert "cortex_m::quantized_conv2d_nhwc.out" in result.program.operators


CONV1D_CASES = ["tanh_conv1d", "tanh_conv1d_view_conv1d", "full_like_conv1d"]


@pytest.mark.parametrize("name", CONV1D_CASES)
def test_a_compile_abort_names_the_step_the_pass_and_the_cause(corstone, name):
    with pytest.raises(CompileError, match="must move an int8 tensor") as caught:
        corstone.check(*CASES[name](), explicit_layout=True)
    assert "at step 'lower', in the pass ValidateCortexMExplicitLayoutPass" in str(caught.value)
    assert re.search(r"\n  (from|next to) (module '|Formula.forward)", str(caught.value))


@pytest.mark.parametrize("name", CONV1D_CASES)
def test_conv1d_stays_float_in_the_default_layout(corstone, name):
    reasons = {found.operator: found.reason for found in corstone.check(*CASES[name]()).float_ops}
    assert "a Conv1d has none" in reasons["aten::convolution.out"]


def test_a_relu_that_clamps_at_the_wrong_code(corstone):
    message = failure(corstone, "sigmoid_relu_conv1d", "lower")
    if IS_1_5:  # In 1.6 the output is not quantized, so it has no steps.
        assert "quantized  -> lowered    46 steps" in message
        assert "lowered    -> device     0 steps" in message
    assert "First value to part from the reference: aten::relu from module '1' (ReLU)" in message


def test_a_float_tensor_into_an_int8_kernel_is_caught_before_any_build(corstone, monkeypatch):
    monkeypatch.setattr("pytest_executorch.process.run", None)
    message = failure(corstone, "tanh_clamp_conv2d", "audit")
    assert "gets a float32 tensor: instruction 3 of 5, cortex_m::quantized_conv2d.out" in message
    assert "fed by    instruction 2, aten::clamp.out" in message


@pytest.mark.parametrize("target", ["corstone-300", "cortex-m0plus", "cortex-m7"])
def test_in_place_silu_is_all_int8(target, cache_dir):
    harness = Harness(target, cache_dir=cache_dir)
    result = harness.check(*CASES["conv_silu_inplace_conv"](), float_ops="forbid")
    assert "cortex_m::quantized_activation.out" in result.program.operators


def test_silu_with_an_edge_config_that_lacks_it(corstone):
    config = exir.EdgeCompileConfig(_check_ir_validity=False)
    with pytest.raises(CompileError, match=r"in the pass AtenToCortexMPass\n  cause: KeyError: 1"):
        corstone.check(*CASES["conv_silu_inplace_conv"](), edge_config=config)


@pytest.mark.parametrize(
    ("name", "count"), [("attention_sdpa", 14), ("transformer_encoder_layer", 21)]
)
def test_attention_gets_a_runner_with_exactly_its_operators(corstone, name, count):
    from executorch.exir._serialize._program import deserialize_pte_binary

    result = corstone.check(*CASES[name]())
    (plan,) = deserialize_pte_binary(result.program.pte).program.execution_plan
    called = {f"hil_op_{c_name(f'{op.name}.{op.overload}')}" for op in plan.operators}
    assert kernels_in(result.runner.elf) == called
    if IS_1_5:  # 1.6 decomposes attention.
        assert len(called) == count


def test_decomposed_attention_uses_the_int8_batched_matmul(corstone):
    from executorch.backends.transforms.decompose_sdpa import DecomposeScaledDotProductAttention

    result = corstone.check(
        *CASES["attention_sdpa"](),
        before_quantize=[DecomposeScaledDotProductAttention()],
        ops={"cortex_m::quantized_batch_matmul": 2, "aten::bmm": 0},
    )
    assert "cortex_m::quantized_batch_matmul.out" in result.runner.operators


def cross_attention():
    """The layer that stops `transformer_small`, all of which the suite in `models` compiles."""
    with seeded(0):  # With other weights, an earlier check in the same pass may refuse it.
        layer = torch.nn.MultiheadAttention(8, 2, batch_first=True)
    model = Formula(lambda layer, x, y: layer(x, y, y, need_weights=False)[0], layer=layer)
    return model.eval(), (randn(1, 3, 8), randn(1, 4, 8))


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        pytest.param(
            CASES["attention_decomposed"], r"int8 but found torch\.int32", marks=only_on_1_5
        ),
        (cross_attention, "nsupported param type"),
    ],
)
def test_attention_that_does_not_compile(corstone, build, cause):
    with pytest.raises(CompileError, match=cause):
        corstone.compile(*build())


def test_a_whole_transformer_in_float(corstone):
    result = corstone.check(*CASES["transformer_small"](), flow="portable")
    assert len(result.program.method().instructions) > 100
    assert kernels_in(result.runner.elf) == {f"hil_op_{c_name(k)}" for k in result.program.kernels}


@only_on_1_5
@pytest.mark.parametrize("flow", ["cortex-m", "portable"])
def test_executorchs_cat_ignores_the_dim_order(corstone, host, flow):
    for harness in (host, corstone):
        message = failure(harness, "nhwc_cat", "device", flow=flow)
        assert "the output on host (native, executorch runtime) differs" in message
        assert "aten::cat.out" in message.partition("First to disagree with the host: ")[2]
    assert "It passed on corstone-300" in message


@only_on_1_5
def test_a_one_channel_dim_order_that_executorch_refuses(corstone):
    with pytest.raises(FirmwareError, match="default or channels last dim order") as caught:
        corstone.check(*CASES["one_channel_nhwc"](), flow="portable")
    assert "aten::convolution.out" in str(caught.value)


def test_the_int8_kernels_accept_that_dim_order(corstone):
    assert corstone.check(*CASES["one_channel_nhwc"]()).float_ops == []


def test_the_device_is_checked_when_the_lowered_graph_cannot_run(corstone, cache_dir, tmp_path):
    assert corstone.check(*CASES["maxpool_ceil"]()).metrics.error_steps <= 1
    body = "real(call); ((int8_t *)call->args[6]->tensor->data)[0] ^= 64;"
    target = sabotaged(tmp_path, "aten::max_pool2d_with_indices.out", body)
    message = failure(Harness(target, cache_dir=cache_dir), "maxpool_ceil", "device")
    assert "cannot run on the host" in message
    assert "aten::max_pool2d_with_indices.out" in message


def test_milder_inputs_do_not_end_the_skip_of_a_graph_that_cannot_run(cache_dir, monkeypatch):
    monkeypatch.setattr("pytest_executorch.verify.plan.needs_probing", lambda _: True)
    with pytest.raises(CannotRun, match=r"quantize and audit stages passed .* cannot run"):
        Harness("corstone-300", launcher="none", cache_dir=cache_dir).check(
            *CASES["maxpool_ceil"]()
        )


def test_a_program_for_another_core_is_refused(corstone, cache_dir):
    model, inputs = CASES["linear_large_bias"]()
    m4 = Harness("cortex-m4", cache_dir=cache_dir)
    for_m4, for_m55 = m4.check(model, inputs).program, corstone.check(model, inputs).program
    assert for_m4.operators == for_m55.operators
    assert for_m4.pte != for_m55.pte
    for harness, program in [(corstone, for_m4), (corstone, for_m4.pte), (m4, for_m55.pte)]:
        with pytest.raises(ConfigError, match="compile it for this target"):
            harness.run(program, inputs)


def test_an_operator_with_no_kernel_is_refused_before_any_build(corstone, host, monkeypatch):
    monkeypatch.setattr("pytest_executorch.firmware.objects.ObjectStore.objects", None)
    for harness in (corstone, host):
        with pytest.raises(BuildError, match=r"aten::linear\.out"):
            harness.check(*CASES["gru_small"]())


def test_megabytes_of_activations(corstone, cache_dir):
    model, inputs = CASES["big_activations"]()
    assert corstone.check(model, inputs).metrics.planned_bytes > 2_400_000
    with pytest.raises(BuildError, match=r"needs [\d,]+ bytes.*and [\d,]+ are available") as caught:
        Harness("nucleo-f446re", launcher="qemu", cache_dir=cache_dir).check(model, inputs)
    assert "2,359,296  int8[1, 64, 192, 192], " in str(caught.value)


def test_integer_and_bool_outputs_are_exact_in_float(corstone):
    classes, signs = corstone.check(*CASES["int64_bool_io"](), flow="portable").outputs
    assert (classes.dtype, signs.dtype) == (torch.int64, torch.bool)


def test_zeros_like_ignores_the_zero_point(corstone):
    assert "an exact match is needed" in failure(corstone, "int64_bool_io", "lower")


@pytest.mark.parametrize("flow", ["cortex-m", "portable"])
def test_nested_repeated_and_passed_through_outputs(corstone, flow):
    model, inputs = CASES["nested_outputs"]()
    result = corstone.check(model, inputs, flow=flow)
    for outputs in (result.outputs, corstone.run(result.program.pte, inputs).outputs):
        torch.testing.assert_close(outputs, model(*inputs), atol=0.05, rtol=0)
        assert torch.equal(outputs["z"], outputs["a"][1][0])


@pytest.mark.parametrize("flow", ["cortex-m", "portable"])
def test_python_scalars_are_fixed_at_export(corstone, flow):
    model, (x, gain, dim) = CASES["scalar_inputs"]()
    program = corstone.check(model, (x, gain, dim), flow=flow).program
    with pytest.raises(ConfigError, match=r"input 1 is 3\.0.*this one was 2\.5"):
        corstone.run(program, (x, 3.0, dim))
    with pytest.raises(ConfigError, match="input 2 is 0"):
        corstone.check(model, (x, gain, dim), flow=flow, samples=[(x, gain, 0)])


def test_a_buffer_whose_first_value_is_not_stored(corstone):
    message = failure(corstone, "stateful_accumulator", "device", flow="portable")
    assert "by up to 6 " in message
    assert "InitializedMutableBufferPass" in message


def test_state_carries_over_samples_and_not_over_checks(corstone):
    from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass

    model, inputs = CASES["stateful_accumulator"]()
    config = exir.ExecutorchBackendConfig(passes=[InitializedMutableBufferPass(["total"])])
    options = {"flow": "portable", "backend_config": config, "samples": [inputs, inputs]}
    first, second = (corstone.check(model, inputs, **options).sample_outputs for _ in range(2))
    torch.testing.assert_close(first, second, atol=0, rtol=0)
    torch.testing.assert_close(first, [model(*inputs) for _ in range(3)])


@pytest.mark.filterwarnings("ignore::pytest_executorch.WeakCheckWarning")
@pytest.mark.parametrize("flow", ["cortex-m", "portable"])
def test_dynamic_batches_have_their_real_shapes(cache_dir, flow):
    """ExecuTorch's int8 kernels would not resize their results, so the rules are off for those."""
    corstone = Harness(
        "corstone-300", launcher="qemu", cache_dir=cache_dir, rules=flow == "portable"
    )
    samples = [(randn(batch, 6, seed=batch),) for batch in range(1, 9)]
    result = corstone.check(
        *CASES["dynamic_batch"](), flow=flow, dynamic_shapes=BATCH, samples=samples
    )
    assert [output.shape[0] for output in result.sample_outputs] == [3, *range(1, 9)]
    for shape in [(9, 6), (3, 5)]:
        with pytest.raises(ConfigError, match=r"takes \[at most 8, 6\]"):
            corstone.run(result.program, (randn(*shape),))


def test_a_dynamic_batch_is_not_delegated(corstone):
    message = failure(corstone, "dynamic_batch", "audit", flow="ethos-u", dynamic_shapes=BATCH)
    assert "nothing was delegated" in message


def test_either_of_two_methods_runs(corstone, host):
    from executorch.exir.passes import MemoryPlanningPass

    counter, inputs = CASES["two_methods_shared_state"]()
    methods = {"forward": torch.export.export(counter, inputs)}
    counter.forward = counter.load
    methods["load"] = torch.export.export(counter, inputs)
    config = exir.ExecutorchBackendConfig(
        memory_planning_pass=MemoryPlanningPass(share_mutable_buffers=True),
        emit_mutable_buffer_names=True,
    )
    pte = exir.to_edge(methods).to_executorch(config).buffer
    for harness in (corstone, host):
        added = harness.run(pte, inputs, samples=[inputs])
        loaded = harness.run(pte, inputs, method="load", samples=[inputs])
        assert len(added.program.method().arena_sizes) == 2
        assert [output.tolist() for output in added.sample_outputs] == [[1, 2, 3, 4], [2, 4, 6, 8]]
        assert [output.tolist() for output in loaded.sample_outputs] == [[1, 2, 3, 4]] * 2
