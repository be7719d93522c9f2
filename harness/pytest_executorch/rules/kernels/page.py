"""Prints the manual's page of the rules: `python -m pytest_executorch.rules.kernels.page`."""

import textwrap
from collections.abc import Iterator

from ...releases import Release
from .rule import CORES, Rule
from .table import RULES

_COLUMNS = 110
_INTRODUCTION = """\
# What ExecuTorch's kernels refuse or get wrong

<!-- Generated from the table of rules by `make pages`. -->

Each of these is a *rule*. A check on a Cortex-M target fails if its program breaks one, even where
none of ExecuTorch's libraries are at hand. [The real kernels](../how-to/real-kernels.md) says how
to read that failure, and how the rules were confirmed. The Helium cores are the Cortex-M55 and M85,
the DSP cores are the M4, M7, M33 and M35P, and the others are scalar.

The column for 1.6 comes from reading that release's compiler. None of its libraries were run.
"""


def page() -> str:
    return "\n".join(
        (_INTRODUCTION, *_overview(), *(line for one in RULES for line in _entry(one)), "")
    )


def _overview() -> Iterator[str]:
    yield f"| Rule | The kernel | Cores | {' | '.join(Release)} |"
    yield "|---" * (3 + len(Release)) + "|"
    for rule in RULES:
        cores = "all" if len(rule.cores) == len(CORES) else ", ".join(rule.cores)
        marks = " | ".join("yes" if one in rule.releases else "mended" for one in Release)
        yield f"| [{rule.name}](#{rule.name}) | {rule.effect} | {cores} | {marks} |"


def _entry(rule: Rule) -> Iterator[str]:
    names = ", ".join(f"`{name}`" for name in rule.operators if not name.endswith("_nhwc"))
    yield from ("", f"## {rule.name}", "")
    for label, text in (("Operators", f"{names}."), ("When", rule.when), ("Way out", rule.way_out)):
        yield textwrap.fill(
            f"- **{label}:** {text}", _COLUMNS, subsequent_indent="  ", break_on_hyphens=False
        )


if __name__ == "__main__":
    print(page(), end="")
