"""An image is built again when any file that the compiler or the linker read has changed."""

import pytest

from pytest_executorch import BuildError, Harness
from tests.fakes.sdk import M55, run
from tests.support import write_target


@pytest.fixture
def folder(tmp_path):
    (path := tmp_path / "my files").mkdir()
    return path


@pytest.fixture
def image_of(folder, cache_dir, relu_program):
    def image_of(**keys):
        target = write_target(folder, extends="corstone-300", **keys)
        builder, program = (
            Harness(target, cache_dir=cache_dir).station.device.builder,
            relu_program[0],
        )
        return builder.image(program, program.method(), "semihosting")

    return image_of


def require_rebuilds(image, edit):
    edit(b"first mark")
    first = image()
    assert image() == first
    edit(b"other mark")
    second = image()
    assert first.identity != second.identity
    assert not first.can_stand_in_for(second)
    return first.elf.read_bytes(), second.elf.read_bytes()


def library(path, mark):
    code = f'const char mark[] = "{mark.decode()}";'
    run(
        "arm-none-eabi-gcc", *M55.split(), "-xc", "-c", "-", "-o", path.with_name("m.o"), input=code
    )
    path.unlink(missing_ok=True)
    run("arm-none-eabi-ar", "rcs", path, path.with_name("m.o"))


@pytest.mark.parametrize("name", ["mine", "nosys"])
def test_a_library_that_is_searched_for(name, folder, image_of):
    flags = [f"-L{folder}", "-Wl,-u,mark", f"-l{name}"]
    if name == "nosys":  # Named like one of the toolchain's, whose own is then given by its path.
        flags.append(run("arm-none-eabi-gcc", *M55.split(), "-print-file-name=libnosys.a").strip())
    first, second = require_rebuilds(
        lambda: image_of(ldflags=flags), lambda mark: library(folder / f"lib{name}.a", mark)
    )
    assert b"first mark" in first
    assert b"other mark" in second


def test_a_library_that_appears_earlier_in_the_search(folder, image_of):
    (near := folder / "near").mkdir()
    flags = [f"-L{near}", f"-L{folder}", "-Wl,-u,mark", "-lmine"]
    library(folder / "libmine.a", b"first mark")
    image_of(ldflags=flags)
    library(near / "libmine.a", b"other mark")
    assert b"other mark" in image_of(ldflags=flags).elf.read_bytes()


@pytest.mark.parametrize("flag", ["-T{}", "-Wl,-T,{}"])
def test_a_linker_script_and_what_it_includes(flag, folder, image_of):
    script, inner = folder / "extra.ld", folder / "inner.txt"
    script.write_text(f'INCLUDE "{inner}"\n')
    inner.write_text("mark = 1;\n")
    image_of(ldflags=[flag.format(script)])
    inner.write_text('ASSERT(0, "error: broken")\n')
    with pytest.raises(BuildError, match="broken"):
        image_of(ldflags=[flag.format(script)])


@pytest.mark.parametrize(("key", "prefix"), [("ldflags", "-Wl,@"), ("cflags", "@")])
def test_a_file_of_options_within_another(key, prefix, folder, image_of):
    outer, inner = folder / "outer", folder / "inner"
    outer.write_text(f'"@{inner}"')
    inner.write_text("")
    image_of(**{key: [f"{prefix}{outer}"]})
    inner.write_text("--defsym=mark=nowhere" if key == "ldflags" else "-Wl,--defsym=mark=nowhere")
    with pytest.raises(BuildError, match="linking"):
        image_of(**{key: [f"{prefix}{outer}"]})


def test_a_file_that_the_assembler_includes(folder, image_of):
    blob = folder / "blob.bin"
    text = rf".section .rodata.mark\n.global mark\nmark: .incbin \"{blob}\"\n.previous"
    (folder / "blob.c").write_text(f'__asm__("{text}");\n')
    first, second = require_rebuilds(
        lambda: image_of(sources="blob.c", ldflags="-Wl,-u,mark"), blob.write_bytes
    )
    assert b"first mark" in first
    assert b"other mark" in second
