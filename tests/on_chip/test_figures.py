"""`result.on_chip`, against figures that were measured on ExecuTorch 1.5's libraries."""

import re

import pytest
import torch
from torch import nn

from models import networks
from models.building import Formula, channels_last
from pytest_executorch import BuildError, CannotRun, Harness
from pytest_executorch.cli.main import main
from pytest_executorch.config.target_files import load_target
from pytest_executorch.on_chip.figures import FIGURES, Measured, on_chip
from pytest_executorch.on_chip.int8_work import _KERNELS
from pytest_executorch.on_chip.tables import table_for
from pytest_executorch.protocol.load import Load
from pytest_executorch.releases import Release
from pytest_executorch.rules.kernels.rule import CORES
from tests.firmware.kernels.cases import RECIPES
from tests.rules.conftest import real  # noqa: F401

CONVOLUTION = nn.Conv2d(16, 32, 3), (channels_last(torch.randn(1, 16, 18, 18)),)


@pytest.fixture
def chip(tmp_path, cache_dir):
    def harness(lines, like="cortex-m4"):
        (path := tmp_path / "chip.yaml").write_text(f"extends: {like}\n{lines}\n")
        return Harness(path, launcher="qemu", cache_dir=cache_dir, cross_check=False)

    return harness


def linear(inputs, outputs):
    return nn.Linear(inputs, outputs), (torch.randn(1, inputs),)


def load_of(program):
    return Load(program, (program.method(),))


def test_one_convolution(corstone, host):
    result = corstone.check(*CONVOLUTION, int8_io=True)
    figures = result.on_chip
    assert figures.instructions == pytest.approx(388_986, rel=0.05)
    assert figures.instructions == sum(layer.on_chip_instructions for layer in result.layers)
    assert figures.flash_bytes == pytest.approx(102_052 + len(result.program.pte), rel=0.05)
    assert (figures.estimated, figures.milliseconds) == ({*FIGURES}, None)
    assert re.match(r"On the chip, .* instructions \(estimated\)", result.profile())
    assert host.check(*CONVOLUTION).on_chip is None


@pytest.mark.parametrize("core", ["Helium", "DSP"])
def test_libraries_measure_what_is_otherwise_estimated(real, core):  # noqa: F811
    result = real(core).check(*networks.ds_cnn())
    estimate = on_chip(load_of(result.program), real(core).target)
    assert result.on_chip.estimated == {"milliseconds"}
    assert result.on_chip.instructions == result.metrics.cost
    for name in FIGURES[:3]:
        assert getattr(estimate, name) == pytest.approx(getattr(result.on_chip, name), rel=0.05)


@pytest.mark.parametrize("core", CORES)
def test_every_cortex_m_operator_has_a_model(core):
    operators = {name for name in RECIPES if name.startswith("cortex_m::") and "nhwc" not in name}
    assert {name[10:-4] for name in operators} == _KERNELS.keys()
    table = table_for(Release.V1_5_1, core)
    assert all(table.weights(name.removesuffix(".out")) for name in operators)
    assert operators <= table.stack.keys()


def test_an_operator_with_no_model_is_named_and_counted(corstone):
    result = corstone.check(Formula(torch.atan), (torch.randn(500),), flow="portable")
    assert result.on_chip.unmodelled == ["aten::atan.out"]
    assert result.on_chip.instructions > 5000
    assert "There is no model of aten::atan.out" in result.profile()


def test_a_core_with_no_fpu_pays_for_its_floats(relu_program):
    load, target = load_of(relu_program[0]), load_target("cortex-m4")
    soft = target.model_copy(update={"fpu": "none"})
    assert on_chip(load, soft).instructions > on_chip(load, target).instructions


def test_time_comes_from_the_clock_until_a_board_has_counted(relu_program):
    load, target = load_of(relu_program[0]), load_target("nucleo-l4r5zi")
    usual = on_chip(load, target)
    assert usual.milliseconds == pytest.approx(usual.instructions * 1.5 / 120_000, rel=1e-4)
    own = on_chip(load, target.model_copy(update={"cycles_per_instruction": 3}))
    assert own.milliseconds == pytest.approx(2 * usual.milliseconds, rel=1e-4)
    timed = on_chip(load, target, Measured(cycles=240_000))
    assert (timed.milliseconds, timed.estimated) == (2, {*FIGURES[:3]})


def test_an_npu_takes_the_time_that_vela_estimates(cache_dir):
    harness = Harness("mps3-an547", launcher="none", cache_dir=cache_dir)
    result = harness.check(*linear(16, 8), flow="ethos-u")
    assert result.on_chip.milliseconds > result.metrics.vela_cycles / 32_000
    assert not result.on_chip.unmodelled


@pytest.mark.parametrize(
    ("lines", "sizes", "culprit"),
    [
        ("memory: {code: {size: 128K}}", (640, 584), "the program"),
        ("memory: {code: {size: 64K}}", (8, 8), "ExecuTorch's runtime and kernels"),
        ("memory: {ram: {size: 28K}}\nlayout: {stack: 4K}", (8, 8), "static data"),
    ],
)
def test_what_would_not_fit_as_shipped_fails(chip, lines, sizes, culprit):
    with pytest.raises(BuildError, match=r"\(estimated\), which is [\d,]+ more") as error:
        chip(lines).check(*linear(*sizes))
    assert error.value.fault.details[0].endswith(culprit)


def test_a_program_may_lie_in_another_memory(chip):
    other = "memory: {code: {size: 128K}, qspi: {origin: 0x90000000, size: 8M}}"
    assert chip(other + "\nlayout: {program: qspi}").check(*linear(640, 584)).outputs is not None


def test_a_skipped_npu_program_has_to_fit_too(chip):
    with pytest.raises(CannotRun):
        chip("", "corstone-300").check(*linear(16, 8), flow="ethos-u")
    with pytest.raises(BuildError, match="as shipped"):
        chip("memory: {bram: {size: 64K}}", "corstone-300").check(*linear(16, 8), flow="ethos-u")


@pytest.mark.parametrize("like", ["cortex-m4", "cortex-m33"])
def test_memory_at_a_chips_own_addresses_runs_and_keeps_its_size(chip, like):
    memory = "{code: {origin: 0x08000000, size: 512K}, ram: {origin: 0x24000000, size: 96K}}"
    harness = chip(f"memory: {memory}", like)
    assert harness.check(*linear(16, 8)).outputs is not None
    with pytest.raises(BuildError, match="does not fit"):
        harness.check(*linear(1024, 512))


@pytest.mark.parametrize("origin", ["0", "0x08000000"])
def test_a_program_in_a_chips_external_flash_runs(chip, origin):
    internal = f"code: {{origin: {origin}, size: 256K}}, ram: {{size: 96K}}"
    memory = f"memory: {{{internal}, qspi: {{origin: 0x90000000, size: 8M}}}}"
    result = chip(f"{memory}\nlayout: {{program: qspi}}").check(*linear(1024, 320))
    assert result.runner.program_in_flash
    assert len(result.program.pte) > 256 << 10


def test_flash_means_the_same_wherever_the_runner_puts_the_program(chip):
    harness = chip("memory: {ram: {size: 128K}}")
    small, large = (harness.check(*linear(size, 256)) for size in (256, 512))
    assert (small.runner.program_in_flash, large.runner.program_in_flash) == (False, True)
    assert large.metrics.flash_bytes == pytest.approx(small.metrics.flash_bytes, rel=0.01)
    growth = len(large.program.pte) - len(small.program.pte)
    assert large.on_chip.flash_bytes - small.on_chip.flash_bytes == growth


def test_inspect_has_a_row_for_each_chip_and_says_each_thing_once(
    corstone, tmp_path, capsys, monkeypatch
):
    model = nn.Sequential(*(nn.Linear(8, 8) for _ in range(20)))
    (path := tmp_path / "model.pte").write_bytes(corstone.compile(model, (torch.randn(1, 8),)).pte)
    monkeypatch.setenv("PATH", "")  # It needs no compiler.
    assert main(["inspect", str(path)]) == 0
    shown = capsys.readouterr().out
    assert re.search(r"^mps3-an547 +fits( +~[\d,.]+){4}$", shown, re.MULTILINE)
    assert re.search(r"^pico2 +no \(1\)", shown, re.MULTILINE)
    assert shown.count("was compiled for") == 1
    lines = [line for line in shown.splitlines() if line]
    assert len(set(lines)) == len(lines)
