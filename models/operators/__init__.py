"""Operator cases by name: `module, inputs = case.build()`, and `case.options` for hil.check."""

from . import (
    int8_elementwise,
    int8_layers,
    portable_elementwise,
    portable_layers,
    portable_movement,
)
from .case import Case
from .sample import SAMPLE

__all__ = ["BENCHMARK", "CASES", "SAMPLE", "Case"]


def _gather() -> dict[str, Case]:
    tables_by_prefix = {
        "": (*int8_layers.TABLES, *int8_elementwise.TABLES),
        "portable_": (
            *portable_elementwise.TABLES,
            *portable_layers.TABLES,
            *portable_movement.TABLES,
        ),
    }
    cases: dict[str, Case] = {}
    for prefix, tables in tables_by_prefix.items():
        for table in tables:
            for name, case in table.items():
                if cases.setdefault(prefix + name, case) is not case:
                    raise ValueError(f"two operator cases are called {prefix + name}")
    return cases


CASES = _gather()

# All int8, in the default layout and with no other option, as upstream's own tester can run them.
# Its Python convolution has no dilation.
BENCHMARK = tuple(
    name
    for name, case in CASES.items()
    if case.options.keys() == {"ops", "float_ops"} and "dilat" not in name
)
