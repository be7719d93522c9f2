"""A gate that compared nothing fails, and so does one that would excuse another program."""

import re
from pathlib import Path

import pytest
import torch
from torch import nn

from pytest_executorch import Layer
from pytest_executorch.api import Observer
from pytest_executorch.cli.main import main
from pytest_executorch.report.checks import add_check
from pytest_executorch.report.gate import judge
from pytest_executorch.report.stored.baseline_file import update_baseline
from pytest_executorch.report.stored.folder import read_report, write_report
from pytest_executorch.report.summary import UNCOMPARED_TITLE
from pytest_executorch.report.terminal import render_gate_failure

from .samples import CONV, baseline, check, entry, report

OLD = "def test_old(hil): hil.record('wakes', 1, better='lower')\n"
NEW = OLD.replace("old", "new")


@pytest.fixture
def recorded(project):
    """Its baseline holds tests/test_it.py::test_old."""
    project.pytester.mkdir("tests")
    project.write(OLD, "tests/test_it.py")
    assert project.update().ret == 0
    return project


@pytest.mark.parametrize("arguments", [[], ["-k", "old"], ["test_it.py::test_old"]], ids=str)
def test_a_run_from_another_folder_fails_and_names_the_root(recorded, monkeypatch, arguments):
    monkeypatch.chdir("tests")
    result = recorded.run("--hil-baseline=../baseline.yaml", *arguments)
    assert result.ret == 1
    for text in (result.stdout.str(), recorded.read("tests/out/report.md")):
        assert f"root folder is {Path.cwd()}." in text
    assert UNCOMPARED_TITLE in recorded.read("tests/out/report.html")
    assert recorded.run("--hil-baseline=../baseline.yaml", "--rootdir=..", *arguments).ret == 0


@pytest.mark.parametrize(
    ("source", "arguments", "said"),
    [
        ("", [], "No test that is recorded for corstone-300 ran"),
        ("", ["-k", "new"], "No test that is recorded for corstone-300 ran"),
        ("def test_old(hil): pytest.skip()", [], "gave figures: 1 skipped"),
        ("def test_old(hil): pytest.xfail()", [], "gave figures: 1 xfailed"),
        ("pytest.importorskip('not_installed')", [], "is recorded for corstone-300 ran"),
        (f"{OLD}def test_plain(): pass", ["-k", "plain"], "gave figures: it has none"),
    ],
    ids=["renamed", "renamed and chosen", "skipped", "xfailed", "file skipped", "no hil test"],
)
def test_a_run_that_compares_nothing_fails(recorded, source, arguments, said):
    recorded.write(source, "tests/test_it.py")
    recorded.write(NEW, "tests/test_more.py")
    result = recorded.gate(*arguments)
    assert result.ret == 1
    assert said in result.stdout.str()
    assert recorded.update(*arguments).ret == 0


@pytest.mark.parametrize(
    "arguments",
    [
        ["-k", "new"],
        ["-k", "new", "--hil-strict"],
        ["tests/test_it.py::test_new"],
        ["tests/test_more.py"],
        ["--ignore=tests/test_it.py"],
        ["--collect-only"],
    ],
    ids=" ".join,
)
def test_a_run_may_ask_for_new_tests_alone(recorded, arguments):
    recorded.write(OLD + NEW, "tests/test_it.py")
    recorded.write(NEW, "tests/test_more.py")
    assert recorded.gate(*arguments).ret == 0


def test_each_target_is_held_to_its_own_records(recorded):
    assert recorded.gate(target="cortex-m4").ret == 0
    assert recorded.gate("--hil-strict", target="cortex-m4").ret == 1
    assert recorded.gate("--hil-strict", "--hil-target=cortex-m4").ret == 0
    update_baseline(recorded.baseline_path, [entry(nodeid="gone.py::t", target="cortex-m4")])
    assert recorded.gate("--hil-target=cortex-m4").ret == 1
    assert recorded.update("--hil-target=cortex-m4").ret == 0
    assert recorded.gate("--hil-target=cortex-m4").ret == 0


def test_an_empty_baseline_gates_nothing(recorded):
    recorded.baseline_path.write_text("format: 1\n")
    assert recorded.gate().ret == 1


@pytest.mark.parametrize(("source", "status"), [(NEW, 1), (OLD + NEW, 0)], ids=["gone", "left out"])
def test_the_controller_of_xdist_knows_what_was_left_out(recorded, source, status):
    recorded.write(source, "tests/test_it.py")
    result = recorded.run("-n1", "--hil-baseline=baseline.yaml", "-k", "new")
    result.assert_outcomes(passed=1)
    assert result.ret == status


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ([entry()], []),
        ([], [entry()]),
        ([], []),
        ([entry()], [entry(nodeid="moved")]),
        ([entry()], [entry(nodeid="elsewhere", target="cortex-m4")]),
        ([entry(outcome="failed")], [entry(outcome="failed")]),
        ([entry(outcome="skipped")], [entry()]),
        ([entry(checks=[])], [entry(checks=[])]),
    ],
)
def test_a_comparison_of_nothing_fails_and_a_merge_keeps_why(
    old, new, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    write_report(report(*old), Path("old"))
    write_report(report(*new), Path("new"))
    assert main(["compare", "old", "new", "--out=compared"]) == 1
    assert UNCOMPARED_TITLE in capsys.readouterr().out
    assert main(["merge", "compared", "--out=merged"]) == 0
    assert read_report(Path("merged")).baseline.uncompared


def conv(module="stem", live_bytes=64, weight_bytes=32):
    return [Layer(0, CONV, module=module, live_bytes=live_bytes, weight_bytes=weight_bytes)]


@pytest.mark.parametrize("upgrade", [{"firmware": "next"}, {"toolchain": "clang"}], ids=str)
@pytest.mark.parametrize(
    ("held", "now", "is_same"),
    [
        ({"shapes": "a"}, {"shapes": "a", "pte_bytes": 524289}, True),
        ({"shapes": "a"}, {"shapes": "b"}, False),
        ({"layers": conv()}, {"shapes": "a", "layers": conv("renamed")}, True),
        ({"layers": conv()}, {"shapes": "a", "layers": conv(live_bytes=32)}, False),
        ({"layers": conv()}, {"shapes": "a", "layers": conv(weight_bytes=64)}, False),
        ({}, {"shapes": "a", "layers": conv()}, True),
        ({}, {"shapes": "a", "calls": {CONV: 30}}, False),
        ({}, {"shapes": "a", "planned_bytes": 320}, False),
        ({}, {"shapes": "a", "pte_bytes": 524289}, False),
    ],
)
def test_only_the_recorded_program_is_excused(upgrade, held, now, is_same):
    before, after = baseline(entry(check(**held))), entry(check(cost=999_999, **now), **upgrade)
    gate = judge(after, before)
    assert gate.status == ("held" if is_same else "unlike")
    assert ("other operators or shapes" in render_gate_failure(after, gate)) != is_same
    assert judge(after, before, is_strict=True).fails
    assert not judge(after, before.updated([after]), is_strict=True).fails


def test_figures_that_are_not_gated_need_no_excuse():
    off = dict.fromkeys(("flash_bytes", "ram_bytes", "stack_bytes", "cost"), "off")
    deeper = entry(check(calls={CONV: 30}), toolchain="clang")
    assert judge(deeper, baseline(**off), is_strict=True).status == "held"


def test_a_deeper_model_fails_after_an_upgrade(project):
    source = """
        @pytest.mark.hil_thresholds(pte_bytes="off", planned_bytes="off")
        def test_net(hil):
            hil.check(nn.Sequential(*[nn.Tanh()] * {}), (torch.randn(8),), flow="portable")
    """
    project.write(source.format(2))
    project.update()
    text = re.sub(r"firmware: .*", "firmware: older", project.read("baseline.yaml"))
    project.baseline_path.write_text(text)
    project.gate().assert_outcomes(passed=1)
    project.write(source.format(30))
    result = project.gate()
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*Update the baseline*aten::tanh.out: 2 -> 30 calls*"])


def test_the_digest_follows_the_shapes_and_not_the_weights(corstone):
    def shapes(kernel, image):
        found = entry(checks=[])
        harness = corstone.observed_by(Observer(lambda verdict: add_check(found, verdict)))
        model = nn.Conv2d(1, 1, kernel, padding=[size // 2 for size in kernel])
        harness.check(model, (torch.randn(1, 1, *image),), flow="portable")
        return found.checks[0].shapes

    first = shapes((1, 3), (4, 4))
    assert shapes((1, 3), (4, 4)) == first
    assert len({first, shapes((3, 1), (4, 4)), shapes((1, 3), (2, 8))}) == 3
