"""Holds the estimates against ExecuTorch's libraries, on networks that the fit never saw."""

import sys
from itertools import count, islice

import numpy as np

from models import networks
from pytest_executorch import Program
from pytest_executorch.errors import ModelRefused
from pytest_executorch.frontend.generation.network import generate
from pytest_executorch.on_chip.figures import on_chip
from pytest_executorch.protocol.load import Load
from pytest_executorch.releases import release_in_use
from pytest_executorch.rules.kernels.call import Chip
from pytest_executorch.rules.kernels.table import find_breaches
from pytest_executorch.tables import table_lines

from ..planted.pool import workers
from .running import kept, parser_for, real

MLPERF_TINY = ("ds_cnn", "resnet8", "mobilenet_v1", "autoencoder")
FIGURES = ("instructions", "flash_bytes", "ram_bytes")


def measure(core, sdks, seed, which):
    """None for one that has no int8 layer, or that ExecuTorch cannot run."""
    if which in MLPERF_TINY:
        (model, inputs), options = getattr(networks, which)(), {}
    else:
        network = generate(seed, which)
        (model, inputs), options = network.make(), {"explicit_layout": network.explicit_layout}
    try:
        program = real(core, sdks).compile(model, inputs, **options)
        is_int8 = any("::quantized_" in name for name in program.operators)
        if not is_int8 or any(find_breaches(program.method(), Chip(core, release_in_use()))):
            return None
        return program.pte, real(core, sdks).run(program, inputs).on_chip
    except ModelRefused:
        return None


def errors(core, sdks, pte, measured):
    program = Program.load(pte)
    estimated = on_chip(Load(program, (program.method(),)), real(core, sdks).target)
    shares = [getattr(estimated, name) / getattr(measured, name) - 1 for name in FIGURES]
    tops = {np.argmax(one.by_instruction["forward"]) for one in (estimated, measured)}
    return [*shares, len(tops) == 1]


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--seed", type=int, default=3000)
    arguments = parser.parse_args()
    sdks, seed = arguments.sdk, arguments.seed
    rows = [["Core", "Figure", "Median error", "9 in 10 within", "Worst"]]
    with workers() as (pool, _):

        def measured(core, names):
            jobs = [
                pool.submit(
                    kept, arguments.keep, f"{core} {seed} {one}", measure, core, sdks, seed, one
                )
                for one in names
            ]
            return [errors(core, sdks, *job.result()) for job in jobs if job.result()]

        for core in arguments.core or ("Helium", "DSP"):
            found, numbers = [], count()
            while missing := arguments.count - len(found):
                found += measured(core, islice(numbers, missing))
                print(f"{core}: {len(found)} networks", file=sys.stderr, flush=True)
            *columns, is_top = abs(np.array(found)).T
            for name, shares in zip(FIGURES, columns, strict=True):
                rows.append([core, name, *(f"{np.quantile(shares, q):.1%}" for q in (0.5, 0.9, 1))])
            print(f"{core}: the costliest layer is the real one in {is_top.mean():.1%}.")
            for name, one in zip(MLPERF_TINY, measured(core, MLPERF_TINY), strict=True):
                print(f"{core}, {name}:", ", ".join(map("{} {:+.1%}".format, FIGURES, one)))
    print(*table_lines(rows), sep="\n")


if __name__ == "__main__":
    main()
