"""`et-hil history`, and what a report records for it."""

import json
import subprocess
from dataclasses import replace
from random import Random

import pytest

from pytest_executorch.cli.main import main
from pytest_executorch.device.boards.events import BoardEvent
from pytest_executorch.measure.layers import Layer
from pytest_executorch.report.combine import merge_reports
from pytest_executorch.report.provenance import source_at
from pytest_executorch.report.stored.schema import Recorded, Revision
from tests.support import ROOT

from .samples import CONV, NODEID, check, entry, report

STEP_AT = 12
FIRST = Layer(0, CONV, module="stem", module_type="Conv2d", cost=40_000)


def source(number, is_clean=True):
    return Revision(
        commit=f"c{number:02}".ljust(40, "0"), committed_at=86400 * number, is_clean=is_clean
    )


def nightly_reports():
    """The cost is noisy, and one layer gets 3% of it slower. The .pte grows a little each day."""
    chance = Random(0)
    for number in range(20):
        more = 3000 * (number >= STEP_AT)
        layers = [FIRST, replace(FIRST, index=1, module="head", cost=60_000 + more)]
        cost = round(chance.gauss(100_000 + more, 100))
        figures = check(cost=cost, layers=layers, pte_bytes=5000 + 10 * number, program="same")
        versions = {"executorch": "1.6.0" if more else "1.5.1"}
        yield report(entry(figures), source=source(number), versions=versions)


def write(folder, reports):
    paths = [folder / f"{number}.json" for number, _ in enumerate(reports)]
    for path, one in zip(paths, reports, strict=True):
        path.write_text(one.model_dump_json())
    return paths


@pytest.fixture
def history(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        assert main(["history", *map(str, arguments)]) == status
        return "".join(capsys.readouterr())

    return run


def test_a_step_is_found_at_its_commit_with_its_layer_in_any_order(history, tmp_path):
    lines = history(*reversed(write(tmp_path, [*nightly_reports()]))).splitlines()
    assert lines[0].startswith("20 runs of 1 test, from c000000000 to c190000000: 2 of ")
    assert lines[2:4] == [
        "At c120000000 (1970-01-13), after c110000000",
        "  executorch went from 1.5.1 to 1.6.0",
    ]
    assert lines[4].startswith(f"  {NODEID} on corstone-300 (qemu, bundled): cost ")
    assert "head" in lines[5]
    assert lines[5].endswith("60,000 -> 63,000 (+3,000)")
    assert lines[6:9] == [
        "    the program is the same, byte for byte",
        "",
        "Moved little by little, with no step:",
    ]
    assert "pte_bytes 5,000 -> 5,190 bytes" in lines[9]
    assert (tmp_path / "hil-history.html").exists()


def test_a_failed_run_leaves_a_gap_and_own_metrics_count(history, tmp_path):
    def run(number, outcome, misses):
        recorded = {"misses": Recorded(value=misses, better="lower", threshold="0")}
        return report(entry(outcome=outcome, recorded=recorded), source=source(number))

    said = history(
        *write(tmp_path, [run(0, "passed", 2), run(1, "failed", 99), run(2, "passed", 3)])
    )
    assert "misses 2 -> 3 (+50.0%), since it was last measured at c000000000" in said


def test_unsteady_tests_and_troubled_boards_are_listed(history, tmp_path):
    def run(number, outcome, board, is_clean=True):
        events = [BoardEvent(board, "reset", "no answer")] * (board == "b")
        tested = entry(check(board=board), outcome=outcome)
        return report(tested, source=source(number, is_clean), board_events=events)

    runs = [
        run(0, "passed", "a"),
        run(0, "failed", "b"),
        run(0, "failed", "b"),
        run(1, "passed", "a"),
    ]
    said = history(*write(tmp_path, [*runs, run(1, "failed", "a", is_clean=False)]))
    assert "at c000000000: passed 1 time on a; failed 2 times on b\n\nBoards that" in said
    assert "b: reset (2). The last cause: no answer" in said


def test_reports_of_earlier_releases_and_other_encodings_are_read(history, tmp_path):
    released = ROOT / "tests/report/released"
    old = json.loads((released / "b8aceba/report.json").read_text())
    passed = next(test for test in old["tests"] if test["outcome"] == "passed")
    passed["checks"][0]["metrics"]["pte_bytes"] += 500
    (tmp_path / "later.json").write_text(json.dumps(old), encoding="utf-16")
    said = history(released / "report-1.json", released / "b8aceba", "later.json", "-v")
    assert f"At later.json, after {released / 'b8aceba'}\n  {passed['nodeid']}" in said


def test_bad_input_is_refused_and_no_file_of_the_users_is_replaced(history, tmp_path):
    (good,) = write(tmp_path, [report(entry())])
    (tmp_path / "cut.json").write_text(good.read_text()[:99])
    assert "cut.json is not a report.json, or is truncated" in history(good, "cut.json", status=2)
    assert "no test that ran has 'other'" in history(good, "-k", "other", status=2)
    history(good, "--out", "cut.json", status=2)
    assert len((tmp_path / "cut.json").read_text()) == 99


@pytest.mark.slow
def test_a_report_records_what_was_tested_and_no_remote(project):
    def git(*arguments):
        identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
        return subprocess.check_output(["git", *identity, *arguments], text=True, timeout=60)

    assert source_at(project.pytester.path) is None
    project.write("def test_it(hil): check(hil, 16)")
    git("init", "-q")
    git("remote", "add", "origin", "https://name:secret@example.invalid/x.git")
    git("add", "test_it.py")
    git("commit", "-qm", "First")
    project.run()
    stored = project.report
    assert (stored["source"]["commit"], stored["source"]["is_clean"]) == (
        git("rev-parse", "HEAD").strip(),
        True,
    )
    assert {"executorch", "pytest-executorch"} <= stored["versions"].keys()
    assert len(stored["tests"][0]["checks"][0]["program"]) == 64
    assert "example.invalid" not in project.read("out/report.json")
    project.write("def test_it(hil): pass")
    assert not source_at(project.pytester.path).is_clean


def test_shards_keep_their_commit_only_if_they_share_it():
    def merged(*sources):
        return merge_reports({n: report(source=one) for n, one in enumerate(sources)}).source

    assert merged(source(1), source(1, is_clean=False)) == source(1, is_clean=False)
    assert merged(source(1), source(2)) is merged(source(1), None) is None
