"""The bundled runtime's sources and the operators that they define."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[3]
INCLUDE = ROOT / "runners" / "include"
BUNDLED = ROOT / "runners" / "runtimes" / "bundled"
SOURCES = [*sorted(BUNDLED.glob("*/*.c")), ROOT / "runners" / "agent" / "guard.c"]
FLAGS = ["-std=gnu11", "-Wall", "-Wextra", "-Werror", "-ffp-contract=off", f"-I{INCLUDE}"]

KERNELS = sorted(
    name
    for path in (BUNDLED / "kernels").glob("*.c")
    for name in re.findall(r"^[A-Z_0-9]+\((\w+__\w+)[,)]", path.read_text(), re.MULTILINE)
)


def spelling(operator: str) -> str:
    """The operator's name as its kernel spells it."""
    return re.sub(r"[:.]", "_", operator)
