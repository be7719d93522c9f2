import gzip
import io
import os
import random
import struct
import zipfile

import ml_dtypes
import numpy as np
import pytest
import torch

from pytest_executorch import ConfigError, Program
from pytest_executorch.pte import bpte, c_arrays, containers
from pytest_executorch.pte.containers import holds_program, unwrap
from tests.protocol.test_frames import EFFORT, mutate
from tests.pte.wrapped import bpte_of, header_of, items_of, stored

IMAGE = np.arange(24, dtype=np.float32).reshape(1, 2, 3, 4)
OTHERS = [np.array(True), np.zeros((0, 3), np.int8), np.array([1.5], ml_dtypes.bfloat16)]
EVERY_BYTE = b"\0\0\0\0ET12" + bytes(range(256))


@pytest.fixture(scope="module")
def pte(relu_program):
    return relu_program[0].pte


@pytest.fixture(scope="module")
def bundled(pte):
    first = ([stored(IMAGE, (0, 2, 3, 1)), -3, True, 0.25], [IMAGE])
    return bpte_of(pte, forward=[first, ([0, False, 0.0], [])], other=[([], OTHERS)])


@pytest.mark.parametrize("mark", [b"BP06", b"BP07", b"BP08"])
def test_a_bpte_gives_its_program_and_every_test_set(pte, bundled, mark):
    program = Program.load(bundled[:4] + mark + bundled[8:])
    first, second, third = program.tests
    assert program.pte == pte
    assert [test.method for test in program.tests] == ["forward", "forward", "other"]
    assert first.inputs[0].tolist() == first.expected[0].tolist() == IMAGE.tolist()
    assert repr([*first.inputs[1:], *second.inputs]) == "[-3, True, 0.25, 0, False, 0.0]"
    assert second.expected is None
    for found, given in zip(third.expected, OTHERS, strict=True):
        np.testing.assert_array_equal(found, given, strict=True)


def test_a_bpte_in_a_header_keeps_its_test_sets(pte, bundled, tmp_path):
    (tmp_path / "model.pte").write_text(header_of(bundled))
    program = Program.load(tmp_path / "model.pte")
    assert (program.pte, len(program.tests)) == (pte, 3)


def character(byte):
    named = {0: r"\0", 10: r"\n", 39: r"\'", 92: r"\\"}
    plain = chr(byte) if 32 <= byte < 127 else f"\\x{byte:x}" if byte % 2 else f"\\{byte:o}"
    return f"'{named.get(byte, plain)}'"


@pytest.mark.parametrize(
    "item",
    [
        *(form.format for form in ("{}", "0X{:X}U", "0{:o}", "0b{:b}", "{:4} /* }}, */ ")),
        *(form.format for form in ("(char)0x{:x}", "(unsigned char) ({})", "uint8_t({})")),
        "static_cast<char>({:#x})".format,
        lambda byte: str((byte ^ 128) - 128),
        character,
    ],
    ids=lambda item: item(200),
)
def test_items_in_each_of_cs_notations(item):
    assert unwrap(header_of(EVERY_BYTE, item).encode()).pte == EVERY_BYTE


ITEMS = items_of(EVERY_BYTE)
HEADER = header_of(EVERY_BYTE)
OTHER_HEADER = header_of(EVERY_BYTE[:-1])
SOURCE = f"""\
// It's © us. {OTHER_HEADER!r}
/* {OTHER_HEADER} */
#include "model.h"
extern "C" {{
static const char *labels[] = {{"//", "/*", "}}", "\\"", "a", "b", "c", "d", "e"}};
const float scales[] = {{.1f, .2f, .3f, .4f, .5f, .6f, .7f, .8f, .9f}};
const int8_t input[] = {{1, 2, 3, 4, 5, 6, 7, 8, 9}};
alignas(16) const uint8_t model[264] PROGMEM =
{{ // The program.
{ITEMS},
}};
size_t model_size(void) {{ return sizeof(model); }}
}}
"""


@pytest.mark.parametrize(
    "source",
    [
        f'__attribute__((section("a_sec"), aligned(16))) char m[] = {{\n{ITEMS}, }};\n'.encode(),
        f"std::array<uint8_t, 264> m{{{{{ITEMS}}}}};".encode(),
        f"#define MODEL {{{ITEMS}}}".replace("\n", " \\\n").encode(),
        ITEMS.encode(),
        (HEADER * 2).encode(),
        *(SOURCE.replace("\n", "\r\n").encode(name) for name in ("utf-8-sig", "utf-16", "cp1252")),
        SOURCE.replace("\n", "\r").encode(),
    ],
    ids=range(9),
)
def test_sources_as_tools_and_people_write_them(source):
    assert unwrap(source).pte == EVERY_BYTE


@pytest.mark.parametrize("size", [1, 5, 100])
def test_an_array_is_the_same_in_pieces_of_any_size(monkeypatch, size):
    monkeypatch.setattr(c_arrays, "_CHUNK_CHARACTERS", size)
    assert unwrap(HEADER.encode()).pte == EVERY_BYTE


def saved(save):
    stream = io.BytesIO()
    save(stream)
    return stream.getvalue()


def zipped(member):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr(member, "x")
    return stream.getvalue()


def refusal(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    with pytest.raises(ConfigError) as caught:
        Program.load(path)
    message = str(caught.value)
    assert str(path) in message
    assert "\n" not in message
    assert ". " not in message
    return message


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is empty"),
        (b"\x1c\0\0\0TFL3\0\0", "a TensorFlow Lite model"),
        (b"\x08\x09\x12\x07pytorch", "an ONNX model"),
        (b"\x44\0\0\0FT01FH01", "a .ptd"),
        (b"\x10\0\0\0ET13", "no supported ExecuTorch release"),
        (b"\x10\0\0\0BP04", "a .bpte in a format"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:", "git lfs pull"),
        (b"\n\n<!DOCTYPE html>\n<html>", "a web page"),
        (gzip.compress(EVERY_BYTE), "compressed"),
        (zipped("model.pte"), "a zip archive"),
        (zipped("bundle.json"), "et-hil replay"),
        (saved(lambda stream: torch.save({}, stream)), "a PyTorch checkpoint"),
        (saved(lambda stream: np.save(stream, IMAGE)), "a NumPy array"),
        (saved(lambda stream: np.savez(stream, IMAGE)), "an .npz"),
        (bytes(100), "lacks the mark"),
        ("extern const char model[];\nconst char other[] = {};", "no C array"),
        (header_of(b"\x1c\0\0\0TFL3\0\0"), "the array on line 1 is a TensorFlow Lite model"),
        (HEADER[:500], "truncated: the array on line 1 has no end"),
        (ITEMS, "the array in"),
        (HEADER + OTHER_HEADER, "different programs, on lines 1 and 26"),
        (HEADER.replace("0xf0", "0x1f0"), "holds '0x1f0', which is not a byte"),
        (HEADER.replace("0xf0,", "0xf0"), "holds '0xf0 0xf1', which is not a byte"),
        (HEADER.replace("0xf0", ""), "holds '', which is not a byte"),
        (HEADER.replace("0xf0", "SWAP(0xf0)"), "which is not a byte"),
        (HEADER.replace("0xf0,", "\n#if A\n0xf0,\n#endif\n"), "holds '#if A"),
    ],
    ids=lambda value: value if len(value) < 30 and isinstance(value, str) else "",
)
def test_a_wrong_file_gets_one_sentence_with_its_cause(tmp_path, content, cause):
    assert cause in refusal(tmp_path / "model.pte", content)


def test_only_a_pt2_by_name_and_content_is_an_exported_model(tmp_path, pte):
    exported = torch.export.export(torch.nn.ReLU(), (torch.ones(1),))
    content = saved(lambda stream: torch.export.save(exported, stream))
    assert "an exported model" in refusal(tmp_path / "model.pte", content)
    (tmp_path / "model.PT2").write_bytes(content)
    (tmp_path / "program.pt2").write_bytes(pte)
    names = ("model.pte", "program.pt2", "model.PT2", "absent.pt2")
    assert [holds_program(tmp_path / name) for name in names] == [True, True, False, False]


def test_what_is_not_a_file_is_not_opened(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name, cause in {".": "a folder", "pipe": "a pipe", "absent": "No such file"}.items():
        with pytest.raises(ConfigError, match=cause):
            unwrap(tmp_path / name)


def test_a_file_over_a_limit_is_refused(tmp_path, bundled, monkeypatch):
    path = tmp_path / "model"
    path.touch()
    os.truncate(path, containers.MAX_FILE_BYTES + 1)
    with pytest.raises(ConfigError, match="over the limit of 1,073,741,824 bytes"):
        unwrap(path)
    monkeypatch.setattr(c_arrays, "MAX_TEXT_BYTES", len(HEADER) - 1)
    assert "bytes for C source" in refusal(path, HEADER)
    monkeypatch.setattr(bpte, "MAX_VALUES", 10)
    assert "holds 11 inputs and outputs, over the limit of 10" in refusal(path, bundled)


def with_shared_lists(suites, tests, values, tensor_bytes):
    """A .bpte in which all the items of each list are one table."""
    data = bytearray(b"\0\0\0\0BP08")

    def table(*fields):
        """Each field takes four bytes. An offset of 0 leads to whatever comes after the table."""
        slots = [0 if field is None else 4 + 4 * at for at, field in enumerate(fields)]
        vtable = struct.pack(f"<{2 + len(slots)}H", 4 + 2 * len(slots), 0, *slots)
        words = [(field or 0) + 4 * (len(fields) - at) for at, field in enumerate(fields)]
        return vtable, struct.pack(f"<i{len(words)}I", len(vtable), *words)

    def add_list(count, item, before=b""):
        offsets = [4 * (count - at) + len(item[0]) for at in range(count)]
        data.extend(before + struct.pack(f"<{count + 1}I", count, *offsets) + b"".join(item))

    root, tensor = table(None, 0), table(None, 0, 8, 8 + 4 + tensor_bytes)
    data[0] = len(data) + len(root[0])
    add_list(suites, table(0, 8), b"".join(root))
    add_list(tests, table(0), b"\1\0\0\0f\0\0\0")
    add_list(values, table(1 - 8, len(tensor[0])))  # The first field comes to 1: a tensor.
    sizes = struct.pack("<3I", 1, tensor_bytes, tensor_bytes)
    return bytes(data + b"".join(tensor) + sizes + bytes(tensor_bytes) + b"\1\0\0\0\0")


def test_shared_lists_do_not_multiply_the_work(tmp_path):
    (test,) = unwrap(with_shared_lists(1, 1, 1, 1000)).tests
    assert (test.method, test.inputs[0].shape) == ("f", (1000,))
    path = tmp_path / "model.bpte"
    assert "1,000,000 test sets" in refusal(path, with_shared_lists(1000, 1000, 1, 1))
    assert "1,000,000 inputs and outputs" in refusal(path, with_shared_lists(1, 1000, 1000, 1))
    assert "its tensors overlap" in refusal(path, with_shared_lists(1, 100, 100, 1 << 20))


def test_every_truncation_of_a_bpte_is_refused(bundled):
    for size in range(8, len(bundled.rstrip(b"\0")), 7):
        with pytest.raises(ConfigError, match="truncated or damaged"):
            Program.load(bundled[:size])


def test_fuzzed_bptes_are_read_or_refused(bundled):
    rng, refused = random.Random(0), 0
    for _ in range(1000 * EFFORT):
        changed = bytearray(mutate(bundled, rng) if rng.random() < 0.3 else bundled)
        changed[rng.randrange(len(changed))] = rng.choice([0, 1, 127, 255, rng.randrange(256)])
        try:
            assert all(test.method for test in unwrap(changed).tests)
        except ConfigError:
            refused += 1
    assert 100 < refused < 900 * EFFORT


def test_fuzzed_sources_are_read_or_refused():
    rng, refused = random.Random(0), 0
    pieces = [*"{},'\"\\\n-(", "/*", "*/", "//", "0x", "'\\", "'\\x", "9" * 5000, "\0", "é"]
    for _ in range(500 * EFFORT):
        at = rng.randrange(len(SOURCE))
        changed = (SOURCE[:at] + "".join(rng.choices(pieces, k=2)) + SOURCE[at:]).encode()
        try:
            assert unwrap(mutate(changed, rng) if at % 2 else changed).pte[4:8] == b"ET12"
        except ConfigError:
            refused += 1
    assert 50 < refused < 450 * EFFORT
