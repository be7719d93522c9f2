import codecs

import pytest

from pytest_executorch import ConfigError
from pytest_executorch.config.inventory import load_inventory
from pytest_executorch.config.settings import Settings
from pytest_executorch.config.target_files import load_target
from pytest_executorch.device.firmware_device import select_launcher

TWO_BOARDS = """\
boards:
  - name: left
    target: nucleo-f446re
    probe: 000683012345
    port: /absent/ttyACM0
    flasher: openocd
    tags: [rack-1, fast]
    power_cycle: uhubctl -l "1-2 a" -a cycle
  - name: right
    target: nucleo-f446re
    probe: 12E45678
    port: rfc2217://127.0.0.1:4000
    flasher: {kind: probe-rs, usb: "0483:374b"}
    tags: rack-1
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "boards.yaml"


def test_serial_numbers_stay_text(path):
    path.write_text(TWO_BOARDS)
    left, right = load_inventory(path).boards
    assert (left.probe, right.probe) == ("000683012345", "12E45678")
    assert left.power_cycle == ("uhubctl", "-l", "1-2 a", "-a", "cycle")


def test_a_file_from_windows_in_other_letter_case_reads_the_same(path):
    path.write_text(TWO_BOARDS)
    plain = load_inventory(path)
    varied = TWO_BOARDS.replace("openocd", "OpenOCD # ST-Link").replace("probe:", "Probe:")
    varied = varied.replace("rack-1", "Rack-1").replace("nucleo-f446re", "NUCLEO-F446RE")
    path.write_bytes(codecs.BOM_UTF8 + varied.replace("\n", "\r\n").encode())

    loaded = load_inventory(path)

    assert loaded.targets == plain.targets
    for board, expected in zip(loaded.boards, plain.boards, strict=True):
        assert board.model_dump(exclude={"target"}) == expected.model_dump(exclude={"target"})


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("probe: 12E", "prob: 12E", 11, "unknown key 'prob'. Did you mean 'probe'?"),
        ("boards:", "board:", 1, "Did you mean 'boards'?"),
        ("12E45678", "683012345", 11, "the probe '683012345' is repeated; the board 'left'"),
        ("rfc2217://127.0.0.1:4000", "/absent//ttyACM0", 12, "port '/absent/ttyACM0' is repeated"),
        ("name: right", "name: LEFT", 9, "the name 'LEFT' is repeated"),
        ("    probe: 12E45678\n", "", 9, "'probe' is missing from the board 'right'"),
        ("    port: /absent/ttyACM0\n", "", 2, "'port' is missing from the board 'left'"),
        ("    flasher: openocd\n", "", 2, "'boards.flasher' is missing"),
        ("tags: rack-1", "port: /absent/b", 14, "'port' is repeated; it is also on line 12"),
        ("openocd", "opencod", 6, "unknown flasher 'opencod'. Did you mean 'openocd'?"),
        ("openocd", "gdb", 6, "the gdb flasher needs 'server'"),
        ("openocd", "{kind: gdb, server: '| sh'}", 6, "'server' is HOST:PORT"),
        ("openocd", "{kind: openocd, chip: f4}", 6, "the openocd flasher has no 'chip'"),
        ("openocd", "{kind: command, flash: 'cp {efl} x'}", 6, "Did you mean 'elf'?"),
        ("openocd", "{kind: mps3, drive: a, console: b}", 6, "no settings for the mps3 flasher"),
        ("openocd", "labgrid", 6, "needs a 'labgrid' key"),
        ("0483:374b", "st-link", 13, "a vendor and a product in hex"),
        ("nucleo-f446re", "nucleo-f446", 3, "Did you mean 'nucleo-f446re'?"),
        ("nucleo-f446re", "cortex-m4", 3, "cortex-m4 has no 'uart' key"),
        ("rfc2217://127.0.0.1:4000", "spy:///absent", 12, "a URL is rfc2217://HOST:PORT"),
        ("/absent/ttyACM0", "COM3", 5, "neither a full path nor a URL"),
        ("12E45678", '"12\\nexit"', 11, "expected one line of text"),
        ('"1-2 a"', '"1-2 a', 8, "No closing quotation"),
        ("tags: rack-1", "link: semihosting", 14, "semihosting needs the openocd flasher"),
        ("tags: rack-1", "link: rtt", 14, "RTT needs openocd or pyocd"),
        ("tags: rack-1", "rtt: {channel: 1}", 14, "'rtt' needs 'link: rtt'"),
        ("openocd", "uf2", 6, "no settings for the uf2 flasher: give it a 'family'"),
        ("openocd", "{kind: uf2, family: rp2350}", 6, "Did you mean 'rp2350-arm-s'?"),
        ("tags: rack-1", "labgrid: {tags: {}}", 14, "give at least one tag"),
        ("tags: rack-1", "labgrid: {tags: {board: a}}", 12, "place brings its own port"),
    ],
)
def test_a_mistake_is_refused_with_its_line(path, old, new, line, cause):
    path.write_text(TWO_BOARDS.replace(old, new, 1))
    with pytest.raises(ConfigError) as refusal:
        load_inventory(path)
    assert str(refusal.value).startswith(f"{path}:{line}: ")
    assert cause in str(refusal.value)


def test_tags_and_names_choose_among_the_boards(path):
    path.write_text(f"state: state\n{TWO_BOARDS}")

    def chosen(*tags):
        settings = Settings(boards=path, board_tags=tags)
        return select_launcher(load_target("nucleo-f446re"), settings).description

    assert chosen() == chosen("rack-1") == "left, right"
    assert chosen("rack-1", "FAST") == "left"
    assert chosen("right") == "right"
    with pytest.raises(ConfigError, match="has the tags fast, right"):
        chosen("right", "fast")
