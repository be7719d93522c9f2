"""What `et-hil agent` writes."""

import re

import pytest

from benchmarks.agent_size import agent_size
from pytest_executorch import BuildError, Harness
from pytest_executorch.firmware.application.build_files import build_files
from pytest_executorch.firmware.bundled import kernel_files
from pytest_executorch.protocol.console import Console
from pytest_executorch.protocol.frames import Frame
from tests.support import write_target

from .example import GCC, compile_agent, run


def test_all_of_it_builds_and_defines_only_names_of_its_own(et_hil, tmp_path):
    status, output = et_hil("agent", "--out", tmp_path)
    assert (status, f"with {len(kernel_files())} operators" in output) == (0, True)
    objects = compile_agent(tmp_path, (*GCC, "-O0", "-DKERNEL")).values()
    defined = run("arm-none-eabi-nm", "-gj", "--defined-only", *objects).split()
    assert "hil_agent_poll" in defined
    assert [name for name in defined if not name.startswith("hil_")] == []
    assert not {"malloc", "printf", "abort"} & set(run("arm-none-eabi-nm", "-uj", *objects).split())


@pytest.mark.parametrize("cpu", ["cortex-m0plus", "cortex-m55"])
@pytest.mark.slow
def test_it_is_small(cpu):
    flash, ram = agent_size(cpu)
    assert 2000 < flash <= 8000
    assert 2000 < ram <= 3000


def test_only_what_changes_is_written_again(et_hil, tmp_path):
    et_hil("agent", "--out", tmp_path, "--operators", "aten::relu.out, aten::cat.out")
    (tmp_path / "notes.txt").write_text("mine")
    windows = tmp_path / "agent/hil_agent_serve.c"
    windows.write_bytes(windows.read_bytes().replace(b"\n", b"\r\n"))
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.*")}
    assert et_hil("agent", "--out", tmp_path, "--operators", "aten::relu.out")[0] == 0
    gone = [path for path in before if not path.exists()]
    changed = {p.name for p in before if p.exists() and p.stat().st_mtime_ns != before[p]}
    assert [path.parent.name for path in gone] == ["kernels"]
    assert changed - {".lock"} == {
        "hil_image.c",
        "hil_agent.mk",
        "sources.cmake",
        "sources.txt",
        "hil-agent.json",
    }


def test_nothing_of_the_users_is_overwritten(et_hil, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text("mine")
    status, output = et_hil("agent", "--out", tmp_path)
    assert (status, "a folder of its own" in output) == (2, True)
    et_hil("agent", "--out", tmp_path / "agent")
    (tmp_path / "agent/hil_image.c").write_text("mine")
    status, output = et_hil("agent", "--out", tmp_path / "agent")
    assert (status, "image.c has been edited" in output) == (2, True)
    assert (tmp_path / "agent/hil_image.c").read_text() == (tmp_path / "CMakeLists.txt").read_text()


def test_an_unknown_operator_is_refused(et_hil, tmp_path):
    status, output = et_hil("agent", "--out", tmp_path / "agent", "--operators=aten::rellu.out")
    assert (status, "aten::rellu.out" in output, (tmp_path / "agent").exists()) == (2, True, False)


@pytest.mark.parametrize("piece_bytes", [1, 7, 1000])
def test_a_console_is_told_from_frames_and_from_noise(piece_bytes):
    frame = Frame(0x80, 0x41414141, b"not\nprinted\n").encode()
    stream = b"\x1b[32mbooted\x1b[0m\r\n" + frame + "22 °C\n".encode() + frame + b"$ "
    console = Console()
    for start in range(0, len(stream), piece_bytes):
        console.feed(stream[start : start + piece_bytes])
    assert console.lines == ["booted", "22 °C", "$"]
    assert (console.feed(b"more text"), console.feed(b"\xfe\x03")) == (False, True)


@pytest.mark.parametrize(
    ("file", "name"),
    [("a.c", "SysTick_Handler"), ("a.c", "UART0_IRQHandler"), ("a.cpp", "PendSV_Handler")],
)
def test_our_runner_refuses_a_handler_that_it_would_drop(
    file, name, relu_program, cache_dir, tmp_path
):
    (tmp_path / file).write_text(f"void {name}(void) {{}}\n")
    target = write_target(tmp_path, extends="corstone-300", sources=file)
    with pytest.raises(BuildError, match=f"defines {name}, which would never run.*`et-hil agent`"):
        Harness(target, cache_dir=cache_dir).run(*relu_program)


def test_our_runner_keeps_a_handler_that_is_in_use(relu_program, cache_dir, tmp_path):
    (tmp_path / "a.c").write_text(
        '#include "hil/port.h"\n'
        "__attribute__((weak)) void NMI_Handler(void) {}\n"
        "void TIMER0_IRQHandler(void) {}\n"
        "__attribute__((constructor)) static void attach(void) {"
        "  hil_irq_attach(3, TIMER0_IRQHandler); }\n"
    )
    target = write_target(tmp_path, extends="corstone-300", sources="a.c")
    program, (x,) = relu_program
    assert Harness(target, cache_dir=cache_dir).run(program, (x,)).outputs.equal(x.relu())


@pytest.mark.parametrize(
    ("source", "says"),
    [
        (
            '__attribute__((used, section(".boot2"))) const char b[] = "x";',
            r"\.boot2, .* drops.* \.boot,",
        ),
        (
            '__attribute__((section(".fast"))) volatile int n = 3;\n'
            "__attribute__((constructor)) static void count(void) { n++; }",
            r"\.fast, .* uninitialized",
        ),
    ],
)
def test_our_runner_refuses_a_section_that_it_would_lose(
    source, says, relu_program, cache_dir, tmp_path
):
    (tmp_path / "a.c").write_text(source)
    target = write_target(tmp_path, extends="cortex-m3", sources="a.c")
    with pytest.raises(BuildError, match=f"a\\.c has the section {says}"):
        Harness(target, cache_dir=cache_dir).run(*relu_program)


def test_no_two_sources_share_a_name_with_each_other_or_a_users(et_hil, tmp_path):
    et_hil("agent", "--out", tmp_path)
    stems = [path.stem for path in tmp_path.rglob("*.c")]
    assert len(set(stems)) == len(stems) > 20
    assert all(stem.startswith("hil_") for stem in stems)


@pytest.mark.parametrize("has_module", [False, True])
@pytest.mark.slow
def test_zephyr_links_either_the_sdk_or_executorchs_own_module(has_module, tmp_path):
    for name, text in build_files({"a.cpp": ()}, ["libexecutorch_core.a"]).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    module = (tmp_path / "zephyr/CMakeLists.txt").read_text()
    commands = {*re.findall(r"(zephyr_\w+)\(", module), "set_source_files_properties"}
    echoes = [f'function({one})\nmessage("{one} ${{ARGV}}")\nendfunction()' for one in commands]
    (tmp_path / "try.cmake").write_text("\n".join([*echoes, "include(zephyr/CMakeLists.txt)"]))
    options = ("-DCONFIG_HIL_AGENT=y", f"-DCONFIG_EXECUTORCH={'y' if has_module else 'n'}")
    said = run("sh", "-c", 'cmake "$@" -P try.cmake 2>&1', "sh", *options, cwd=tmp_path)
    found = [word in said for word in ("STDINT_H_", "libexecutorch_core.a", ":cortex_m_kernels>")]
    assert found == [not has_module, not has_module, has_module]
