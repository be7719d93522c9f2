import pytest

from pytest_executorch.plugin.markers import ExpectedFailure
from pytest_executorch.plugin.outcome import Facts, decide
from pytest_executorch.report.stored.known_failures import KnownFailure

CAT = KnownFailure(stage="device", cause="3 differ: aten::cat.out")
NOTED = KnownFailure(stage="device", cause="7 differ: aten::cat.out", note="mine")
ADD = KnownFailure(stage="device", cause="3 differ: aten::add.out")
UNMET = KnownFailure.marked("expected to fail at stage 'device'")

PASSED, SKIPPED = {"outcome": "passed"}, {"outcome": "skipped"}
FAILED = {"outcome": "failed", "stages": ["device"], "failure": CAT}
MARKED = {"expected": ExpectedFailure("device", "")}
UNREACHED = {"unreached": ("device",)}
UNTOUCHED = "the file keeps what it has"


@pytest.mark.parametrize(
    ("facts", "outcome", "to_list"),
    [
        (PASSED, None, None),
        (FAILED, None, CAT),
        (SKIPPED | MARKED | {"listed": CAT}, None, UNTOUCHED),
        # Nothing excuses a refusal, the bench or the gate.
        (PASSED | {"refusal": "weak"}, "failed", UNTOUCHED),
        ({"outcome": "xfailed", "refusal": "weak"}, "failed", UNTOUCHED),
        (FAILED | MARKED | {"refusal": "weak"}, "failed", UNTOUCHED),
        (FAILED | {"refusal": "weak", "listed": CAT, "is_updating": True}, "failed", UNTOUCHED),
        (FAILED | MARKED | {"is_bench_or_gate": True, "listed": CAT}, None, UNTOUCHED),
        ({"outcome": "xfailed", "is_bench_or_gate": True}, "failed", UNTOUCHED),
        (FAILED | MARKED | {"is_call": False, "listed": CAT}, None, UNTOUCHED),
        # The marker.
        (FAILED | MARKED, "xfailed", None),
        (FAILED | MARKED | {"stages": ["lower"]}, None, CAT),
        (PASSED | MARKED, "failed", UNMET),
        ({"outcome": "xpassed"} | MARKED, "failed", UNMET),
        (PASSED | MARKED | UNREACHED, None, None),
        # The file.
        (FAILED | {"listed": NOTED}, "xfailed", NOTED),
        (FAILED | {"listed": ADD}, "failed", CAT),
        (PASSED | {"listed": CAT}, "failed", None),
        (PASSED | {"listed": CAT} | UNREACHED, None, UNTOUCHED),
        (FAILED | MARKED | {"listed": CAT}, "failed", None),
        (PASSED | MARKED | {"listed": UNMET}, "passed", UNMET),
        (FAILED | {"listed": ADD, "is_updating": True}, "xfailed", CAT),
        (PASSED | {"listed": CAT, "is_updating": True}, None, None),
    ],
)
def test_the_outcome(facts, outcome, to_list):
    decision = decide(Facts(**facts))
    assert decision.outcome == outcome
    assert (decision.to_list if decision.is_news else UNTOUCHED) == to_list
