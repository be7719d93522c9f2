"""What each of the compiler's shortcuts saves: the same models with all of them, and less one."""

import gc
import tempfile
import time
import tracemalloc
from unittest.mock import patch

from models.known_faults import CASES
from pytest_executorch import Harness
from pytest_executorch.frontend.compiler import compilation, shortcuts

ROUNDS = 5
FLOWS = ("cortex-m", "ethos-u")


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as cache,
        patch.object(compilation.Compilation, "_key", lambda self: None),
    ):
        harness = Harness("corstone-300", launcher="qemu", cache_dir=cache)

        def compile_without(left_out: object, flow: str) -> float:
            kept = {
                name: [one for one in getattr(shortcuts, name) if one is not left_out]
                for name in ("SHORTCUTS", "CONVERSION_SHORTCUTS")
            }
            with patch.multiple(shortcuts, **kept):
                started = time.process_time()
                harness.compile(*CASES["conv_hardtanh_cat"](), flow=flow)
                return time.process_time() - started

        for flow in FLOWS:
            compile_without(None, flow)
            gc.freeze()  # As the plugin does, once the libraries are imported.
            choices = (None, *shortcuts.SHORTCUTS, *shortcuts.CONVERSION_SHORTCUTS)
            rounds = [[compile_without(one, flow) for one in choices] for _ in range(ROUNDS)]
            with_all, *others = map(min, zip(*rounds, strict=True))
            for one, seconds in zip(choices[1:], others, strict=True):
                print(f"{flow:<9} without {one.__name__:<26} {seconds / with_all:.2f}x the time")
        for left_out, word in ((None, "with"), (shortcuts.release_graphs, "without")):
            tracemalloc.start()
            compile_without(left_out, FLOWS[0])
            gc.collect()
            print(f"{word} release_graphs, {tracemalloc.get_traced_memory()[0] >> 10} kB stay")
            tracemalloc.stop()


if __name__ == "__main__":
    main()
