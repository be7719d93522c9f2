"""--hil-baseline and --hil-update-baseline, in whole pytest runs on QEMU."""

import pytest
import torch

from pytest_executorch.measure.table import GAUGES
from pytest_executorch.report.stored.baseline_file import update_baseline

from .samples import entry

TWO_CONVOLUTIONS = """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.stem, self.head = nn.Conv2d(2, 4, 3), nn.Conv2d(4, 4, 3)

            def forward(self, x):
                return self.head(self.stem(x){change})

        def test_net(hil):
            hil.check(Net(), (torch.randn(1, 2, 8, 8).to(memory_format=torch.channels_last),))
"""
KEPT, GONE = (f"test_it.py::{name}[corstone-300]" for name in ("test_kept", "test_gone"))
ELSEWHERE = "test_it.py::test_gone[cortex-m4]"
IN_ANOTHER_FILE = "test_other.py::test_gone[corstone-300]"


def test_two_runs_on_qemu_give_identical_gated_metrics(project):
    project.write(TWO_CONVOLUTIONS.format(change=""))
    project.update().assert_outcomes(passed=1)
    first, text = project.entries["test_net"]["metrics"], project.read("baseline.yaml")
    gated = [name for name in GAUGES if not name.startswith(("score_", "vela_"))]
    assert {name for name in gated if first[name] is None} == {
        "error_abs",
        "npu_cycles",
        "cpu_ops",
        "on_chip_milliseconds",
    }
    project.update().assert_outcomes(passed=1)
    assert project.entries["test_net"]["metrics"] == first
    assert project.read("baseline.yaml") == text


def test_a_convolution_pushed_back_to_float_fails_the_gate_although_outputs_match(project):
    project.write(TWO_CONVOLUTIONS.format(change=""))
    project.update().assert_outcomes(passed=1)
    before = project.read("baseline.yaml")

    project.write(TWO_CONVOLUTIONS.format(change=".contiguous()"))
    result = project.gate()
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(
        [
            "stage 'baseline': worse than the baseline, on corstone-300 (qemu, bundled)",
            "  float_ops 0 -> 1 (+1, threshold 0)",
            "    now in float: aten::convolution.out from module 'head' (Conv2d)*channels-last*",
        ]
    )
    test = project.entries["test_net"]
    assert (test["stage"], test["checks"][0]["outcome"]) == ("baseline", "passed")
    assert "module 'head'" in project.read("out/report.md")
    assert project.read("baseline.yaml") == before

    project.update().assert_outcomes(passed=1)
    project.gate().assert_outcomes(passed=1)


def test_a_check_in_a_fixtures_teardown_is_gated(project):
    source = """
        @pytest.fixture
        def afterwards(hil):
            yield
            check(hil, {size})

        def test_late(hil, afterwards): check(hil)
    """
    project.write(source.format(size=4))
    project.update().assert_outcomes(passed=1)
    project.gate().assert_outcomes(passed=1)
    project.write(source.format(size=8))
    project.gate().assert_outcomes(passed=1, errors=1)
    assert project.entries["test_late"]["stage"] == "baseline"
    project.write("def test_late(hil): check(hil)")
    project.gate().assert_outcomes(passed=1, errors=1)
    assert "check 2 has vanished" in project.entries["test_late"]["message"]


def test_another_toolchain_does_not_pass_as_if_gated(project):
    project.write("def test_kept(hil): check(hil)")
    project.update()
    text = project.read("baseline.yaml").replace("toolchain: ", "toolchain: not ")
    project.baseline_path.write_text(text)
    result = project.gate()
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines(["*not compared, since the toolchain was not *stack_bytes, cost"])
    project.gate("--hil-strict").assert_outcomes(failed=1)
    assert project.entries["test_kept"]["gate"]["status"] == "unlike"


@pytest.fixture
def stale(project):
    """A project whose baseline holds tests that it no longer has."""
    entries = [entry(nodeid=name) for name in (KEPT, GONE, IN_ANOTHER_FILE)]
    update_baseline(project.baseline_path, [*entries, entry(nodeid=ELSEWHERE, target="cortex-m4")])
    project.write("def test_kept(hil): pytest.skip('not today')\ndef test_plain(): pass")
    return project


def test_vanished_tests_are_listed_and_only_an_update_drops_them(stale):
    before = stale.recorded
    result = stale.gate()
    assert (result.ret, stale.recorded) == (1, before)  # Its only test is skipped.
    assert stale.report["baseline"]["vanished"] == [GONE, IN_ANOTHER_FILE]
    assert f"  vanished: {GONE}" in result.outlines
    stale.update()
    assert stale.recorded == [ELSEWHERE, KEPT]


@pytest.mark.parametrize(
    "arguments",
    [
        ["-k", "kept"],
        ["-m", "not skip"],
        ["test_it.py::test_plain"],
        ["--deselect=test_it.py::test_plain"],
        ["--last-failed"],
        ["--collect-only"],
        ["--setup-only"],
        ["no_such_file.py"],
    ],
    ids=" ".join,
)
def test_a_partial_run_drops_nothing(stale, arguments):
    before = stale.read("baseline.yaml")
    stale.update(*arguments)
    assert stale.read("baseline.yaml") == before


@pytest.mark.parametrize(
    ("source", "arguments"),
    [
        ("pytest.importorskip('not_installed')", []),
        ("def test_gone(hil): pass", ["--ignore=test_other.py"]),
        ("def test_gone(hil): pass", ["test_it.py"]),
    ],
    ids=["skipped", "ignored", "not asked for"],
)
def test_a_file_that_was_not_collected_keeps_its_entries(stale, source, arguments):
    stale.write(source, "test_other.py")
    assert stale.update(*arguments).ret == 0
    assert stale.report["skipped_at_collection"] == ([] if arguments else ["test_other.py"])
    assert stale.recorded == [ELSEWHERE, KEPT, IN_ANOTHER_FILE]


@pytest.mark.parametrize(
    ("source", "outcomes", "complete"),
    [
        ("def test_kept(hil): assert not check(hil)", ["failed"], True),
        ("def test_kept(hil): raise KeyboardInterrupt", ["interrupted"], False),
        ("def test_kept(hil): pytest.exit('enough', returncode=0)", ["interrupted"], False),
        ("import not_installed", [], False),
    ],
    ids=["failed", "interrupted", "exited", "collection error"],
)
def test_a_failed_or_interrupted_run_changes_nothing(stale, source, outcomes, complete):
    before = stale.read("baseline.yaml")
    stale.write(source)
    stale.update()
    assert stale.read("baseline.yaml") == before
    assert [test["outcome"] for test in stale.report["tests"]] == outcomes
    assert stale.report["complete"] is complete


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--hil-baseline=absent.yaml"], "there is no baseline *absent.yaml*--hil-update-baseline"),
        (["--hil-update-baseline"], "--hil-update-baseline needs a file*"),
        (["--hil-baseline=bad.yaml", "--hil-update-baseline"], "*bad.yaml:2: unknown key*"),
    ],
)
def test_usage_errors(project, arguments, message):
    project.pytester.makefile(".yaml", bad="format: 1\ntest: {}\n")
    result = project.run(*arguments)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines([f"ERROR: {message}"])


def test_under_xdist_the_controller_needs_no_torch(stale, corstone):
    program = corstone.compile(torch.nn.ReLU(), (torch.ones(4),), flow="portable")
    (stale.pytester.path / "relu.pte").write_bytes(program.pte)
    stale.write("""
        @pytest.mark.xdist_group("bench")
        def test_kept(hil): hil.run("relu.pte", (torch.ones(4),))
    """)
    stale.pytester.makeconftest("""
        import sys

        def pytest_terminal_summary(terminalreporter):
            terminalreporter.line(f"torch imported: {'torch' in sys.modules}")
    """)
    result = stale.run_apart(
        "-n1", "--dist=loadgroup", "--hil-baseline=baseline.yaml", "--hil-update-baseline"
    )
    result.assert_outcomes(passed=1)
    assert "torch imported: False" in result.outlines
    assert stale.recorded == [ELSEWHERE, KEPT]
    assert stale.entries["test_kept"]["gate"]["status"] == "unlike"
    stale.gate().stdout.fnmatch_lines(["Against baseline.yaml: 1 within thresholds"])
