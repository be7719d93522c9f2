"""How far the operators of a run's models are supported."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Literal, get_args

from ..errors import BuildError, FirmwareError
from ..protocol.messages import Refusal
from ..rules.audit import find_float_ops, is_compute
from ..verify.verdict import Verdict

Support = Literal["int8", "float only", "no kernel", "wrong"]
LEVELS: tuple[Support, ...] = get_args(Support)  # From best to worst.

_INCIDENTAL = {f"aten::{name}" for name in ("clone", "contiguous", "reshape", "to", "view")}


def support_of(verdict: Verdict, sources: Mapping[int, str]) -> dict[str, Support]:
    """`sources` are the model's operators, by instruction. A failure says nothing of bystanders."""
    case, error = verdict.case, verdict.error
    assert case
    instructions = case.method.instructions
    computing = {
        index: source
        for index, source in sources.items()
        if index < len(instructions) and is_compute(instructions[index])
    }
    if isinstance(error, BuildError):
        named = {word.rstrip(".") for word in re.findall(r"[\w:.]+", str(error).partition("\n")[0])}
        return {s: "no kernel" for at, s in computing.items() if instructions[at].name in named}
    if verdict.findings or isinstance(error, FirmwareError):
        job = verdict.on_target.job if verdict.on_target else None
        failure = job.transcript.failure if job else None
        blamed = {one.instruction for one in (*verdict.findings, failure) if one}
        suspects = {computing[index] for index in computing if index in blamed}
        if not suspects and len(only := set(computing.values()) - _INCIDENTAL) == 1:
            suspects = only
        is_refused = isinstance(failure, Refusal) and not failure.breach
        return dict.fromkeys(suspects, "no kernel" if is_refused else "wrong")
    if error or not case.is_check:
        return {}
    in_float = {one.instruction for one in find_float_ops(case.program, case.method)}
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
