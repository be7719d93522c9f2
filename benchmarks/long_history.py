"""How long `et-hil history` takes on many large reports, and whether it finds a planted step."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from random import Random

from models import networks
from pytest_executorch import Harness
from pytest_executorch.api import Observer
from pytest_executorch.report.checks import add_check
from pytest_executorch.report.stored.schema import Entry, Report

RUNS, TESTS, STEP_AT = 200, 500, 137
_NOISE = 0.002  # As of cycles on a board.


def real_entry() -> str:
    """DS-CNN's, with its layers and its memory plan, and with gaps for the id and the cost."""
    with Harness("corstone-300") as harness:
        entry = Entry(nodeid="@id", outcome="passed", **vars(harness.station.info))
        harness.observed_by(Observer(lambda one: add_check(entry, one))).check(*networks.ds_cnn())
    stored = entry.model_dump()
    stored["checks"][0]["metrics"]["cost"] = "@cost"
    return json.dumps(stored, indent=1).replace("\n", "\n  ")


def write_reports(folder: Path) -> list[Path]:
    entry, chance = real_entry(), Random(0)
    for run in range(RUNS):
        source = {"commit": f"{run:03}".ljust(40, "a"), "committed_at": run, "is_clean": True}
        entries = []
        for test in range(TESTS):
            cost = chance.gauss(1e6, 1e6 * _NOISE) * (1.04 if test == 7 and run >= STEP_AT else 1)
            entries.append(
                entry.replace("@id", f"t.py::test_{test}").replace('"@cost"', f"{cost:.0f}")
            )
        frame = json.dumps(Report(source=source, tests=[]).model_dump(), indent=1)
        (folder / f"{run}.json").write_text(
            frame.replace('"tests": []', f'"tests": [{",".join(entries)}]')
        )
    return sorted(folder.glob("*.json"))


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        reports = write_reports(Path(name))
        command = [Path(sys.executable).with_name("et-hil"), "history", *reports]
        started = time.perf_counter()
        said = subprocess.check_output(command, cwd=name, text=True, timeout=600)
        seconds, size = time.perf_counter() - started, sum(one.stat().st_size for one in reports)
    print(f"{said}\n{RUNS} reports of {TESTS} tests, {size / 1e6:,.0f} MB in all: {seconds:.1f} s")
    if f"At {STEP_AT}aaaaaaa" not in said:
        sys.exit("the planted step was not found")


if __name__ == "__main__":
    main()
