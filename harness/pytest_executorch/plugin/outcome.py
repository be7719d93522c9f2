"""A test's outcome, from what happened and what was expected. It is a pure function."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal, NamedTuple

from ..report.stored.known_failures import PASSES, KnownFailure
from ..report.stored.schema import Outcome
from .markers import ExpectedFailure

XPASS = "[XPASS(strict)]"  # As pytest says it.


@dataclass(frozen=True)
class Facts:
    outcome: Outcome  # Pytest's own.
    stages: Collection[str] = ()  # At which the error that ended the test blames the model.
    failure: KnownFailure | None = None  # That error, as a file of known failures would list it.
    foretold: KnownFailure | None = None  # The same, as a rule has it with or without libraries.
    refusal: str | None = None  # Of --hil-strict, even if the test caught it.
    is_bench_or_gate: bool = False  # Whether one of those, and not the model, failed it.
    is_call: bool = True  # Otherwise it is a set-up or a teardown.
    expected: ExpectedFailure | None = None  # By hil_xfail.
    listed: KnownFailure | None = None
    is_updating: bool = False
    unreached: Collection[str] = ()  # The stages that this run leaves out.


class Decision(NamedTuple):
    outcome: Literal["passed", "failed", "xfailed"] | None = None  # None leaves pytest's own.
    reason: str = ""
    is_news: bool = False  # Whether it tells what the file of known failures should hold,
    to_list: KnownFailure | None = None  # which is this.


def decide(facts: Facts) -> Decision:
    if facts.refusal:
        return Decision("failed", facts.refusal)
    if facts.is_bench_or_gate and facts.outcome == "xfailed":
        return Decision("failed", "An xfail marker excuses neither the bench nor the gate.")
    if facts.is_bench_or_gate or not facts.is_call or facts.outcome == "skipped":
        return Decision()
    decision, found = Decision(), facts.failure if facts.outcome == "failed" else None
    expected = facts.expected
    if expected and (expected.stage not in facts.unreached or expected.stage in facts.stages):
        reason = f"expected to fail at stage '{expected.stage}'"
        reason += f": {expected.reason}" if expected.reason else ""
        if facts.outcome in ("passed", "xpassed"):
            decision, found = Decision("failed", f"{XPASS} {reason}"), KnownFailure.marked(reason)
        elif expected.stage in facts.stages:
            decision, found = Decision("xfailed", reason), None
    return _against_the_list(facts, decision, found)


def _against_the_list(facts: Facts, decision: Decision, found: KnownFailure | None) -> Decision:
    listed = facts.listed
    if listed and listed.stage in facts.unreached and not found:
        return decision
    forms = (found, facts.foretold) if found and listed else ()
    alike = next((one for one in forms if one and listed and one.is_like(listed)), None)
    if alike and listed and facts.is_updating:
        has_moved = alike.worse_than(listed) or listed.worse_than(alike)
        is_current = not has_moved and alike.figures.keys() == listed.figures.keys()
        listed = found = listed if is_current else alike.model_copy(update={"note": listed.note})
    elif alike and listed and (worse := alike.worse_than(listed)):
        return Decision("failed", f"It is a known failure at {listed}\nBut it got worse: {worse}")
    elif alike:
        found = listed  # With the user's note.
    elif facts.is_updating:
        listed = found = found and (facts.foretold or found)
    if found and found is listed:
        excused = Decision("xfailed", f"known failure at {found}")
        decision = Decision("passed") if found.stage == PASSES else excused
    elif listed:
        is_marked = "xfailed" in (decision.outcome, facts.outcome)
        now = "fails, as its own mark expects" if is_marked else "passes"
        now = f"fails at {found}" if found else now
        decision = Decision("failed", f"It is a known failure at {listed}\nBut now it {now}")
    return decision._replace(is_news=True, to_list=found)
