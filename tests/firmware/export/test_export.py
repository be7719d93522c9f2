"""An exported folder builds into an application, and its self-test tells right from wrong."""

import re
import subprocess
from pathlib import Path

import pytest
import torch
from torch import nn

from models import networks
from pytest_executorch import ConfigError, Harness, Program
from pytest_executorch.cache import Cache
from pytest_executorch.cli.main import main
from pytest_executorch.firmware.executorch.wheel import installed_wheel
from tests.fakes.sdk import M55, run
from tests.firmware.executorch_runtime.programs import SDKS, needs_sdk
from tests.frontend.adapting import published
from tests.support import ROOT, Function, randn

MAIN, EXAMPLE = Path(__file__).with_name("main.c"), ROOT / "examples" / "firmware"
WHEEL = installed_wheel().root
MAKEFILE = """\
include model/model.mk
OBJECTS := $(addsuffix .o,$(notdir $(MODEL_SOURCES) {others}))
VPATH := $(dir $(MODEL_SOURCES) {others})
FLAGS := {flags} -Wall -Wextra -Werror
%.c.o: %.c ; {prefix}gcc $(FLAGS) $(MODEL_CFLAGS) -c $< -o $@
%.cpp.o: %.cpp ; {prefix}g++ $(FLAGS) $(MODEL_CXXFLAGS) -c $< -o $@
objects: $(OBJECTS)
app.elf: $(OBJECTS) ; {prefix}g++ $(FLAGS) $^ {libraries} -o $@
"""
ARM_LINK = f"-nostartfiles --specs=nosys.specs -T {EXAMPLE / 'an547.ld'} -Wl,--gc-sections"


def make(folder, goal, *variables, **parts):
    (folder / "Makefile").write_text(MAKEFILE.format(**parts))
    run("make", goal, *variables, cwd=folder)


@pytest.fixture(scope="module")
def sensor(corstone):
    torch.manual_seed(0)
    return corstone.check(published.sensor_network(), (randn(1, 6, 32),), adapt=True, int8_io=True)


def test_it_compiles_for_the_chip_against_the_wheels_headers(sensor, tmp_path, cache_dir):
    sensor.program.export(tmp_path / "model", cache=Cache(cache_dir))
    parts = {"others": MAIN, "flags": M55, "prefix": "arm-none-eabi-", "libraries": ""}
    make(tmp_path, "objects", f"EXECUTORCH_INCLUDE={WHEEL / 'include'}", **parts)
    called = run("arm-none-eabi-nm", "-Cu", tmp_path / "model_kernels.cpp.o")
    names = {name.partition("::")[2].replace(".", "_") for name in sensor.program.operators}
    assert set(re.findall(r"cortex_m::native::(\w+)", called)) == names
    assert Program.load(tmp_path / "model" / "model_pte.c").pte == sensor.program.pte
    header = (tmp_path / "model" / "model.h").read_text()
    assert "#define MODEL_INPUT_0_DIM_ORDER {0, 2, 1}" in header
    assert "int8_t *model_input_0(void);" in header
    scale = float(re.search(r"MODEL_OUTPUT_0_SCALE (.*)f", header)[1])
    assert scale == pytest.approx(sensor.program.compiled.outputs[0].step)


def test_the_self_test_fails_on_another_output(corstone, tmp_path, cache_dir):
    """On this computer, with the wheel's runtime and its kernels."""
    model = Function(lambda x, gain: (x.cos() * gain, x.argmax()))
    result = corstone.check(model, (randn(3, 4), 2.0), flow="portable")
    result.program.export(tmp_path / "model", cache=Cache(cache_dir))
    (tmp_path / "model" / "model_kernels.cpp").write_text(
        "namespace torch::executor::function { int register_kernels_of_model() { return 0; } }"
    )
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.13)
        project(app C CXX)
        set(EXECUTORCH_INCLUDE {WHEEL}/include)
        add_subdirectory(model)
        add_executable(app {MAIN})
        target_link_libraries(app PRIVATE model -Wl,--no-as-needed {WHEEL}/lib/libexecutorch.so
          {WHEEL}/lib/libexecutorch_kernels_optimized.so)
    """)

    def status():
        run("sh", "-c", "cmake -B build && cmake --build build", cwd=tmp_path)
        return subprocess.run([tmp_path / "build" / "app"], timeout=60).returncode

    assert status() == 0
    source = tmp_path / "model" / "model_self_test.c"
    source.write_text(
        re.sub(r"(output_0\[\] = {\s+(0x..,){2})0x..", r"\g<1>0x01", source.read_text())
    )
    assert status() == 255


def test_it_replaces_its_own_files_and_no_others(sensor, relu_program, tmp_path, cache_dir):
    cache, folder = Cache(cache_dir), tmp_path / "key words"
    sensor.program.export(folder, cache=cache)
    assert (folder / "key_words_self_test.c").exists()
    relu_program[0].export(folder, cache=cache)  # It was never checked.
    assert "self_test" not in "".join(path.name + path.read_text() for path in folder.iterdir())
    (folder / "key_words.h").write_text("// mine")
    with pytest.raises(ConfigError, match="has been edited"):
        sensor.program.export(folder, cache=cache)
    with pytest.raises(ConfigError, match="has other files in it"):
        sensor.program.export(tmp_path, name="model", cache=cache)
    with pytest.raises(ConfigError, match="cannot be '1st'"):
        sensor.program.export(tmp_path / "1st", cache=cache)
    with pytest.raises(ConfigError, match="will not be overwritten"):
        sensor.program.save(folder / "key_words.h")
    assert (folder / "key_words.h").read_text() == "// mine"


def test_the_command_checks_a_program_before_it_exports_it(
    sensor, corstone, tmp_path, cache_dir, capsys
):
    def export(program):
        program.save(tmp_path / "given.pte")
        return main(
            [
                "export",
                str(tmp_path / "given.pte"),
                f"--out={tmp_path}/out",
                f"--hil-cache={cache_dir}",
            ]
        )

    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.MaxPool2d(2))
    assert export(corstone.compile(model, (randn(1, 3, 8, 8),))) == 1
    assert "pool-layout" in capsys.readouterr().out
    assert not (tmp_path / "out").exists()
    assert export(sensor.program) == 0
    assert (tmp_path / "out" / "out_self_test.c").exists()


@needs_sdk
@pytest.mark.parametrize("name", ["ds_cnn", "resnet8", "autoencoder", "encoder_layer"])
def test_an_application_passes_and_has_the_size_of_on_chip(corstone, name, tmp_path, cache_dir):
    example, options = getattr(networks, name)(), {"adapt": True, "int8_io": name != "resnet8"}
    result = corstone.check(*example, **options)
    result.program.export(tmp_path / "model", cache=Cache(cache_dir))
    with Harness("corstone-300", sdks=SDKS, cache_dir=cache_dir) as real:
        sdk, measured = (
            real.station.device.runtime.sdk.root,
            real.check(*example, **options).on_chip,
        )
    others, libraries = f"{MAIN} {EXAMPLE / 'startup.c'}", f"$(MODEL_LIBRARIES) {ARM_LINK}"
    parts = {"flags": f"{M55} -Os", "prefix": "arm-none-eabi-"}
    make(tmp_path, "app.elf", f"EXECUTORCH_SDK={sdk}", others=others, libraries=libraries, **parts)
    qemu = "qemu-system-arm -M mps3-an547 -nographic -semihosting -kernel app.elf 2>&1"
    status, stack = map(
        int, run("sh", "-c", qemu, cwd=tmp_path, stdin=subprocess.DEVNULL).split()[-2:]
    )
    text, data, bss = map(int, run("arm-none-eabi-size", tmp_path / "app.elf").split()[6:9])
    flash, ram = text + data, data + bss - (16 << 10) + stack
    print(name, flash, ram, measured, result.on_chip)
    assert status == 0
    assert flash == pytest.approx(measured.flash_bytes, rel=0.1)
    assert ram == pytest.approx(measured.ram_bytes, rel=0.1)
