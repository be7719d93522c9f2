"""The example application, built through its own CMake files for each program."""

import re

import pytest
import torch

from models import networks
from pytest_executorch import BuildError, ConfigError, Harness
from pytest_executorch.config.target_files import load_target
from pytest_executorch.device.serial_port import open_port
from pytest_executorch.protocol.frames import Frame
from tests.device.boards.rig import virtual_boards, wait_until
from tests.support import write_target

from .example import EXAMPLE, copy_example


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return copy_example(tmp_path_factory.mktemp("built") / "my app")


def test_ds_cnn_passes_inside_the_example_while_its_tick_runs(
    app, cache_dir, tmp_path, monkeypatch
):
    sent, encode = [], Frame.encode
    monkeypatch.setattr(Frame, "encode", lambda frame: sent.append(frame.payload) or encode(frame))
    model, inputs = networks.ds_cnn()
    with virtual_boards(tmp_path, app / "app.yaml") as rack:
        harness = Harness(
            app / "app.yaml", boards=rack.inventory, cache_dir=cache_dir, cross_check=False
        )
        first = harness.check(model, inputs, float_ops="forbid")
        assert sum(map(len, sent)) > first.metrics.pte_bytes
        sent.clear()
        second = harness.check(model, inputs)
        assert sum(map(len, sent)) < first.metrics.pte_bytes / 5  # Only inputs.
        assert not second.flashed

        console = bytearray()
        with open_port(rack.boards[0]["port"], 115200) as port:

            def heartbeat():
                console.extend(port.read())
                return re.search(rb"longest poll took (\d+) ms", console)

            longest_poll = int(wait_until(heartbeat, "the console prints")[1])

    # With interrupts off, at most one tick would have been pending after the inference.
    assert longest_poll > 2
    assert first.metrics.error_steps <= 1
    assert first.metrics.cost is None  # A virtual board's timer says nothing.
    assert 1000 < first.metrics.stack_bytes < 16 * 1024


def test_the_firmware_is_rebuilt_for_other_operators_and_counts_as_our_runner(app, cache_dir):
    inputs = (torch.linspace(-1, 1, 4000),)
    ours, theirs = (
        Harness(target, cache_dir=cache_dir, cross_check=False).check(
            torch.nn.Tanh(), inputs, flow="portable"
        )
        for target in ("corstone-300", app / "app.yaml")
    )
    assert theirs.metrics.cost == pytest.approx(ours.metrics.cost, rel=0.05)
    assert not (app / "hil-agent/runtimes/bundled/kernels/hil_kernels_cortex_m_layers.c").exists()


def test_a_build_that_leaves_the_old_elf_gives_no_verdict(app, cache_dir, relu_program, tmp_path):
    built = Harness(app / "app.yaml", cache_dir=cache_dir)
    built.run(built.compile(torch.nn.Tanh(), relu_program[1], flow="portable"), relu_program[1])
    firmware = {"build": "sh -c 'echo $HIL_OPERATORS > seen'", "elf": str(app / "build/app.elf")}
    target = write_target(tmp_path, extends="cortex-m3", firmware=firmware)
    with pytest.raises(BuildError, match=r"stale: after the build it has no kernel for aten::relu"):
        Harness(target, cache_dir=cache_dir).run(*relu_program)
    assert (tmp_path / "seen").read_text() == "aten::relu.out\n"


@pytest.mark.parametrize(
    ("build", "printed"),
    [
        (
            "sh -c 'echo gcc -Werror; seq 50; echo a.c:1: error: no; seq 50; exit 2'",
            "a.c:1: error: no",
        ),
        ("./no", "./no"),
    ],
)
def test_a_failed_build_shows_its_cause(build, printed, cache_dir, relu_program, tmp_path):
    target = write_target(tmp_path, extends="cortex-m3", firmware={"build": build, "elf": "a.elf"})
    with pytest.raises(
        BuildError, match=rf"(?s)the firmware's build .* failed:\n  [^\n]*{printed}"
    ):
        Harness(target, cache_dir=cache_dir).run(*relu_program)


def test_the_example_needs_few_lines_for_the_agent():
    assert len((EXAMPLE / "testing.c").read_text().splitlines()) < 35
    assert [path.name for path in EXAMPLE.glob("*.[ch]") if "hil_" in path.read_text()] == [
        "testing.c"
    ]


def test_a_target_with_firmware_needs_no_memory_map(tmp_path):
    (tmp_path / "t.yaml").write_text("cpu: cortex-m33\nuart: {baud: 1000000}\nfirmware: out/a.elf")
    target = load_target(tmp_path / "t.yaml")
    assert (target.firmware.elf, target.uart.baud) == (tmp_path / "out/a.elf", 1_000_000)


def test_firmware_with_an_npu_needs_only_the_regions_that_the_npu_uses(tmp_path, cache_dir):
    npu = load_target("corstone-300").npu.model_dump(exclude_none=True)
    keys = {"cpu": "cortex-m55", "firmware": "a.elf", "npu": npu}
    with pytest.raises(ConfigError, match="the NPU's sram, 'isram', is missing from 'memory'"):
        load_target(write_target(tmp_path, **keys))
    memory = {"isram": {"origin": 0, "size": "64K"}, "ddr": {"origin": "1M", "size": "1M"}}
    target = write_target(tmp_path, memory=memory, **keys)
    harness = Harness(target, launcher="none", cache_dir=cache_dir)
    result = harness.check(torch.nn.Conv2d(3, 4, 3), (torch.randn(1, 3, 8, 8),), flow="ethos-u")
    assert 0 < result.metrics.vela_sram_bytes < 64 << 10


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"extends": "cortex-m3", "cflags": "-O0"}, "'cflags' is for the harness's runner"),
        ({"extends": "cortex-m3", "layout": {"stack": "32K"}}, "'layout.stack' is for the harness"),
        ({"extends": "host"}, "firmware is for a Cortex-M"),
        ({"cpu": "cortex-m3", "firmware": {"build": "make"}}, "'firmware.elf' is missing"),
    ],
)
def test_what_firmware_would_ignore_is_refused(keys, message, tmp_path):
    with pytest.raises(ConfigError, match=message):
        load_target(write_target(tmp_path, **{"firmware": "a.elf", **keys}))
