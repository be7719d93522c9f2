"""How far the operators of a run's models are supported."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Literal, get_args

from ..fault import Kind
from ..rules.audit import find_float_ops, is_compute
from ..verify.verdict import Verdict

Support = Literal["int8", "float only", "no kernel", "wrong"]
LEVELS: tuple[Support, ...] = get_args(Support)  # From best to worst.

_INCIDENTAL = {f"aten::{name}" for name in ("clone", "contiguous", "reshape", "to", "view")}


def support_of(verdict: Verdict, sources: Mapping[int, str]) -> dict[str, Support]:
    """`sources` are the model's operators, by instruction. A failure says nothing of bystanders."""
    case, fault = verdict.case, verdict.fault
    assert case
    instructions = case.method.instructions
    computing = {
        index: source
        for index, source in sources.items()
        if index < len(instructions) and is_compute(instructions[index])
    }
    if fault and fault.stage == "build":
        named = {site.operator for site in fault.sites}
        return {s: "no kernel" for at, s in computing.items() if instructions[at].name in named}
    if fault:
        suspects = {computing[index] for index in computing if index == fault.site.instruction}
        if not suspects and len(only := set(computing.values()) - _INCIDENTAL) == 1:
            suspects = only
        is_refused = fault.kind is Kind.REFUSED or fault.facts.get("stops_the_run")
        return dict.fromkeys(suspects, "no kernel" if is_refused else "wrong")
    if verdict.error or not case.is_check:
        return {}
    in_float = {one.site.instruction for one in find_float_ops(case.program, case.method)}
    return worst(
        {source: "float only" if index in in_float else "int8"}
        for index, source in computing.items()
    )


def worst(tables: Iterable[Mapping[str, Support]]) -> dict[str, Support]:
    pairs = sorted((LEVELS.index(level), name) for table in tables for name, level in table.items())
    return dict(sorted({name: LEVELS[rank] for rank, name in pairs}.items()))


def support_rows(tables: Iterable[Mapping[str, Support]]) -> list[list[str]]:
    """For each operator, the number of tests at each level. The worst come first."""
    counts = defaultdict[str, Counter[Support]](Counter)
    for table in tables:
        for name, level in table.items():
            counts[name][level] += 1
    names = sorted(counts, key=lambda name: (-max(map(LEVELS.index, counts[name])), name))
    return [[name, *(str(counts[name][level] or "") for level in LEVELS)] for name in names]


def support_headline(tables: Iterable[Mapping[str, Support]]) -> list[str]:
    counts = Counter(worst(tables).values())
    totals = ", ".join(f"{counts[level]} {level}" for level in LEVELS)
    return ["", f"Operators, each at its worst: {totals}."] if counts else []
