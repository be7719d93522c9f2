"""Trains the digits example from other seeds, and holds each against the first one's baseline."""

import subprocess
import sys
import tempfile
from pathlib import Path

from pytest_executorch.report.gate import judge
from pytest_executorch.report.stored.baseline import FORMAT, Baseline
from pytest_executorch.report.stored.folder import read_report
from pytest_executorch.report.stored.schema import Entry

RETRAININGS = 20
EXAMPLE = Path(__file__).parents[1] / "examples" / "digits"
TESTS = f"""
import pytest
import torch
from digits_data import training_and_test_sets
from export_digits import fit, main, network

RUNS = [*range({RETRAININGS + 1}), "swapped"]
DATA, HELD_OUT = training_and_test_sets()


@pytest.mark.parametrize("run", RUNS)
def test_program(hil, tmp_path, run):
    words = ["--swap", "3", "8"] if run == "swapped" else ["--seed", str(run)]
    main(["--out", str(tmp_path / "digits.pte"), *words])
    hil.evaluate(tmp_path / "digits.pte", HELD_OUT)


@pytest.mark.parametrize("run", RUNS[:-1])
def test_model(hil, run):
    torch.manual_seed(run)
    fit(model := network(), DATA, epochs=15, rate=0.01)
    images = [(one[None].to(memory_format=torch.channels_last),) for one in DATA[:100][0]]
    hil.evaluate(model.eval(), HELD_OUT, inputs=images[0], calibration=images)
    hil.check(model, images[0], calibration=images)
"""


def regressed(entry: Entry, first: Entry) -> set[str]:
    gate = judge(
        entry.model_copy(update={"nodeid": first.nodeid}), Baseline(format=FORMAT).updated([first])
    )
    assert gate
    return {one.metric for one in gate.changes if one.verdict in ("regressed", "unlike")}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "test_it.py").write_text(TESTS)
        options = [
            "-q",
            "-n2",
            "--target=corstone-300",
            "--hil-report=out",
            f"-opythonpath={EXAMPLE}",
        ]
        subprocess.run(
            [sys.executable, "-m", "pytest", *options], cwd=folder, check=True, timeout=1800
        )
        entries = read_report(Path(folder, "out")).tests
    is_right = True
    for kind in ("program", "model"):
        runs = {one.nodeid: one for one in entries if f"test_{kind}[" in one.nodeid}
        first = next(
            one for name, one in runs.items() if name.endswith(("-0]", "[0-corstone-300]"))
        )
        swapped = [one for name, one in runs.items() if "swapped" in name]
        others = [one for one in runs.values() if one is not first and one not in swapped]
        failing = [
            {m for m in regressed(one, first) if not m.startswith("score")} for one in others
        ]
        print(f"As a {kind}, {failing.count(set())} of {len(others)} pass but for the score.")
        for one in swapped:
            print(f"With two classes swapped, these regress: {sorted(regressed(one, first))}")
        is_right &= not any(failing) and all(regressed(one, first) for one in swapped)
    for number, name in enumerate(("evaluate", "check")):
        ratios = [one.checks[number].metrics.sqnr_db for one in runs.values()]
        print(f"The SQNR of {name} is {min(ratios):.1f} to {max(ratios):.1f} dB.")
    drops = [one.checks[0].score.float - one.checks[0].score.device for one in runs.values()]
    print(f"The device loses {min(drops):.2%} to {max(drops):.2%} against the float model.")
    sys.exit(not is_right)


if __name__ == "__main__":
    main()
