"""A .pte with a .ptd, on each runtime."""

import pytest
import torch
from executorch.exir import ExecutorchBackendConfig, to_edge

from pytest_executorch import BuildError, CheckFailed, FirmwareError, Harness, Program
from pytest_executorch.api import Observer
from pytest_executorch.report.stored.bundle import write_bundle
from tests.fakes.kernels import sabotaged
from tests.firmware.executorch_runtime.programs import SDKS, needs_sdk
from tests.firmware.kernels.pte import Writer
from tests.pte.test_named_data import BIAS, WEIGHT, affine, external, ptd_of
from tests.support import randn, write_target

X = torch.tensor([2.0, 3.0, 4.0])


def test_an_exported_model_runs_with_its_weights_apart(each_runtime, tmp_path):
    model, inputs = torch.nn.Linear(3, 5).eval(), (randn(2, 3),)
    config = ExecutorchBackendConfig(external_constants=True)
    exported = to_edge(torch.export.export(model, inputs)).to_executorch(config)
    exported.write_tensor_data_to_file(str(tmp_path))
    (data,) = tmp_path.glob("*.ptd")
    result = each_runtime.check(exported.buffer, inputs, data=data)
    torch.testing.assert_close(result.outputs, model(*inputs))
    assert result.program.pte == exported.buffer


def test_external_state_starts_from_the_data(each_runtime):
    writer = Writer()
    x, out = writer.tensor(X.dtype, X.shape), writer.tensor(X.dtype, X.shape)
    total = external(writer, "total", X, planned=True)
    writer.call("aten::add.out", x, total, writer.literal(1), out, out)
    writer.call("aten::copy_", total, out, writer.literal(False), total)
    writer.plan.inputs, writer.plan.outputs = [x], [out]
    result = each_runtime.run(writer.serialize(), (X,), samples=[(X,)], data=ptd_of(total=BIAS))
    torch.testing.assert_close(result.sample_outputs, [BIAS + X, BIAS + 2 * X])


@pytest.mark.parametrize("runtime", ["bundled", pytest.param("executorch", marks=needs_sdk)])
def test_data_too_big_for_ram_goes_into_flash(runtime, cache_dir, tmp_path):
    def harness(flash):
        memory = {
            "code": {"origin": 0x1000_0000, "size": flash},
            "ram": {"origin": 0x3000_0000, "size": "96K"},
        }
        layout = {"code": "code", "data": "ram", "pools": ["ram"], "stack": "8K"}
        keys = {"cpu": "cortex-m55", "fpu": "auto", "memory": memory, "layout": layout}
        target = write_target(tmp_path, **keys, qemu={"machine": "mps3-an547"})
        return Harness(target, runtime=runtime, sdks=SDKS, cache_dir=cache_dir)

    table, row, writer = randn(500, 64), torch.tensor([499]), Writer()
    at, out = writer.tensor(row.dtype, row.shape), writer.tensor(table.dtype, (1, 64))
    unused = map(writer.literal, (-1, False, False))
    writer.call("aten::embedding.out", external(writer, "table", table), at, *unused, out, out)
    writer.plan.inputs, writer.plan.outputs = [at], [out]
    pte, roomy = writer.serialize(), harness("512K")
    first, second = (roomy.run(pte, (row,), data=ptd_of(table=one)) for one in (table, -table))
    assert torch.equal(first.outputs, table[row])
    assert torch.equal(second.outputs, -table[row])
    assert first.runner.program_in_flash
    assert first.runner.flash_bytes > table.nbytes
    assert not first.runner.can_stand_in_for(second.runner)
    with pytest.raises(BuildError, match=r"holding a program of 12\d,\d+ bytes .* does not fit"):
        harness("128K").run(pte, (row,), data=ptd_of(table=table))


def test_a_wrong_kernel_is_blamed_and_its_bundle_holds_the_data(cache_dir, tmp_path, on_bundled):
    body = """
        real(call);
        float *x = call->args[0]->tensor->data, *weight = call->args[1]->tensor->data;
        *(x[0] < 0 ? weight : (float *)result->data) += 1;
    """
    faulty = Harness(sabotaged(tmp_path, "aten::mul.out", body), cache_dir=cache_dir)
    program = Program.load(affine(), [ptd_of(weight=WEIGHT), ptd_of(bias=BIAS)])
    verdicts, bundle = [], tmp_path / "bundle.zip"
    with pytest.raises(CheckFailed, match=r"instruction 0 of 2, aten::mul\.out"):
        faulty.observed_by(Observer(verdicts.append)).check(
            program, (X,), expected=X * WEIGHT + BIAS
        )
    write_bundle(verdicts[0], bundle)
    with pytest.raises(CheckFailed, match=r"instruction 0 of 2, aten::mul\.out"):
        faulty.replay(bundle)
    assert torch.equal(on_bundled.replay(bundle).outputs, X * WEIGHT + BIAS)
    with pytest.raises(FirmwareError, match=r"changed the \.pte or its data.*\nIn instruction 0 "):
        faulty.run(program, (-X,))
