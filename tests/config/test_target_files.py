import pytest

from pytest_executorch import ConfigError
from pytest_executorch.config.target_files import load_target, shipped_targets

MINE = """\
extends: cortex-m4
memory:
  ram: {origin: 0x20000000, size: 512K}
layout:
  stack: 4096
"""


def load(tmp_path, content):
    path = tmp_path / "mine.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_target(path)


@pytest.mark.parametrize("name", shipped_targets())
def test_shipped_targets_load_by_any_letter_case(name):
    assert load_target(name.upper()).name == name


def test_a_file_extends_a_shipped_target_key_by_key(tmp_path):
    target = load(tmp_path, MINE)
    assert (target.name, target.cpu, target.qemu.machine) == ("mine", "cortex-m4", "mps2-an386")
    assert (target.memory["ram"].size, target.memory["code"].size) == (524288, 4 << 20)
    assert (target.layout.stack, target.layout.pools) == (4096, ("ram",))


def test_null_removes_an_inherited_key(tmp_path):
    assert load(tmp_path, "extends: corstone-300\nnpu: null").npu is None


@pytest.mark.parametrize(
    "content",
    [
        MINE.replace("\n", "\r\n"),
        MINE.encode("utf-8-sig"),
        MINE.encode("utf-16"),
        f"# mine\n---\n{MINE}\n\n# end\n".replace("4096", "4096  # bytes"),
        MINE.upper(),
        f"\ufeff{MINE}".encode("utf-16"),
        f"---\n---\n{MINE}\n---\n",
        MINE.replace("512K", "&size 512K").replace("4096", "&size 4096"),
        MINE.replace("ram: {origin: 0x20000000,", "ram: {<<: {origin: 0x2000_0000, size: 1},"),
        *(MINE.replace("512K", size) for size in ("512 KiB", "0x80000", "524288", "0.5M", "512kB")),
    ],
)
def test_files_as_people_write_them(tmp_path, content):
    assert load(tmp_path, content) == load(tmp_path, MINE)


BOMB = "a: &a [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"{new}: &{new} [{', '.join([f'*{old}'] * 9)}]\n"
    for old, new in zip("abcdefgh", "bcdefghi", strict=True)
)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (MINE + "cpu: cortex-m4\nCPU: cortex-m7", ":7: 'cpu' is repeated; it is also on line 6"),
        (MINE.replace("stack", "stak"), ":5: unknown key 'stak'. Did you mean 'stack'"),
        (MINE.replace("0x20000000", "0x1000"), ":3: 'ram' starts at 0x1000 and overlaps 'code'"),
        (MINE.replace("512K", "lots"), ":3: memory.ram.size: 'lots' is not a size"),
        (MINE.replace("0x20000000", "020000000"), ":3: .*decimal, octal or hex"),
        (MINE + "  data: rom", ":6: there is no region 'rom'. Did you mean 'ram'"),
        (MINE + "cpu: cortex-a53", ":6: cpu: should be 'cortex-m0'"),
        (MINE + "sources: gone.c", ":6: there is no file"),
        (MINE.replace("cortex-m4", "cortex-m44"), ":1: unknown target 'cortex-m44'"),
        ("extends: mine.yaml", ":1: 'mine.yaml' extends this file in turn"),
        ("extends: corstone-300\nnpu: {macs: 100}", ":2: an ethos-u55 has"),
        ("", ":1: 'cpu' is missing"),
        ("- a\n- b", ":1: expected lines of the form"),
        ("layout:\n\tstack: 4K", ":2: not valid YAML.*not tabs"),
        (MINE.replace("extends: ", "extends:\xa0"), ":2: not valid YAML.*no-break space"),
        (MINE + "---\ncpu: cortex-m7", ":7: a second YAML document"),
        ("description: caf\xe9".encode("latin-1"), ":1: not UTF-8"),
        ("#" * (2 << 20), "larger than the limit"),
        ("a:\n" + "- " * 100_000, ":2: nested deeper than the limit of 16"),
        # libyaml looks ahead, and may meet its own limit first.
        ("a: " + "[" * 100_000, ":1: .*(deeper than the limit of 16|nesting depth)"),
        ("a: [" + "x," * 400_000, "more than the limit of 20,000 values"),
        ("cpu: cortex-m4\nname: *absent", ":2: not valid YAML: found undefined alias 'absent'"),
        ("a: &a [*a]", "deeper than the limit of 16"),
        (BOMB, "more than the limit of 20,000 values"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_a_bad_file_is_refused_with_its_line_and_cause(tmp_path, content, message):
    with pytest.raises(ConfigError, match=rf"mine\.yaml.*{message}"):
        load(tmp_path, content)


def test_an_unknown_target_lists_the_known_ones():
    with pytest.raises(
        ConfigError, match=r"Did you mean 'corstone-300'\? Known: .*cortex-m4.*host"
    ):
        load_target("corstone300")
