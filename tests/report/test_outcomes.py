"""The sequences of reports that reruns, crashes and subtests make."""

import pytest

from pytest_executorch.plugin.entries import Entries

from .samples import NODEID, check, entry


def phase(when, outcome="passed", of=None, **extra):
    if of:
        extra["hil_entry"] = of.model_copy(update={"outcome": "interrupted"}).model_dump()
    longrepr = None if outcome == "passed" else f"{when} {outcome}"
    return pytest.TestReport(NODEID, ("a.py", 0, ""), {}, outcome, longrepr, when, **extra)


def folded(*reports):
    outcomes = Entries()
    for report in reports:
        outcomes.add(report)
    (only,) = outcomes.entries()
    return only


SETUP, TEARDOWN = phase("setup", of=entry(checks=[])), phase("teardown", of=entry())


def test_the_last_attempt_counts():
    first = phase("teardown", of=entry(check(cost=1), stage="device"))
    only = folded(SETUP, phase("call", "rerun"), first, SETUP, phase("call"), TEARDOWN)
    assert only == entry()


@pytest.mark.parametrize(
    ("reports", "outcome", "message"),
    [
        ([phase("???", "failed")], "failed", "??? failed"),
        ([], "interrupted", None),
        ([phase("call")], "interrupted", None),
        ([phase("call"), phase("teardown", "failed", entry())], "error", "teardown failed"),
        ([phase("call", "failed"), phase("teardown", "failed", entry())], "failed", "call failed"),
        ([phase("call", "failed", context=1), phase("call"), TEARDOWN], "failed", "call failed"),
        ([phase("call", "skipped", context=1), phase("call"), TEARDOWN], "passed", None),
    ],
    ids=["crash", "stopped", "no teardown", "teardown", "both", "subtest", "skipped subtest"],
)
def test_the_final_outcome(reports, outcome, message):
    only = folded(SETUP, *reports)
    assert (only.outcome, only.message, only.launcher) == (outcome, message, "qemu")
