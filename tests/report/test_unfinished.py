"""A run that does not reach its end leaves nothing that looks as if it had."""

import signal

import pytest

from pytest_executorch.cli.main import main
from pytest_executorch.report.stored.baseline_file import update_baseline
from pytest_executorch.report.stored.folder import write_report

from .samples import entry, report


@pytest.fixture
def green(project):
    """A project whose last run passed."""
    write_report(report(entry()), project.pytester.path / "out")
    update_baseline(project.baseline_path, [entry()])
    return project


def reports_of(project):
    return sorted(path.name for path in project.pytester.path.glob("out/report.*"))


def test_a_worker_that_dies_leaves_the_run_incomplete_and_the_baseline_alone(green):
    before = green.baseline_path.stat().st_ino
    green.pytester.makepyfile("import os\ndef test_dies(): os._exit(1)\ndef test_later(): pass")
    result = green.run(
        *("-n1", "--max-worker-restart=0", "--hil-baseline=baseline.yaml", "--hil-update-baseline")
    )
    assert (green.report["complete"], green.baseline_path.stat().st_ino) == (False, before)
    assert "The baseline was left as it was." in result.outlines


def test_tests_that_another_plugin_never_ran_leave_it_incomplete(green):
    green.pytester.makeconftest("""
        def pytest_runtest_protocol(item):
            return True if item.name == "test_last" else None
    """)
    green.write("def test_first(): pass\ndef test_last(): pass")
    assert green.run().ret == pytest.ExitCode.OK
    assert green.report["complete"] is False


def test_a_run_that_is_terminated_leaves_no_report(green):
    green.pytester.makepyfile("import signal\ndef test_it(): signal.raise_signal(signal.SIGTERM)")
    assert green.run_apart().ret == -signal.SIGTERM
    assert reports_of(green) == []


def test_so_does_one_that_is_refused_but_a_listing_keeps_it(green):
    for listing in ("--collect-only", "--fixtures", "--markers", "--setup-plan", "--help"):
        green.run(listing)
    assert reports_of(green) == ["report.html", "report.json", "report.md"]
    assert green.run(target="no-such-target").ret == pytest.ExitCode.USAGE_ERROR
    assert reports_of(green) == []


@pytest.mark.parametrize("command", ["compare", "merge"])
def test_so_does_a_command_that_fails_unless_the_report_is_its_input(green, command):
    assert main([command, "out/report.json", "absent", "--out=out"]) == 2
    assert len(reports_of(green)) == 3
    assert main([command, "absent", "absent", "--out=out"]) == 2
    assert reports_of(green) == []
