"""Firmware that is given as an ELF, and the agent's sources that it is built from."""

import shutil

import pytest
import torch

from pytest_executorch import BenchError, BuildError, ConfigError, FirmwareError, Harness
from pytest_executorch.api import Observer
from pytest_executorch.cli.main import main
from pytest_executorch.config.target_files import load_target
from pytest_executorch.device.serial_link import SerialLink
from pytest_executorch.device.unused import unused_settings
from pytest_executorch.firmware.application.elf import read_application
from pytest_executorch.firmware.image import blocks
from pytest_executorch.report.checks import add_check
from pytest_executorch.report.gate import judge
from pytest_executorch.report.stored.schema import BaselineUse, Entry
from pytest_executorch.report.terminal import render_summary
from pytest_executorch.versions import installed
from tests.device.boards.rig import (
    FAULT,
    HANG,
    Square,
    numbers,
    ordering,
    run_square,
    virtual_boards,
    write_inventory,
)
from tests.device.test_fvp import install
from tests.report.samples import baseline, report
from tests.support import FAKES, write_target

from .example import compile_agent, link_example, run

SABOTAGE = [FAKES / "saboteur.c", "-Wl,--wrap=hil_op_aten__mul_out"]
SEMIHOSTED = [
    ("testing.c", "#include <hil/agent.h>", "#include <hil/agent.h>\n#include <hil/semihosting.h>"),
    ("testing.c", "uart_", "hil_semihosting_"),
    ("an547.ld", ".isr_vector :", ".vectors :"),
]


@pytest.fixture(scope="module")
def link(tmp_path_factory):
    agent = tmp_path_factory.mktemp("agent")
    assert main(["agent", f"--out={agent}", "--operators=aten::mul.out"]) == 0
    objects = compile_agent(agent)
    return lambda *args: link_example(tmp_path_factory.mktemp("app") / "app", agent, objects, *args)


@pytest.fixture(scope="module")
def elf(link):
    return link((), SABOTAGE)


@pytest.fixture(scope="module")
def square(corstone):
    return corstone.compile(Square(), (numbers(),), flow="portable")


@pytest.fixture
def harness_for(tmp_path, cache_dir):
    def make(elf, link="serial", **settings):
        firmware = {"elf": str(elf), "link": link}
        target = write_target(tmp_path, extends="corstone-300", firmware=firmware)
        return Harness(target, cache_dir=cache_dir, **settings)

    return make


def test_a_stripped_elf_serves(elf, square, harness_for, tmp_path):
    run("arm-none-eabi-strip", elf, "-o", tmp_path / "stripped.elf")
    run_square(harness_for(tmp_path / "stripped.elf"), square)


@pytest.mark.parametrize("launcher", ["qemu", "fvp"])
def test_a_simulator_reaches_it_over_semihosting(launcher, link, square, harness_for, tmp_path):
    settings = {"launcher": launcher, "fvp": install(tmp_path) if launcher == "fvp" else None}
    run_square(harness_for(link(SEMIHOSTED), "semihosting", **settings), square)


def test_an_fvp_cannot_reach_its_uart(elf, harness_for, tmp_path):
    with pytest.raises(ConfigError, match=r"set firmware\.link to semihosting"):
        harness_for(elf, fvp=install(tmp_path))


def test_a_missing_operator_is_named(elf, relu_program, harness_for):
    with pytest.raises(BuildError, match=r"app\.elf has no kernel for aten::relu\.out"):
        harness_for(elf).run(*relu_program)


def test_too_little_memory_is_given_in_bytes(link, square, harness_for):
    # The pool's start is not aligned, so it loses 16 bytes.
    small = link([("testing.c", "memory, sizeof memory", "memory + 1, 4096")])
    with pytest.raises(BuildError, match=r"needs [\d,]+ bytes of RAM .*4,080 in dtcm") as refusal:
        run_square(harness_for(small), square)
    assert "hil_agent_init(): enlarge one" in str(refusal.value)
    assert "layout." not in str(refusal.value)


def test_too_little_stack_is_the_firmwares_own(link, square, harness_for):
    given = "config.stack = stack_top - 800;\n  config.stack_size = 800;"
    tight = link([("testing.c", "hil_agent_init(&config);", f"{given} hil_agent_init(&config);")])
    with pytest.raises(FirmwareError, match=r"gives hil_agent_init\(\) has 800 bytes") as refusal:
        run_square(harness_for(tight), square)
    assert "layout." not in str(refusal.value)


def test_a_section_that_is_never_copied_is_named(link, elf, square, harness_for):
    broken = link([("an547.ld", " .got .got.*", "")], ["-fPIC"])
    with pytest.raises((BenchError, FirmwareError), match=r"The section \.got lies in RAM"):
        run_square(harness_for(broken, timeout=2), square)
    assert read_application(elf).uncopied == ()


def test_a_program_that_arrives_is_cleaned_from_the_cache(link, square, harness_for):
    hook = 'static void clean(const void *at, size_t n) { hil_log("%zu %.4s", n, (char *)at + 4); }'
    cached = link(
        [
            ("testing.c", "void testing_init", f"#include <hil/log.h>\n{hook}\nvoid testing_init"),
            ("testing.c", "config.cycles =", "config.clean_cache = clean;\n  config.cycles ="),
        ]
    )
    assert entry_of(harness_for(cached), square)[1] == [f"{len(square.pte)} ET12"]


def entry_of(harness, program):
    """A run's entry in a report, and the firmware's log."""
    verdicts, entry = [], Entry(nodeid="t", outcome="passed", **vars(harness.station.info))
    run_square(harness.observed_by(Observer(verdicts.append)), program)
    add_check(entry, verdicts[0])
    return entry, verdicts[0].on_target.job.transcript.logs


def test_the_gate_knows_the_images_own_compiler_and_agent(
    elf, square, harness_for, tmp_path, monkeypatch
):
    before, _ = entry_of(harness_for(elf), square)
    assert before.toolchain.startswith("GCC: (")
    monkeypatch.setattr("pytest_executorch.firmware.builder.firmware_version", lambda _: "upgraded")
    same = judge(entry_of(harness_for(elf), square)[0], baseline(before), is_strict=True)
    assert (same.status, same.not_compared) == ("held", [])

    with_bytes(b"GCC: (", b"clang(")(elf, tmp_path / "other.elf")
    other = judge(entry_of(harness_for(tmp_path / "other.elf"), square)[0], baseline(before))
    assert "flash_bytes" in other.not_compared
    assert "and is now clang(" in other.notes[0]


def test_cost_that_is_not_measured_is_called_so(link, square, harness_for):
    uncounted = link([("testing.c", "config.cycles = tick_cycles;", "")])
    entry, _ = entry_of(harness_for(uncounted), square)
    entry.gate = judge(entry, baseline(entry), is_strict=True)
    said = "\n".join(render_summary(report(entry, baseline=BaselineUse(name="b"))))
    assert said.count("cost was not measured, since your firmware gives hil_agent_init() no") == 2
    assert "1 within thresholds (cost was not measured for 1 test)" in said


def as_executorchs(release):
    def make(elf, path):
        old = b'"runtime":"bundled","description":"this harness\'s kernels, not ExecuTorch\'s"'
        new = f'"runtime":"executorch","description":"ExecuTorch {release} from x"'.encode()
        content = elf.read_bytes().replace(old, new.ljust(len(old)))
        path.write_bytes(content.replace(b'"executorch":"",', b" " * 16))  # As 0.1.0 wrote it.

    return make


def test_the_sdk_that_built_a_fixed_image_does_not_go_unused(
    elf, harness_for, tmp_path, pristine_sdk
):
    as_executorchs(installed("executorch"))(elf, tmp_path / "et.elf")
    station = harness_for(tmp_path / "et.elf", sdks=[pristine_sdk.root]).station
    assert list(unused_settings(station.settings, [station])) == []


def test_a_wrong_kernel_is_blamed(elf, harness_for):
    with pytest.raises(AssertionError, match=r"(?s)stage 'device'.*aten::mul\.out"):
        harness_for(elf, cross_check=False).check(Square(), ordering(1005), flow="portable")


def test_a_fault_is_reported_by_the_applications_handler(elf, square, harness_for):
    wanted = r"(?s)undefined instruction.*saboteur\.c.*aten::mul\.out.*console: .*(started|Up for)"
    with pytest.raises(FirmwareError, match=wanted):
        harness_for(elf).run(square, ordering(FAULT))


def test_a_hang_is_not_taken_for_noise_while_the_console_prints(link, square, harness_for):
    # Between frames only, since the agent writes each one from the main loop with the tick off.
    chatter = [
        (
            "tick.c",
            "{ ticks++; }",
            '{ if (++ticks % 20000 == 0) uart_write((uint8_t *)"hi\\n", 3); }',
        )
    ]
    harness = harness_for(link(chatter, SABOTAGE), timeout=2)
    with pytest.raises(FirmwareError, match=r"(?s)hung.*aten::mul\.out.*console: hi"):
        harness.run(square, ordering(HANG))


def test_firmware_that_never_polls_is_told_by_its_console(link, square, harness_for):
    deaf = link(
        [("testing.c", "hil_agent_init(&config);", "if (!stack_top[0]) hil_agent_init(0);")]
    )
    with pytest.raises(BenchError, match=r"(?s)the agent did not answer.*console printed:\n  "):
        run_square(harness_for(deaf, timeout=1), square)


def test_a_uart_that_is_never_read_is_told_as_silence(link, square, harness_for, monkeypatch):
    deaf = link([("main.c", "testing_init();", '__asm__ volatile("cpsid i; b .");')])
    # In a minute of repeats the socket would fill by itself.
    monkeypatch.setattr(SerialLink, "_send", lambda link, *_: link._pipe.write(bytes(1 << 20)))
    with pytest.raises(BenchError, match="the agent did not answer"):
        run_square(harness_for(deaf, timeout=1), square)


def test_a_board_that_kept_its_old_firmware_gives_no_verdict(link, square, harness_for, tmp_path):
    """The two images differ only in the application, so their agents are the same."""
    old, new = link(), link([("main.c", "has started", "has STARTED")])
    with virtual_boards(tmp_path, "mps3-an547") as rack:
        board = rack.boards[0] | {"target": "custom.yaml"}
        inventory = write_inventory(tmp_path / "boards.yaml", [board])
        run_square(harness_for(old, boards=inventory), square)
        idle_flasher = {"kind": "command", "flash": "true {elf}"}
        write_inventory(inventory, [board | {"flasher": idle_flasher, "power_cycle": None}])
        with pytest.raises(BenchError, match="reported success, but another image answers"):
            run_square(harness_for(new, boards=inventory), square)


def test_a_held_program_that_has_changed_is_sent_again(elf, harness_for, tmp_path):
    class Scale(torch.nn.Module):
        def __init__(self, factor):
            super().__init__()
            self.factor = torch.nn.Parameter(torch.full((600,), factor))

        def forward(self, x):
            return x * self.factor

    with virtual_boards(tmp_path, "mps3-an547") as rack:
        inventory = write_inventory(
            tmp_path / "b.yaml", [rack.boards[0] | {"target": "custom.yaml"}]
        )
        harness = harness_for(elf, boards=inventory)
        programs = [harness.compile(Scale(f), (numbers(),), flow="portable") for f in (2.0, 3.0)]
        assert len(programs[0].pte) == len(programs[1].pte)
        for program, factor in zip(programs, (2, 3), strict=True):
            assert torch.equal(harness.run(program, (numbers(),)).outputs, numbers() * factor)


def with_bytes(old, new):
    return lambda elf, path: path.write_bytes(elf.read_bytes().replace(old, new))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda elf, path: None, "cannot read the firmware"),
        (lambda elf, path: path.write_bytes(elf.read_bytes()[:9000]), "not a whole ELF"),
        (lambda elf, path: path.write_text(":020000041000EA"), r"not a \.bin, \.hex or \.uf2"),
        (
            lambda elf, path: shutil.copy(shutil.which("sh"), path),
            "not a linked image for a Cortex",
        ),
        (with_bytes(b"pytest-executorch agent", b"pytest-executorch ageNt"), "has no agent in it"),
        (with_bytes(b'"protocol":3', b'"protocol":9'), r"speaks protocol 9, .* speaks protocol 3"),
        (as_executorchs("1.3.0"), "has ExecuTorch 1.3.0, but the installed package"),
        (with_bytes(b'"operators":[', b'"operators":{'), "description in .* is damaged"),
    ],
)
def test_a_file_that_cannot_serve_is_refused_at_once(make, message, elf, harness_for, tmp_path):
    make(elf, tmp_path / "bad.elf")
    with pytest.raises(ConfigError, match=message):
        harness_for(tmp_path / "bad.elf")


def test_another_runtime_than_the_elfs_is_refused(elf, harness_for):
    with pytest.raises(ConfigError, match="has the bundled runtime, not executorch"):
        harness_for(elf, runtime="executorch")


@pytest.mark.slow
def test_a_raw_image_is_whole_whatever_the_target_says_of_memory(elf, tmp_path):
    expected = []
    for address, choice in ((0x10000000, "-j"), (0x11000000, "-R")):
        options = ("-Obinary", "--gap-fill=0xff", choice, ".isr_vector")
        run("arm-none-eabi-objcopy", *options, elf, tmp_path / "app.bin")
        expected.append((address, (tmp_path / "app.bin").read_bytes()))
    for keys in ({"cpu": "cortex-m55"}, {"extends": "nucleo-f446re"}, {"extends": "mps3-an547"}):
        found = blocks(elf, load_target(write_target(tmp_path, firmware=str(elf), **keys)))
        assert [(block.address, block.data) for block in found] == expected
