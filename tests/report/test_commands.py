import io
import json
import re
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest

from pytest_executorch import Layer
from pytest_executorch.cli.main import main
from pytest_executorch.measure.table import Metrics
from pytest_executorch.pte.lifetimes import Lifetime
from pytest_executorch.report.gate import judge
from pytest_executorch.report.stored.baseline_file import load_baseline, update_baseline
from pytest_executorch.report.stored.folder import bundle_name, read_report, write_report
from pytest_executorch.report.stored.schema import (
    BaselineUse,
    Change,
    Check,
    Entry,
    FloatOperator,
    Gate,
    Mismatch,
    Report,
)
from pytest_executorch.report.thresholds import Thresholds

from .samples import NODEID, check, entry, report

RELEASED = Path(__file__).parent / "released"


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(name, *entries, **changes):
    write_report(report(*entries, **changes), Path(name))
    return name


@pytest.mark.parametrize(
    ("new", "status", "said"),
    [
        (entry(), 0, "1 within thresholds"),
        (entry(check(cost=50_000)), 0, "cost 100,000 -> 50,000 instructions"),
        (entry(check(cost=150_000)), 1, f"regressed: {NODEID}"),
        (entry(toolchain="clang"), 0, "not compared, since the toolchain was"),
        (entry(check(planned_bytes=641), toolchain="clang"), 1, "planned_bytes 640 -> 641"),
        (entry(launcher="board"), 1, "not comparable"),
        (entry(outcome="failed", stage="device"), 1, "passed -> failed at stage 'device'"),
        (entry(outcome="failed", stage="baseline"), 0, "1 within thresholds"),
        (entry(outcome="skipped"), 1, "passed -> skipped"),
        (entry(outcome="skipped", launcher="board"), 1, "passed -> skipped"),
        (entry(outcome="xfailed"), 1, "passed -> xfailed"),
        (entry(check(outcome="failed")), 1, "1 passed check -> 0"),
        (entry(check(), check()), 0, "check 2 is new"),
        (entry(nodeid="another"), 1, f"vanished: {NODEID}"),
    ],
)
def test_compare(new, status, said, capsys):
    assert main(["compare", saved("a", entry()), saved("b", new)]) == status
    assert said in capsys.readouterr().out


def test_compare_fails_a_lost_check_and_a_skipped_file_but_not_a_gain(capsys):
    two, one = saved("two", entry(check(), check())), saved("one", entry())
    assert main(["compare", two, one]) == 1
    assert "check 2 has vanished" in capsys.readouterr().out
    assert main(["compare", one, saved("file", skipped_at_collection=["test_models.py"])]) == 1
    assert "passed -> skipped with its file" in capsys.readouterr().out
    skipped = saved("skipped", entry(), entry(nodeid="other", outcome="skipped"))
    both = saved("both", entry(), entry(nodeid="other"))
    assert [main(["compare", skipped, new]) for new in (skipped, both, one)] == [0, 0, 0]


def test_compare_does_not_pass_an_unfinished_run(capsys):
    assert main(["compare", saved("a", entry()), saved("b", entry(), complete=False)]) == 1
    assert "did not finish" in capsys.readouterr().out


def test_compare_takes_a_baselines_thresholds_and_writes_a_report():
    Path("limits.yaml").write_text("format: 1\nthresholds: {cost: 60%}\n")
    both = saved("a", entry()), saved("b", entry(check(cost=150_000)))
    assert main(["compare", *both, "--thresholds=limits.yaml", "--out=c"]) == 0
    assert read_report(Path("c")).tests[0].gate.changes[0].threshold == "60%"


def test_a_test_id_that_the_locale_cannot_spell_is_escaped(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True))
    assert main(["compare", saved("a", entry()), saved("b", entry(), entry(nodeid="é"))]) == 0
    assert b"new: \\xe9" in sys.stdout.buffer.getvalue()


def test_merge_joins_shards_and_their_bundles(capsys):
    failed = entry(check(), nodeid="a.py::t", outcome="failed")
    name = failed.checks[0].bundle = bundle_name(failed, 1)
    saved("one", entry(), baseline=BaselineUse(name="b.yaml", vanished=["gone", "a.py::t"]))
    saved("two", failed, entry(launcher="board"), complete=False)
    Path("two/bundles").mkdir()
    Path("two", name).write_bytes(b"zip")

    assert main(["merge", "one/report.json", "two", "--out=all"]) == 0
    merged = read_report(Path("all"))
    assert [(one.nodeid, one.launcher) for one in merged.tests] == [
        ("a.py::t", "qemu"),
        (NODEID, "board"),
        (NODEID, "qemu"),
    ]
    assert (merged.complete, merged.baseline.vanished) == (False, ["gone"])
    assert Path("all", name).read_bytes() == b"zip"
    assert "test_kws[corstone-300] (board, bundled)" in capsys.readouterr().out


def test_merge_refuses_shards_that_overlap(capsys):
    shards = saved("a", entry(outcome="failed")), saved("b", entry())
    assert main(["merge", *shards, "--out=all"]) == 2
    assert "both hold" in capsys.readouterr().err
    assert not Path("all").exists()


def test_a_report_that_failed_its_gate_becomes_the_baseline(capsys):
    path, slower = Path("baseline.yaml"), entry(check(cost=150_000), toolchain="gcc 14")
    update_baseline(path, [entry(nodeid=name) for name in (NODEID, "wrong", "gone")])
    path.write_text(path.read_text().replace("cost: 2%", "cost: 9%  # Ours."))
    gated = slower.model_copy(update={"outcome": "failed", "stage": "baseline"})
    wrong = entry(check(cost=1), nodeid="wrong", outcome="failed", stage="device")
    saved("ci", gated, wrong, baseline=BaselineUse(name="baseline.yaml", vanished=["gone"]))

    assert main(["baseline", "ci", "--out=baseline.yaml"]) == 0
    assert "Not recorded:\n  wrong: failed" in capsys.readouterr().out
    assert "cost: 9%  # Ours." in path.read_text()
    for one in (slower, entry(nodeid="wrong"), entry(nodeid="gone")):
        assert judge(one, load_baseline(path), is_strict=True) == Gate(status="held")
    assert main(["baseline", "ci", "--out=baseline.yaml", "--drop-vanished"]) == 0
    assert set(load_baseline(path).tests) == {NODEID, "wrong"}


@pytest.mark.parametrize(
    ("tests", "changes", "cause"),
    [
        ([entry()], {"complete": False}, "did not finish"),
        ([entry(outcome="failed", stage="device")], {}, "no passing test"),
        ([entry(check(cost=-1))], {}, "damaged at cost"),
    ],
)
def test_a_report_that_cannot_be_a_baseline_writes_none(tests, changes, cause, capsys):
    assert main(["baseline", saved("ci", *tests, **changes), "--out=baseline.yaml"]) == 2
    assert cause in capsys.readouterr().err
    assert not Path("baseline.yaml").exists()


def test_a_new_report_removes_stale_bundles_and_nothing_else():
    Path("a/bundles").mkdir(parents=True)
    for name in (bundle_name(entry(), 1), "bundles/mine.zip"):
        Path("a", name).touch()
    saved("a", entry())
    assert [path.name for path in Path("a/bundles").iterdir()] == ["mine.zip"]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[:200], "truncated"),
        (lambda text: "[" * 100_000, "not a report.json"),
        (lambda text: "[]", "has no 'format'"),
        (lambda text: text.replace('"format": 1', '"format": 2'), "Upgrade"),
        (lambda text: text.replace("100000", '"many"'), "tests.0.checks.0.metrics.cost"),
        (lambda text: text.replace("100000", "-1"), "damaged at cost"),
        (lambda text: text.replace("40.0", "NaN"), "metrics.sqnr_db"),
        (lambda text: text.replace('"bundle": null', '"bundle": "../a.zip"'), "checks.0.bundle"),
    ],
)
def test_a_damaged_report_is_refused(damage, cause, capsys):
    path = Path(saved("a", entry()), "report.json")
    path.write_text(damage(path.read_text()))
    assert main(["compare", "a", "a"]) == 2
    assert cause in capsys.readouterr().err


def test_keys_from_a_later_release_are_ignored():
    path = Path(saved("a", entry()), "report.json")
    path.write_text(path.read_text().replace('"cost":', '"energy": 3, "cost":'))
    assert read_report(path) == report(entry())


def test_the_released_report_loses_nothing_when_read():
    def holds(now, released):
        if isinstance(released, dict):
            return all(holds(now[key], value) for key, value in released.items())
        if isinstance(released, list):
            return len(now) == len(released) and all(map(holds, now, released))
        return now == released

    path = RELEASED / "report-1.json"
    assert holds(read_report(path).model_dump(), json.loads(path.read_text()))


def test_the_released_baseline_gives_the_released_verdicts_and_an_update_only_marks_its_ends():
    path = Path("baseline.yaml")
    path.write_text(released := (RELEASED / "baseline-1.yaml").read_text())
    gated = [one for one in read_report(RELEASED / "report-1.json").tests if one.gate]
    assert {one.gate.status for one in gated} >= {"regressed", "held", "new"}
    assert [judge(one, load_baseline(path)) for one in gated] == [one.gate for one in gated]
    update_baseline(path, [])
    lines = path.read_text().splitlines()
    marks = [lines.pop(lines.index("format: 1") - 1), lines.pop()]
    assert [mark.partition(":")[0] for mark in marks] == ["needs_end", "end"]
    assert lines == released.splitlines()


@pytest.mark.slow
def test_the_commands_import_neither_torch_nor_pytest():
    script = """
import sys
from pytest_executorch.cli.main import main
assert main(["merge", sys.argv[1], "--out=all"]) == 0
assert main(["compare", sys.argv[1], "all"]) == 0
assert main(["baseline", "all", "--out=baseline.yaml"]) == 0
assert not {"torch", "executorch", "pytest"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, RELEASED / "report-1.json"], check=True)
    assert Path("all/report.html").is_file()


def test_the_reference_names_every_key_and_default_and_its_example_loads():
    text = (Path(__file__).parents[2] / "docs/reference/report-formats.md").read_text()
    parts = (Report, BaselineUse, Entry, Check, FloatOperator, Mismatch, Gate, Change)
    keys = {key for part in parts for key in part.model_fields} | set(vars(Metrics()))
    keys |= {field.name for part in (Layer, Lifetime) for field in fields(part)}
    assert {key for key in keys if f"`{key}`" not in text} == set()
    for metric, threshold in Thresholds():
        assert re.search(rf"^\| `{metric}` .*\| `{threshold.text}` \|$", text, re.MULTILINE)
    Path("example.yaml").write_text(text.partition("```yaml\n")[2].partition("```")[0])
    assert load_baseline(Path("example.yaml")).thresholds.flash_bytes.amount == 1024
