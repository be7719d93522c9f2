from dataclasses import replace
from functools import partial

import pytest
import torch
from torch import nn

from models.building import Formula, channels_last, seeded
from models.known_faults import CASES
from pytest_executorch import BuildError, CheckFailed, CompileError, ConfigError, Harness, Program
from pytest_executorch.cli.main import main
from pytest_executorch.config.npu_memory import fast_scratch_bytes, with_npu
from pytest_executorch.config.target_files import load_target
from pytest_executorch.fault import Kind
from pytest_executorch.firmware.placement import place
from pytest_executorch.protocol.load import Load
from pytest_executorch.rules.compatibility import require_compatible, target_for
from tests.support import VENDORS_VELA_FILE, randn, write_target


@pytest.fixture(scope="module")
def delegated(corstone):
    return corstone.compile(*CASES["control_conv_relu"](), flow="ethos-u")


def test_the_target_sets_the_npu_and_its_memory_mode(delegated, cache_dir, tmp_path, monkeypatch):
    (tmp_path / "with space").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "with space"))
    u65 = Harness("corstone-310-u65", cache_dir=cache_dir)
    (delegate,) = u65.compile(*CASES["control_conv_relu"](), flow="ethos-u").method().delegates
    assert b"--accelerator-config=ethos-u65-256" in delegate.compile_specs["compile_flags"]
    assert b"--memory-mode=Dedicated_Sram_384KB" in delegate.compile_specs["compile_flags"]
    with pytest.raises(ConfigError, match=r"compiled for ethos-u55-128, but .* has ethos-u65-256"):
        require_compatible(delegated, delegated.method(), u65.target)


def test_scratch_counts_and_lies_where_the_npu_reaches(delegated, corstone, relu_program):
    method, runner = delegated.method(), corstone.run(*relu_program).runner
    assert method.scratch_bytes >= 192 + 144
    placement = place(corstone.target, runner, Load(delegated, (method,)), 1000)
    pools = list(runner.pools)
    assert (pools[placement.program.pool], pools[placement.scratch.pool]) == ("ddr", "isram")

    runner.pools["isram"] = 64
    with pytest.raises(BuildError, match=f"{method.scratch_bytes:,} for NPU scratch"):
        place(corstone.target, runner, Load(delegated, (method,)), 1000)


def test_planned_memory_that_the_npu_uses_lies_where_it_reaches(delegated, corstone, relu_program):
    image, method = corstone.run(*relu_program).runner, delegated.method()

    def planned_pool(method):
        placement = place(corstone.target, image, Load(delegated, (method,)), 1000)
        return list(image.pools)[placement.planned.pool]

    assert planned_pool(method) == "dtcm"
    assert planned_pool(replace(method, plans_delegate_scratch=True)) == "isram"


def test_vela_plans_within_the_sram(corstone, relu_program):
    # With no limit, Vela keeps both inner results whole: 4 MB of scratch.
    layers = [nn.Conv2d(1, 32, 3, padding=1), nn.Conv2d(32, 32, 3, padding=1), nn.Conv2d(32, 1, 3)]
    program = corstone.compile(nn.Sequential(*layers), (randn(1, 1, 256, 256),), flow="ethos-u")
    method, image = program.method(), corstone.run(*relu_program).runner
    assert program.compiled.vela_estimates.sram_bytes == method.scratch_bytes < 2 << 20
    placement = place(corstone.target, image, Load(program, (method,)), 1000)
    assert list(image.pools)[placement.scratch.pool] == "isram"


def test_a_vendors_memory_mode_reaches_vela_and_the_firmware(cache_dir, tmp_path, corstone):
    (path := tmp_path / "a vendor.ini").write_text(VENDORS_VELA_FILE, encoding="utf-16")
    npu = {"system_config": "Tcm_And_Sram", "memory_mode": "Small_Cache"}
    harness = Harness(write_target(tmp_path, extends="corstone-300", npu=npu), cache_dir=cache_dir)
    program = harness.compile(*CASES["control_conv_relu"](), flow="ethos-u", vela_ini=path)
    assert program.compiled.vela_estimates.dram_bytes == program.method().scratch_bytes

    ready = Program.load(program.pte)
    with pytest.raises(ConfigError, match=r"compiled for Small_Cache: .*npu\.vela_ini"):
        target_for(ready, corstone.target)
    with_file = with_npu(corstone.target, vela_ini=path)
    for fitted in (target_for(program, harness.target), target_for(ready, with_file)):
        assert (fitted.npu.scratch_region, fast_scratch_bytes(fitted)) == ("ddr", 65536)


def test_a_ready_programs_own_memory_mode_is_followed(delegated, corstone):
    assert target_for(delegated, corstone.target) == corstone.target
    flags = b"--accelerator-config=ethos-u65-256 --memory-mode=Sram_Only"
    (delegate,) = delegated.method().delegates
    delegates = (replace(delegate, compile_specs={"compile_flags": flags}),)
    program = Program(b"", {"forward": replace(delegated.method(), delegates=delegates)})
    fitted = target_for(program, load_target("corstone-300-u65"))
    assert (fitted.npu.program_region, fast_scratch_bytes(fitted)) == ("isram", 0)


def test_a_ready_program_for_another_npu_is_refused_even_with_no_npu(delegated, cache_dir):
    with pytest.raises(ConfigError, match="compiled for ethos-u55-128, but corstone-320 has"):
        Harness("corstone-320", cache_dir=cache_dir).run(
            delegated.pte, (randn(1, 3, 8, 8).contiguous(memory_format=torch.channels_last),)
        )


def test_inspect_shows_the_npu(delegated, tmp_path, capsys):
    (path := tmp_path / "npu.pte").write_bytes(delegated.pte)
    targets = [f"--target={name}" for name in ("corstone-300", "corstone-320", "cortex-m4")]
    assert main(["inspect", str(path), *targets]) == 0
    output = " ".join(capsys.readouterr().out.split())
    assert "NPU ethos-u55-128, Ethos_U55_High_End_Embedded, Shared_Sram, planned within" in output
    assert all(row in output for row in ("corstone-300 fits", "320 no (1)", "cortex-m4 no (2)"))
    assert "(1) the program was compiled for ethos-u55-128" in output
    assert "(2) it has no NPU" in output


def test_velas_complaint_is_shown(cache_dir, tmp_path):
    target = write_target(tmp_path, extends="corstone-300", npu={"system_config": "Nowhere"})
    with pytest.raises(CompileError, match="Nowhere"):
        Harness(target, cache_dir=cache_dir).compile(*CASES["control_conv_relu"](), flow="ethos-u")


def test_a_target_with_no_npu_is_refused(cache_dir):
    with pytest.raises(ConfigError, match="cortex-m4 has none"):
        Harness("cortex-m4", cache_dir=cache_dir).compile(
            *CASES["control_conv_relu"](), flow="ethos-u"
        )


def test_a_second_delegate_gets_a_channels_last_tensor_in_its_planned_order(cache_dir):
    with seeded():  # The NPU refuses this stride, so the layer between them stays on the CPU.
        model = nn.Sequential(nn.Conv2d(4, 4, 1), nn.ConvTranspose2d(4, 2, 3, 3), nn.MaxPool2d(2))
    with Harness("corstone-300", launcher="none", cache_dir=cache_dir) as harness:
        result = harness.check(model, (channels_last(randn(1, 4, 3, 2)),), flow="ethos-u")
    assert len(result.program.method().delegates) == 2
    assert result.metrics.error_steps <= 1


@pytest.mark.parametrize("adapt", [False, True])
def test_a_float_at_a_delegate_fails_the_audit_and_its_way_out_works(cache_dir, adapt):
    with seeded():
        first, same = nn.Conv2d(4, 4, 1), nn.Conv2d(4, 4, 2, padding="same")
        padded = nn.Sequential(nn.ZeroPad2d((0, 1, 0, 1)), nn.Conv2d(4, 4, 2))
    with Harness("corstone-300", launcher="none", cache_dir=cache_dir, advice=False) as harness:
        check = partial(harness.check, inputs=(randn(1, 4, 4, 4),), flow="ethos-u", adapt=adapt)
        with pytest.raises(CheckFailed, match=r"(?s)read by .* module '1'.*ZeroPad2d") as failure:
            check(nn.Sequential(first, same))
        assert check(nn.Sequential(first, padded)).float_ops == []
    assert failure.value.fault.kind is Kind.FLOAT_INTO_INT8


def test_operations_that_a_u85_chains_pass_the_host_stages(cache_dir):
    inputs = randn(1, 4, 3, 3), randn(1, 4, 3, 3).abs() + 1
    with Harness("corstone-320", launcher="none", cache_dir=cache_dir) as harness:
        result = harness.check(Formula(torch.div), inputs, flow="ethos-u")
    assert result.float_ops == []
    assert result.metrics.error_steps is not None
