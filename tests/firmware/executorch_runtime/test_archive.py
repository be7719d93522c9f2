"""What is read from a static library, and which libraries are refused."""

import pytest

from pytest_executorch import ConfigError
from pytest_executorch.firmware.executorch.archive import arm_attributes, defined_symbols
from tests.fakes.sdk import M55, run

pytestmark = pytest.mark.slow


@pytest.fixture
def pack(tmp_path):
    def make(modifiers):
        member, library = tmp_path / "a long name, 0x10.o", tmp_path / "the library.a"
        code = "extern int used; static int own; int given(void) { return used + own++; }"
        run("arm-none-eabi-gcc", *M55.split(), "-xc", "-c", "-", "-o", member, input=code)
        run("arm-none-eabi-ar", modifiers, library, member)
        return library

    return make


def test_symbols_and_attributes_are_read(pack):
    library = pack("rcs")
    assert defined_symbols(library) == {"given"}
    assert arm_attributes(library)["TAG_CPU_ARCH_PROFILE"] == ord("M")


def test_a_library_with_no_index_names_the_cure(pack):
    with pytest.raises(ConfigError, match="run arm-none-eabi-ranlib"):
        defined_symbols(pack("rcS"))


def test_a_thin_library_is_refused(pack):
    with pytest.raises(ConfigError, match="not a whole static library"):
        arm_attributes(pack("rcsT"))


@pytest.mark.parametrize("read", [arm_attributes, defined_symbols])
def test_a_file_of_another_kind_is_refused(read, tmp_path):
    (tmp_path / "pointer.a").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(ConfigError, match=r"pointer\.a is not a whole static library"):
        read(tmp_path / "pointer.a")
