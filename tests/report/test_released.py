"""What b8aceba wrote still serves. Its bundle lacks the ELF and the graphs, which nothing reads."""

import shutil
from pathlib import Path

import pytest

from pytest_executorch import CheckFailed
from pytest_executorch.cli.main import main
from pytest_executorch.report.stored.baseline_file import load_baseline
from pytest_executorch.versions import executorch_series

RELEASED = Path(__file__).parent / "released" / "b8aceba"

pytestmark = pytest.mark.skipif(executorch_series() != (1, 5), reason="they were made with 1.5")


@pytest.fixture
def upgraded(project, corstone):
    """The project that they came from, with this computer's compiler in place of its own."""
    shutil.copy(RELEASED / "suite.py", project.pytester.path / "test_released.py")
    (record, *_), *_ = load_baseline(RELEASED / "baseline.yaml").tests.values()
    for name in ("baseline.yaml", "report.json"):
        text = (RELEASED / name).read_text()
        toolchain = corstone.station.info.toolchain
        (project.pytester.path / name).write_text(text.replace(record.toolchain, toolchain))
    return project


def test_the_baseline_passes_and_says_what_it_did_not_compare(upgraded):
    result = upgraded.gate()
    result.assert_outcomes(passed=3)
    result.stdout.fnmatch_lines(
        [
            "Against *: 3 within thresholds (firmware figures not compared for 3 tests)",
            "*test_conv*: not compared, since this harness's own firmware has changed: flash_*",
        ]
    )
    of_firmware = ["flash_bytes", "ram_bytes", "peak_bytes", "stack_bytes", "cost"]
    assert upgraded.entries["test_conv"]["gate"]["not_compared"] == of_firmware
    assert "own firmware has changed" in upgraded.read("out/report.md")
    assert "own firmware has changed" in upgraded.read("out/report.html")

    upgraded.update()
    assert "Against baseline.yaml: 3 within thresholds" in upgraded.gate().outlines


def test_the_baseline_still_gates_the_programs_own_figures(upgraded):
    source = upgraded.pytester.path / "test_released.py"
    source.write_text(source.read_text().replace("randn(2, 5)", "randn(20, 5)"))
    result = upgraded.gate()
    result.assert_outcomes(passed=2, failed=1)
    result.stdout.fnmatch_lines(["  planned_bytes 96 -> 800 bytes*"])


def test_the_report_compares(upgraded, capsys):
    upgraded.run().assert_outcomes(passed=3)
    capsys.readouterr()
    assert main(["compare", "report.json", "out"]) == 0
    assert "3 within thresholds (firmware figures not compared" in capsys.readouterr().out


def test_the_bundle_replays(host, corstone):
    with pytest.raises(CheckFailed, match=r"(?s)output\['joined'\] of sample 1.*aten::cat\.out"):
        host.replay(RELEASED / "bundle.zip")
    with pytest.raises(CheckFailed, match="but not on ExecuTorch's kernels"):
        corstone.replay(RELEASED / "bundle.zip")
