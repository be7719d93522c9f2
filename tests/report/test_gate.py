import pytest

from pytest_executorch.measure.table import GAUGES
from pytest_executorch.report.gate import judge
from pytest_executorch.report.stored.schema import FloatOperator
from pytest_executorch.report.terminal import render_gate_failure

from .samples import CONV, baseline, check, entry


def test_the_same_figures_hold():
    gate = judge(entry(), baseline())
    assert (gate.status, gate.changes, gate.fails) == ("held", [], False)


@pytest.mark.parametrize("metric", GAUGES)
def test_every_gated_metric_regresses_and_improves(metric):
    better, worse = entry(check(**{metric: 100})), entry(check(**{metric: 200}))
    if metric == "sqnr_db" or metric.startswith("score_"):
        better, worse = worse, better
    thresholds = {"unread_bytes": "1%"}  # It is off by default.
    gate = judge(worse, baseline(better, **thresholds))
    assert gate.fails
    assert [(change.metric, change.verdict) for change in gate.changes] == [(metric, "regressed")]
    assert judge(better, baseline(worse, **thresholds)).status == "improved"


def test_operators_that_move_to_the_npu_are_an_improvement():
    fewer, more = (entry(check(vela_npu_ops=npu, cpu_ops=10 - npu)) for npu in (5, 8))
    assert judge(more, baseline(fewer)).status == "improved"
    assert {change.verdict for change in judge(fewer, baseline(more)).changes} == {"regressed"}


def test_a_record_from_before_velas_estimates_still_holds():
    calls = {"EthosUBackend": 1}
    now = entry(check(calls=calls, cpu_ops=2, vela_cycles=500))
    gate = judge(now, baseline(entry(check(calls=calls))))
    assert (gate.status, gate.changes) == ("held", [])
    assert "recorded without Vela's estimates" in gate.notes[0]


@pytest.mark.parametrize(
    ("threshold", "cost", "status"),
    [
        ("2%", 102_000, "held"),
        ("2%", 102_001, "regressed"),
        ("2 %", 97_999, "improved"),
        ("0", 100_001, "regressed"),
        ("1K", 101_024, "held"),
        ("0x400", 101_025, "regressed"),
        ("OFF", 900_000, "held"),
    ],
)
def test_thresholds(threshold, cost, status):
    assert judge(entry(check(cost=cost)), baseline(cost=threshold)).status == status


def test_a_share_of_zero_allows_nothing():
    assert judge(entry(check(float_ops=1)), baseline(float_ops="50%")).fails


def test_a_failure_names_the_metric_the_values_and_the_operators():
    found = FloatOperator(operator="aten::convolution.out", origin="head", reason="contiguous")
    costs = {CONV: 60_000, "aten::convolution.out": 80_000, "EthosUBackend": 10_000}
    now = entry(check(cost=150_000, cost_by_operator=costs, float_ops=1, float_operators=[found]))
    assert render_gate_failure(now, judge(now, baseline())).splitlines()[1:-1] == [
        "  float_ops 0 -> 1 (+1, threshold 0)",
        "    now in float: aten::convolution.out from head: contiguous",
        "  cost 100,000 -> 150,000 instructions (+50.0%, threshold 2%)",
        "    aten::convolution.out: 0 -> 80,000 (+80,000)",
        f"    {CONV}: 90,000 -> 60,000 (-30,000)",
    ]


@pytest.mark.parametrize(
    ("now", "named"),
    [
        (entry(launcher="board"), "ran on (board, bundled)"),
        (entry(runtime="executorch"), "ran on (qemu, executorch)"),
        (entry(check(cost_unit="cycles")), "was instructions, and is now cycles"),
        (entry(check(cost=None)), "was instructions, and is now none"),
        (entry(check(flow="portable")), "was cortex-m, and is now portable"),
        (entry(check(kind="run")), "was hil.check, and is now hil.run"),
        (entry(checks=[]), "now makes none"),
        (entry(check(sqnr_db=None)), "sqnr_db was 40 dB, and is now not measured"),
    ],
)
def test_unlike_things_fail_until_they_are_recorded(now, named):
    gate = judge(now, baseline())
    assert (gate.status, gate.fails) == ("unlike", True)
    assert named in render_gate_failure(now, gate)
    again = judge(now, baseline().updated([now]))
    assert again is None or again.status == "held"


def test_each_launcher_is_held_against_its_own_record():
    on_board = entry(check(cost=7, cost_unit="cycles"), launcher="board")
    both = baseline().updated([on_board])
    assert [judge(one, both).status for one in (entry(), on_board)] == ["held", "held"]


def test_an_fvps_cpu_cycles_are_never_gated_but_its_npus_are():
    def on_fvp(**metrics):
        return entry(check(cost_unit="cycles", **metrics), launcher="fvp")

    recorded = baseline(on_fvp(cost=100, npu_cycles=100))
    assert judge(on_fvp(cost=900, npu_cycles=100), recorded).changes == []
    assert judge(on_fvp(cost=100, npu_cycles=900), recorded).fails


def test_every_check_of_a_test_is_gated():
    now = entry(check(), check(stack_bytes=9000))
    gate = judge(now, baseline(entry(check(), check())))
    assert render_gate_failure(now, gate).splitlines()[1:-1] == [
        "  check 2: stack_bytes 2,000 -> 9,000 bytes (+350.0%, threshold 5%)",
        "  the program calls the same operators as before",
    ]


def test_new_tests_and_new_and_vanished_checks_are_told():
    two = entry(check(), check())
    assert judge(entry(nodeid="other"), baseline()).status == "new"
    assert judge(entry(nodeid="other", checks=[]), baseline()) is None
    assert judge(two, baseline()).notes == ["check 2 is new"]
    lost = judge(entry(), baseline(two))
    assert (lost.notes, lost.fails) == (["check 2 has vanished"], True)


def test_interrupts_in_a_users_firmware_fail_no_gate():
    def status(now, **keys):
        before = entry(check(application="a", program="p", stack_bytes=2092))
        return judge(entry(now, **keys), baseline(before), is_strict=True).status

    interrupted = {"stack_bytes": 2712, "cost": 110_000, "program": "p"}
    assert status(check(application="a", **interrupted)) == "held"
    assert status(check(application="b", **interrupted)) == "regressed"
    deeper = check(application="b", program="p", stack_bytes=2712)
    assert status(deeper) == "held"
    assert status(deeper, thresholds={"stack_bytes": "5%"}) == "regressed"
