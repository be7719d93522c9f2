"""Lists, commands, numbers and names, as people type them in targets and inventories."""

import json
import os
from pathlib import Path

import pytest

from pytest_executorch import ConfigError, Harness
from pytest_executorch.config.inventory import load_inventory
from pytest_executorch.config.settings import Settings
from pytest_executorch.config.target_files import load_target

BOARD = """\
boards:
  - name: left
    target: nucleo-f446re
    probe: 0669FF
    port: /absent/ttyACM0
    flasher: {flasher}
    {line}
"""


@pytest.fixture
def target(tmp_path):
    def load(lines, extends="corstone-300"):
        (tmp_path / "mine.yaml").write_text(f"extends: {extends}\n{lines}")
        return load_target(tmp_path / "mine.yaml")

    return load


@pytest.fixture
def board(tmp_path):
    def load(line="", flasher="openocd", top=""):
        (tmp_path / "boards.yaml").write_text(top + BOARD.format(line=line, flasher=flasher))
        return load_inventory(tmp_path / "boards.yaml").boards[0]

    return load


@pytest.mark.parametrize(
    ("typed", "flags"),
    [
        ("-DA=1 -DB=2", ("-DA=1", "-DB=2")),
        ("-DA=1, -DB=2", ("-DA=1", "-DB=2")),
        ("[-DA=1 -DB=2, -O1]", ("-DA=1", "-DB=2", "-O1")),
        ("|\n  -DA=1 \\\n  -DB=2\n  -O1\n", ("-DA=1", "-DB=2", "-O1")),
        ("\n- -include /a/b.h", ("-include", "/a/b.h")),
        ('-I"/my dir" -Wl,-T,x.ld', ("-I/my dir", "-Wl,-T,x.ld")),
        ('-DNAME="x"', ('-DNAME="x"',)),
        ('-DNAME="x y"', ('-DNAME="x y"',)),
        ("-I/my dir", ("-I/my dir",)),
        ('\n- -DTEXT="a -b"\n- -I/A - B/c d', ('-DTEXT="a -b"', "-I/A - B/c d")),
    ],
)
def test_flags(target, typed, flags):
    assert target(f"cflags: {typed}").cflags == target(f"ldflags: {typed}").ldflags == flags


def test_a_targets_other_lists(target, tmp_path):
    for name in ("a.c", "my, b.cpp"):
        (tmp_path / name).touch()
    loaded = target(
        "sources: a.c, my, b.cpp\n"
        "qemu: {arguments: -d guest_errors}\n"
        "fvp: {executables: FVP_A FVP_B}\n"
        "flashers: {openocd: interface/a.cfg my target/b.cfg}\n"
        "layout:\n  pools: isram, ddr\n"
    )
    assert [source.name for source in loaded.sources] == ["a.c", "my, b.cpp"]
    assert loaded.qemu.arguments == ("-d", "guest_errors")
    assert loaded.fvp.executables == ("FVP_A", "FVP_B")
    assert loaded.flashers.openocd == ("interface/a.cfg", "my target/b.cfg")
    assert loaded.layout.pools == ("isram", "ddr")


def test_a_boards_lists(board):
    assert board("tags: Nightly, fast").tags == ("nightly", "fast")
    assert board("tags: rack 1").tags == ("rack 1",)
    assert board(flasher="{kind: openocd, config: a.cfg b.cfg}").flasher.config == (
        "a.cfg",
        "b.cfg",
    )
    gdb = '{kind: gdb, server: /absent, halt: "monitor halt\\nmonitor reset\\n"}'
    assert board(flasher=gdb).flasher.halt == ("monitor halt", "monitor reset")


@pytest.mark.parametrize(
    "command",
    [
        *(
            f"relay off{joint}relay on"
            for joint in (" && ", "&&", "; ", " || ", " | ", " & ", "\n")
        ),
        "echo 1 > /sys/relay",
        "relay $(cat number)",
        "relay $NUMBER",
        "RELAY=1 cycle",
        "curl http://127.0.0.1/off; curl http://127.0.0.1/on",
        "ssh pi off\nssh pi on",
        ["relay", "off", "&&", "relay", "on"],
        ["relay off", "relay on"],
    ],
)
def test_a_command_that_needs_a_shell_says_so(board, command):
    with pytest.raises(ConfigError, match=r"boards\.yaml:7: .*power_cycle: .*sh -c"):
        board(f"power_cycle: {json.dumps(command)}")
    with pytest.raises(ConfigError, match=r"boards\.yaml:6: .*flash: .*sh -c"):
        board(flasher=json.dumps({"kind": "command", "flash": command}))


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("sh -c 'a && b\nc $D'", ("sh", "-c", "a && b\nc $D")),
        ('openocd -c "init; exit" \\;', ("openocd", "-c", "init; exit", ";")),
        ("relay \\\n  cycle\n", ("relay", "cycle")),
        ("curl http://127.0.0.1/?a=1&b=2", ("curl", "http://127.0.0.1/?a=1&b=2")),
        ("ssh pi off && on", ("ssh", "pi", "off", "&&", "on")),
        (["/my tools/relay", "a;b"], ("/my tools/relay", "a;b")),
    ],
)
def test_a_command_that_needs_none_is_kept(board, command, words):
    assert board(f"power_cycle: {json.dumps(command)}").power_cycle == words


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("board (1).yaml", "board 1"),
        ("bob's.yaml", "bobs"),
        (".#a&b.YML", "ab"),
        ("???.yaml", "target"),
        ("v1.2 + été.yaml", "v1.2 + été"),
    ],
)
def test_a_target_file_may_have_any_name(tmp_path, file, name):
    (tmp_path / file).write_text("extends: cortex-m4")
    assert load_target(tmp_path / file).name == name


@pytest.mark.parametrize(
    "clock", ["16 MHz", "16mhz", "16M", "16e6", "1.6E+7", "16_000_000", "16000000UL", "0xF42400"]
)
def test_a_clock(target, clock):
    assert target(f"uart: {{clock: {clock}}}", "nucleo-f446re").uart.clock == 16_000_000


def test_other_numbers(target, board):
    loaded = target("qemu: {uart_irq: 0x26}\nnpu: {irq: 0x38, base: 0x48102000UL, macs: 0x80}")
    assert (loaded.qemu.uart_irq, loaded.npu.irq, loaded.npu.macs) == (38, 56, 128)
    assert loaded.npu.base == 0x48102000
    assert target("uart: {baud: 921.6 kbaud}", "nucleo-f446re").uart.baud == 921_600
    for typed in ("90", "90s", "1.5 min", "0.025h"):
        assert board(flasher=f"{{kind: openocd, timeout: {typed}}}").flasher.timeout == 90


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("uart: {clock: 16 MiB}", "'16 MiB' is not a rate"),
        ("uart: {clock: 16.5}", "not a whole number"),
        ("uart: {clock: 1e99}", "should be less than"),
        ("qemu: {machine: a, uart_irq: 2k}", "'2k' is not a number"),
        ("ldflags: [-Wl,--gc-sections]", "put '-Wl,...' in quotes"),
        ("cflags: -DA='1 -DB", "No closing quotation"),
        ("name: bob's", "a name holds only"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_line(target, lines, message):
    with pytest.raises(ConfigError, match=rf"mine\.yaml:2: .*{message}"):
        target(lines, "nucleo-f446re")


def test_keys_that_begin_with_x_hold_anchors(target, board):
    assert target("x-common: &common {stack: 16K}\nlayout: *common").layout.stack == 16384
    assert board("<<: *common", top="x-common: &common\n  tags: fast\n").tags == ("fast",)


def test_a_harness_reads_the_environment_unless_it_is_told(monkeypatch, tmp_path):
    monkeypatch.setenv("HIL_CACHE", str(tmp_path / "a"))
    assert Harness("corstone-300").station.cache.root == tmp_path / "a"
    assert Harness("corstone-300", cache_dir=tmp_path / "b").station.cache.root == tmp_path / "b"

    monkeypatch.setenv("HIL_FVP", "~/fvp")
    monkeypatch.setenv("HIL_EXECUTORCH_SDK", f"/a{os.pathsep}/b")
    assert (Settings().fvp, Settings().sdks) == (Path.home() / "fvp", (Path("/a"), Path("/b")))
    assert Settings(sdks=()).sdks == ()
