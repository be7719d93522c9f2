import pytest
import torch
import yaml

from models.known_faults import CASES
from pytest_executorch import BuildError, ConfigError, Harness, process
from pytest_executorch.firmware.image import blocks
from pytest_executorch.firmware.templates import c_name, c_string
from tests.fakes.kernels import sabotaged
from tests.support import Function, kernels_in, randn, write_target


def test_a_runner_holds_the_programs_kernels_and_no_others(corstone, conv_program):
    result = corstone.run(*conv_program)
    assert result.runner.operators == result.program.operators
    assert kernels_in(result.runner.elf) == {
        "hil_op_cortex_m__quantize_per_tensor_out",
        "hil_op_cortex_m__quantized_conv2d_out",
        "hil_op_cortex_m__dequantize_per_tensor_out",
    }


def test_a_new_operator_set_costs_one_link(corstone, cache_dir, tmp_path, monkeypatch):
    target = write_target(tmp_path, extends="corstone-300", ldflags=f"-L{tmp_path}")
    harness, inputs = Harness(target, cache_dir=cache_dir), (randn(5),)
    sine, cosine = (
        corstone.compile(Function(function), inputs, flow="portable")
        for function in (torch.sin, torch.cos)
    )
    harness.run(sine, inputs)
    commands, run = [], process.run
    monkeypatch.setattr(process, "run", lambda c, **k: commands.append(c) or run(c, **k))

    result = harness.run(cosine, inputs)

    (link,) = [command for command in commands if str(command[0]).endswith("gcc")]
    assert "-c" not in link
    assert kernels_in(result.runner.elf) == {"hil_op_aten__cos_out"}
    torch.testing.assert_close(result.outputs, inputs[0].cos())


def test_an_edited_header_of_a_users_source_is_noticed(cache_dir, tmp_path, relu_program):
    body = '\n#include "value.inc"\n real(call); *(float *)result->data = VALUE;'
    target = sabotaged(tmp_path, "aten::relu.out", body)
    for value in (3, 4):
        (tmp_path / "value.inc").write_text(f"#define VALUE {value}\n")
        assert Harness(target, cache_dir=cache_dir).run(*relu_program).outputs[0] == value


@pytest.mark.parametrize(
    "target",
    ["corstone-310", "cortex-m0plus", "cortex-m3", "cortex-m4", "cortex-m7", "cortex-m33"],
)
def test_every_core_runs_and_counts_instructions(target, cache_dir, relu_program):
    harness = Harness(target, launcher="qemu", cache_dir=cache_dir)
    first, second = harness.run(*relu_program), harness.run(*relu_program)
    assert torch.equal(first.outputs, relu_program[1][0].relu())
    assert first.metrics == second.metrics
    assert first.metrics.cost_unit == "instructions"
    assert first.metrics.cost > 12


def test_the_count_is_in_instructions_also_past_a_timer_wrap(cache_dir, tmp_path, relu_program):
    def cost(rounds):
        loop = '__asm__ volatile("1: subs %0, #1; bne 1b" : "+r"(n));'
        body = f"real(call); unsigned n = {rounds}; {loop}"
        target = sabotaged(tmp_path, "aten::relu.out", body)
        return Harness(target, cache_dir=cache_dir).run(*relu_program).metrics.cost

    assert cost(5_000_001) - cost(1) == pytest.approx(10_000_000, rel=1e-5)


def small_board(folder, ram, code="512K"):
    memory = {"ram": {"size": ram}, "code": {"size": code}}
    return write_target(folder, "small", extends="cortex-m4", memory=memory, layout={"stack": "8K"})


def test_planned_memory_that_does_not_fit_is_refused_with_need_and_room(cache_dir, tmp_path):
    harness = Harness(small_board(tmp_path, "128K"), cache_dir=cache_dir)
    with pytest.raises(BuildError, match=r"needs 2,4\d\d,\d+ bytes.*and 11\d,\d+ are available"):
        harness.check(*CASES["big_activations"]())


def test_a_program_too_big_for_ram_goes_into_flash_if_that_has_room(cache_dir, tmp_path):
    torch.manual_seed(0)
    model, inputs = torch.nn.Embedding(200, 200), (torch.tensor([199, 0]),)
    roomy = Harness(small_board(tmp_path, "64K"), cache_dir=cache_dir)
    result = roomy.check(model, inputs, flow="portable")
    assert result.runner.program_in_flash
    assert result.runner.flash_bytes > 160_000

    tight = Harness(small_board(tmp_path, "64K", code="128K"), cache_dir=cache_dir)
    with pytest.raises(BuildError, match=r"needs 1\d\d,\d+ bytes of 'code', and 131,072 are"):
        tight.run(result.program, inputs)


@pytest.mark.parametrize(
    ("present", "package"),
    [("qemu-system-arm", "gcc-arm-none-eabi"), ("arm-none-eabi-gcc", "qemu-system-arm")],
)
def test_a_missing_tool_names_its_package(present, package, tmp_path, monkeypatch):
    (tmp_path / present).symlink_to(process.find_tool(present, ""))
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ConfigError, match=f"apt install {package}"):
        Harness("corstone-300")


@pytest.mark.parametrize(
    ("target", "choice", "message"),
    [
        ("corstone-300", {"launcher": "fvp"}, "put FVP_Corstone_SSE-300_Ethos-U55 on PATH"),
        ("cortex-m4", {"launcher": "fvp"}, "there is no FVP for cortex-m4"),
        ("corstone-300", {"launcher": "board"}, "--hil-boards"),
        ("corstone-300", {"launcher": "native"}, "cannot run the target corstone-300"),
        ("host", {"launcher": "qemu"}, "cannot run the target host"),
        ("corstone-300", {"runtime": "executorch"}, "--executorch-sdk"),
        ("corstone-300", {"launcher": "qmeu"}, "Did you mean 'qemu'"),
    ],
)
def test_an_absent_choice_is_an_error_not_a_fall_back(target, choice, message):
    with pytest.raises(ConfigError, match=message):
        Harness(target, **choice)


def test_a_programs_text_stays_text_in_generated_c():
    hostile = 'a"\\\n*/??/é'
    assert c_string(hostile) == r'"a\042\134\012\052\057\077\077\057\303\251"'
    assert c_name(hostile) == "a_________"[: len(hostile)]


def test_a_program_goes_where_layout_program_says(cache_dir, tmp_path):
    model, inputs = torch.nn.Embedding(200, 200), (torch.tensor([199, 0]),)
    keys = yaml.safe_load(small_board(tmp_path, "64K", code="128K").read_text())
    keys["memory"]["qspi"] = {"origin": 0x100000, "size": "256K"}
    keys["layout"]["program"] = "qspi"
    harness = Harness(write_target(tmp_path, **keys), cache_dir=cache_dir)
    result = harness.run(harness.compile(model, inputs, flow="portable"), inputs)
    assert torch.equal(result.outputs, model(*inputs))
    stored = {block.region: block.data for block in blocks(result.runner.elf, harness.target)}
    assert stored["qspi"].startswith(result.program.pte)
