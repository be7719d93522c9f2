"""The firmware's printf, which does its own arithmetic."""

import ctypes
import math
import subprocess

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from pytest_executorch.resources import RUNNERS

pytestmark = pytest.mark.slow

CALLER = """
#include "hil/log.h"
const char *formatted(const char *format, ...) {
  static char text[64];
  va_list args;
  va_start(args, format);
  hil_format(text, sizeof text, format, args);
  va_end(args);
  return text;
}
"""


@pytest.fixture(scope="module")
def formatted(tmp_path_factory):
    library = tmp_path_factory.mktemp("format") / "format.so"
    command = ["gcc", "-shared", "-fPIC", f"-I{RUNNERS}/include", RUNNERS / "agent/format.c"]
    subprocess.run([*command, "-xc", "-", "-o", library], input=CALLER.encode(), check=True)
    function = ctypes.CDLL(str(library)).formatted
    function.restype = ctypes.c_char_p
    return lambda pattern, value: function(pattern.encode(), value).decode()


@given(st.integers(-(2**63), 2**63 - 1))
@example(-(2**63))
def test_whole_numbers(formatted, number):
    assert formatted("%12lld", ctypes.c_int64(number)) == f"{number:12d}"
    assert formatted("%08llx", ctypes.c_int64(number)) == f"{number % 2**64:08x}"


@given(st.floats(allow_nan=False))
@example(5e-324)
@example(0.9999999)
def test_reals_have_six_decimals(formatted, real):
    text = formatted("%g", ctypes.c_double(real))
    if real == 0 or math.isinf(real) or 1e-3 <= abs(real) < 1e9:
        assert float(text) == pytest.approx(real, abs=5.1e-7, rel=1e-15)
        assert "e" not in text
    else:
        digits, _, exponent = f"{real:.9e}".partition("e")
        ours, _, our_exponent = text.partition("e")
        shift = 10 ** (int(our_exponent or 0) - int(exponent))
        assert float(ours) * shift == pytest.approx(float(digits), rel=1e-6)
