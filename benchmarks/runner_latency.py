"""The time to link a runner from cached objects, and to launch it and run a small model."""

import shutil
import statistics
import tempfile
import time
from collections.abc import Callable

from models.known_faults import CASES
from pytest_executorch import Harness
from pytest_executorch.cache import Cache
from pytest_executorch.firmware.builder import Builder
from pytest_executorch.firmware.bundled import BundledRuntime

ROUNDS = 20


def report(label: str, action: Callable[[], object]) -> None:
    seconds = []
    for _ in range(ROUNDS):
        started = time.perf_counter()
        action()
        seconds.append(time.perf_counter() - started)
    print(f"{label:<26} median {statistics.median(seconds):.3f} s, worst {max(seconds):.3f} s")


def main() -> None:
    model, inputs = CASES["control_conv_relu"]()
    with tempfile.TemporaryDirectory() as cache:
        harness = Harness("corstone-300", launcher="qemu", cache_dir=cache)
        program = harness.check(model, inputs).program
        builder = Builder(harness.target, BundledRuntime(), Cache(cache))
        linked = builder.image(program, program.method(), "semihosting").elf.parent

        def link() -> None:
            shutil.rmtree(linked)
            builder.image(program, program.method(), "semihosting")

        report("build from cached objects", link)
        report("launch and run", lambda: harness.run(program, inputs))


if __name__ == "__main__":
    main()
