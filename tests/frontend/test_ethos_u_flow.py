import pytest

from models.known_faults import CASES
from pytest_executorch import BuildError, CompileError, ConfigError, Harness
from pytest_executorch.firmware.placement import place
from pytest_executorch.protocol.load import Load
from pytest_executorch.pte.compatibility import require_compatible
from tests.support import write_target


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


def test_velas_complaint_is_shown(cache_dir, tmp_path):
    target = write_target(tmp_path, extends="corstone-300", npu={"system_config": "Nowhere"})
    with pytest.raises(CompileError, match="Nowhere"):
        Harness(target, cache_dir=cache_dir).compile(*CASES["control_conv_relu"](), flow="ethos-u")


def test_a_target_with_no_npu_is_refused(cache_dir):
    with pytest.raises(ConfigError, match="cortex-m4 has none"):
        Harness("cortex-m4", cache_dir=cache_dir).compile(
            *CASES["control_conv_relu"](), flow="ethos-u"
        )
