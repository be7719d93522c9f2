"""Scores, recorded metrics, names and a test's own thresholds, in the gate and the reports."""

import numpy as np
import pytest
import torch

from pytest_executorch import ConfigError
from pytest_executorch.api import Observer
from pytest_executorch.cli.main import main
from pytest_executorch.report.gate import judge
from pytest_executorch.report.recorded import make_recorded
from pytest_executorch.report.stored import baseline_file
from pytest_executorch.report.stored.baseline_file import load_baseline, update_baseline
from pytest_executorch.report.stored.folder import read_report, write_report
from pytest_executorch.report.terminal import render_gate_failure
from pytest_executorch.verify.accuracy.score import ChangedAnswer, Shard

from .samples import baseline, check, entry, report, score
from .test_rendering import every_rendering


def scored(**changes):
    return entry(check(score=score(**changes)))


def recording(value, better="lower", threshold=0, **changes):
    return entry(recorded={"Wakes": make_recorded("Wakes", value, better, threshold)}, **changes)


def reasons(now, recorded):
    gate = judge(now, recorded)
    assert gate.fails
    return [line.strip() for line in render_gate_failure(now, gate).splitlines()[1:-1]]


def test_a_drop_of_top1_fails_with_the_default_thresholds():
    first, *_ = reasons(scored(device=0.78), baseline(scored()))
    assert first == "score_device 0.99 -> 0.78 (-21.2%, threshold 1%)"
    assert judge(scored(device=0.985), baseline(scored())).status == "held"


@pytest.mark.parametrize(
    ("now", "reason"),
    [
        (entry(), "call 1 was hil.evaluate, and is now hil.check"),
        (scored(float=None), "score_float was 0.995, and is now not measured"),
        (scored(metric="top5"), "the metric of check 1 was top1, and is now top5"),
        (scored(samples=20), "the number of samples of check 1 was 200, and is now 20"),
    ],
)
def test_a_score_that_vanishes_or_means_something_else_fails(now, reason):
    assert reasons(now, baseline(scored()))[0] == reason


@pytest.mark.parametrize("checks", [[check()], []], ids=["beside a check", "alone"])
@pytest.mark.parametrize(
    ("now", "status"),
    [
        ((3,), "held"),
        ((4,), "regressed"),
        ((2,), "improved"),
        ((2, "higher"), "regressed"),
        ((4, "lower", 1), "held"),
        ((4, "lower", "30%"), "regressed"),
        ((99, "lower", "off"), "held"),
    ],
)
def test_a_recorded_metric_is_gated(now, status, checks):
    recorded = baseline(recording(3, checks=checks))
    assert judge(recording(*now, checks=checks), recorded).status == status


@pytest.mark.parametrize("checks", [[check()], []], ids=["beside a check", "alone"])
def test_a_recorded_metric_that_vanishes_fails(checks):
    without, with_it = entry(checks=checks), recording(3, checks=checks)
    assert reasons(without, baseline(with_it)) == ["the metric 'Wakes' has vanished"]
    assert judge(with_it, baseline(without)).status == "new"


def test_a_recorded_metric_is_not_one_of_ours_with_the_same_name():
    def costing(value, firmware):
        return entry(recorded={"cost": make_recorded("cost", value, "lower", 0)}, firmware=firmware)

    assert "cost 3 -> 4 (+33.3%, threshold 0)" in reasons(
        costing(4, "a"), baseline(costing(3, "b"))
    )


@pytest.mark.parametrize("value", [3, np.int64(3), torch.tensor([3.0]), np.float32(3)])
def test_any_single_number_can_be_recorded(corstone, value):
    kept = {}
    corstone.observed_by(Observer(on_metric=kept.__setitem__)).record(
        "wakes", value, better="lower"
    )
    assert kept["wakes"].value == 3


@pytest.mark.parametrize(
    ("name", "value", "options", "cause"),
    [
        ("a", float("nan"), {}, "one finite number"),
        ("a", "3", {}, "one finite number"),
        ("a", torch.ones(2), {}, "one finite number"),
        ("a", 3, {"better": "less"}, "'lower' or 'higher'"),
        ("a", 3, {"threshold": -1}, "not a threshold"),
        ("<<", 3, {}, "a name is"),
        ("a\nb", 3, {}, "a name is"),
    ],
)
def test_a_bad_record_is_refused(corstone, name, value, options, cause):
    with pytest.raises(ConfigError, match=cause):
        corstone.record(name, value, **{"better": "lower"} | options)


def test_named_checks_may_move_and_the_others_go_by_their_order():
    small, large, plain = check(name="small", cost=10), check(name="large"), check(cost=500)
    recorded = baseline(entry(small, plain, large))
    assert judge(entry(large, small, plain), recorded).status == "held"
    assert judge(entry(check(name="x"), small, plain, large), recorded).notes == [
        "check 'x' is new"
    ]
    assert reasons(entry(plain, large), recorded) == ["check 'small' has vanished"]
    worse = entry(large, plain, check(name="small", cost=20))
    assert reasons(worse, recorded)[0].startswith("check 'small': cost 10 -> 20")


def test_checks_that_share_a_name_are_all_gated():
    recorded = baseline(entry(check(name="a", cost=10), check(name="a")))
    assert judge(entry(check(name="a", cost=20), check(name="a")), recorded).fails


def test_a_tests_own_threshold_wins_either_way():
    loose = entry(check(cost=105_000), thresholds={"cost": "10%"})
    assert judge(loose, baseline()).status == "held"
    assert judge(entry(check(cost=100_001), thresholds={"cost": "0"}), baseline(cost="off")).fails


def test_the_baseline_file_keeps_them(tmp_path):
    names = ["Wakes", "wakes", "null", "1.0", "a: #b ", "tests"]
    recorded = {name: make_recorded(name, 0.1 * n, "lower", 0) for n, name in enumerate(names)}
    full = entry(check(name="No", score=score(metric="F1()")), recorded=recorded)
    update_baseline(tmp_path / "baseline.yaml", [full])
    assert load_baseline(tmp_path / "baseline.yaml") == baseline(full)


@pytest.mark.parametrize(("limit", "size"), [("MAX_VALUES", 100), ("MAX_BYTES", 2000)])
def test_an_update_never_writes_what_it_cannot_read(tmp_path, monkeypatch, limit, size):
    monkeypatch.setattr(baseline_file, limit, size)
    update_baseline(path := tmp_path / "baseline.yaml", [entry()])
    before = path.read_text()
    with pytest.raises(ConfigError, match=rf"yaml was left as it was.* limit of {size:,} .* own"):
        update_baseline(path, [entry(nodeid=f"t{n}") for n in range(9)])
    assert path.read_text() == before


@every_rendering
def test_scores_stand_side_by_side_with_the_changed_answers(render):
    changed = score(changed=7, changed_answers=(ChangedAnswer(17, 3, 3, None, 8),))
    shown = "".join(render(report(recording(3, checks=[check(score=changed)]))).split())
    assert "FloatQuantizedDeviceChanged" in shown
    assert "top120099.50%98.50%99.00%7" in shown
    assert "sample17(label3,float3,device8)and6more" in shown
    assert "Wakes=3(lowerisbetter)" in shown


def test_compare_gates_them(tmp_path, capsys):
    def status(old, new):
        write_report(report(old), tmp_path / "a")
        write_report(report(new), tmp_path / "b")
        return main(["compare", str(tmp_path / "a"), str(tmp_path / "b")])

    assert status(scored(), scored(device=0.78)) == 1
    assert "score_device 0.99 -> 0.78" in capsys.readouterr().out
    assert status(recording(3), recording(4)) == status(recording(3), entry()) == 1
    loose = scored(device=0.78).model_copy(update={"thresholds": {"score_device": "0.3"}})
    assert status(scored(), loose) == status(recording(3), recording(3)) == 0


def test_merge_puts_shards_together_and_keeps_other_data_apart(tmp_path, capsys):
    parts = [(0, "a", 300, 1.0), (1, "a", 100, 0.6), (1, "b", 100, 0.5)]
    for number, (index, whole, samples, device) in enumerate(parts):
        one = score(shard=Shard(index, 2, whole), samples=samples, device=device)
        write_report(report(entry(check(score=one), nodeid=f"t[{number}]")), tmp_path / f"{number}")
    assert main(["merge", *(f"{tmp_path}/{n}" for n in range(3)), f"--out={tmp_path}/all"]) == 0
    shown = " ".join(capsys.readouterr().out.split())
    assert "(2 of 2 shards) top1 400 99.50% 98.50% 90.00%" in shown
    assert "(1 of 2 shards) top1 100 99.50% 98.50% 50.00%" in shown
    assert read_report(tmp_path / "all").tests[0].checks[0].score.shard == Shard(0, 2, "a")


def test_under_pytest(project):
    source = """
        @pytest.mark.hil_thresholds(planned_bytes="off", peak_bytes="off", cost="900%")
        def test_loose(hil):
            check(hil, SIZE, name="relu")

        def test_wakes(hil):
            hil.record("wakes", SIZE, better="lower")

        def test_lost(hil):
            hil.record("kept", 1, better="lower")
            if SIZE == 4:
                hil.record("lost", 1, better="lower")
        """
    project.write(source.replace("SIZE", "4"))
    project.update("--junitxml=junit.xml").assert_outcomes(passed=3)
    assert 'name="hil.recorded.wakes" value="4"' in project.read("junit.xml")
    assert "name: relu" in project.read("baseline.yaml")
    project.write(source.replace("SIZE", "8"))
    result = project.gate()
    result.assert_outcomes(passed=2, failed=1, errors=1)
    result.stdout.fnmatch_lines_random(["  wakes 4 -> 8 *", "  the metric 'lost' has vanished"])
    moved = project.entries["test_loose"]["gate"]["changes"]
    assert [one["threshold"] for one in moved if one["metric"] == "cost"] == ["900%"]


def test_mistakes_under_pytest(project):
    project.write("""
        def test_twice(hil):
            hil.record("wakes", 1, better="lower")
            hil.record("wakes", 2, better="lower")
        """)
    project.run().stdout.fnmatch_lines(["*'wakes' is recorded twice*"])
    project.write("""
        @pytest.mark.hil_thresholds(costs="9%")
        def test_it(hil): pass
        """)
    project.run().stderr.fnmatch_lines(["*hil_thresholds: unknown metric 'costs'. Did you mean*"])


def test_the_accuracy_stage_under_pytest(project):
    project.write("""
        def evaluate(hil):
            x = torch.rand(5, 4)
            hil.evaluate(nn.ReLU(), [(x, x.argmin(1))], flow="portable", minimum=0.5)

        def test_low(hil):
            evaluate(hil)

        @pytest.mark.hil_xfail("accuracy")
        def test_known(hil):
            evaluate(hil)
        """)
    project.run().assert_outcomes(failed=1, xfailed=1)
    failed = project.entries["test_low"]
    (only,) = failed["checks"]
    assert (failed["stage"], only["bundle"], only["score"]["device"]) == ("accuracy", None, 0)
