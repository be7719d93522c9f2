"""examples/digits, as docs/how-to/accuracy.md takes a user through it."""

import importlib
import shutil

from pytest_executorch import Program
from pytest_executorch.frontend.inputs.randomness import seeded
from tests.end_to_end.documents import blocks
from tests.support import ROOT

EXAMPLE = ROOT / "examples" / "digits"


def test_swapping_two_classes_fails_by_the_baseline_alone(project, monkeypatch):
    def export(*options):
        with seeded(0):
            importlib.import_module("export_digits").main(["--out=digits.pte", *options])

    monkeypatch.syspath_prepend(EXAMPLE)
    for name in ("test_digits.py", "pytest.ini"):
        shutil.copy(EXAMPLE / name, name)
    export()
    method = Program.load("digits.pte").method()
    assert [one.dtype for one in (*method.inputs, *method.outputs)] == ["int8", "int8"]
    assert method.inputs[0].planned_offset is None
    project.update().assert_outcomes(passed=1)
    score = project.entries["test_top1"]["checks"][0]["score"]
    assert score["samples"] >= 500
    assert score["device"] > 0.95
    project.gate("--hil-strict", cross_check=True).assert_outcomes(passed=1)

    export("--swap", "3", "8")
    project.gate().assert_outcomes(failed=1)
    failed = project.entries["test_top1"]
    worse = [one["metric"] for one in failed["gate"]["changes"] if one["verdict"] == "regressed"]
    assert (failed["stage"], worse) == ("baseline", ["score_device"])


def test_the_page_shows_the_example_and_the_script_stands_alone():
    assert ("py", (EXAMPLE / "test_digits.py").read_text()) in blocks(
        ROOT / "docs/how-to/accuracy.md"
    )
    assert "pytest_executorch" not in (EXAMPLE / "export_digits.py").read_text()
