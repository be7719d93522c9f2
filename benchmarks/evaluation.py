"""`hil.evaluate` on 1,000 and 10,000 samples of the digits example: its time and peak memory."""

import subprocess
import sys
import tempfile
from pathlib import Path

from .timing import time_pytest

EXAMPLE = Path(__file__).parents[1] / "examples" / "digits"
MOST_SECONDS, MOST_GROWTH = 20, 0.2

# In a process of its own, since a child's peak memory counts what its parent held.
_PREPARE = """
import sys, torch, digits_data, export_digits
export_digits.main(["--out", f"{sys.argv[1]}/digits.pte"])
torch.save(digits_data.training_and_test_sets()[1].tensors, f"{sys.argv[1]}/held_out.pt")
"""


def main() -> None:
    seconds, peaks = {}, {}
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            [sys.executable, "-c", _PREPARE, folder], cwd=EXAMPLE, check=True, timeout=600
        )
        options = ("--target=corstone-300", "--hil-launcher=qemu", f"--hil-cache={folder}/cache")
        for samples in (1_000, 10_000):
            for state in ("cold", "warm"):
                timing = time_pytest("digits.py", *options, FOLDER=folder, SAMPLES=str(samples))
                seconds[samples] = float(Path(folder, "seconds").read_text())
                peaks[samples] = timing.peak_megabytes
                print(
                    f"{samples:>6,} samples, {state}: evaluate {seconds[samples]:5.1f} s, "
                    f"all of pytest {timing.seconds:5.1f} s, peak {peaks[samples]:.0f} MB",
                    flush=True,
                )
    growth = peaks[10_000] / peaks[1_000] - 1
    print(f"Warm, the peak for 10,000 is {growth:+.1%} from that for 1,000.")
    if seconds[10_000] > MOST_SECONDS or growth > MOST_GROWTH:
        sys.exit(f"The goal is {MOST_SECONDS} s and {MOST_GROWTH:+.0%}.")


if __name__ == "__main__":
    main()
