"""Measures the model of the Ethos-U: its agreement with TOSA, its checks, and its speed."""

import argparse
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path
from random import Random

import torch
from torch import nn

from models import networks
from models.networks.larger import mobilenet_v2_features
from models.networks.weights import conditioned
from pytest_executorch import Harness
from pytest_executorch.device.npu.machine import Stream
from pytest_executorch.frontend.compiler import tosa
from pytest_executorch.frontend.compiler.executorch_calls import recording_tosa

from .npu import agreement, damage, graphs, references
from .planted.pool import workers

CHANGES, READY_PROGRAMS = 200, 100


def compare(subject: str, folder: Path) -> list[tuple[str, str]]:
    """Each outcome, with its setup. One more setup has double rounding."""
    found = []
    for graph in graphs.graphs_of(subject, folder):
        found += zip(agreement.outcomes(graph), map(" ".join, agreement.SETUPS), strict=True)
        doubled = agreement.outcomes(agreement.with_double_rounding(graph), agreement.SETUPS[2:3])
        found.append((next(doubled), "double rounding"))
    return found


def measure_agreement(count: int, kept: Path | None) -> None:
    subjects, cases = list(graphs.subjects(count)), defaultdict(lambda: defaultdict(list))
    with workers() as (pool, folder):
        results = list(pool.map(compare, subjects, [kept or folder] * len(subjects)))
    for subject, found in zip(subjects, results, strict=True):
        for outcome, setup in found:
            cases[outcome][subject].append(setup)
    delegated = Counter(
        subject.split()[0] for subject, found in zip(subjects, results, strict=True) if found
    )
    print(f"With a delegate: {dict(delegated)}")
    for outcome, setups in cases.items():
        examples = "" if outcome == agreement.EQUAL else f": {dict(list(setups.items())[:6])}"
        print(
            f"{sum(map(len, setups.values()))} streams of {len(setups)} models, {outcome}{examples}"
        )


def measure_damage(harness: Harness) -> None:
    counts, slowest = Counter[str](), 0.0
    for name in ("ds_cnn", "yolo_block"):
        model, inputs = getattr(networks, name)()
        result, chance = harness.check(model, inputs, flow="ethos-u"), Random(name)
        for _ in range(CHANGES // 2):
            started = time.monotonic()
            counts[damage.outcome(harness, result, inputs, damage.changed(result, chance))] += 1
            slowest = max(slowest, time.monotonic() - started)
    print(f"{dict(counts)}; the slowest took {slowest:.1f} s")
    if counts[damage.MISSED]:
        sys.exit(damage.MISSED)


def measure_references(harness: Harness) -> None:
    print(
        dict(Counter(one for n in range(READY_PROGRAMS) for one in references.outcomes(harness, n)))
    )


def mobilenet_v2() -> tuple[nn.Module, tuple[torch.Tensor, ...]]:
    """At its full width and size."""
    layers = mobilenet_v2_features(32, (16, 24, 32, 64, 96, 160, 320))
    layers += [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(1280, 1000)]
    return conditioned(nn.Sequential(*layers), 1, 3, 224, 224)


def measure_speed(harness: Harness) -> None:
    with recording_tosa(True) as recorded:
        harness.compile(*mobilenet_v2(), flow="ethos-u")
    ((blob, given),) = recorded.items()
    stream, inputs, seconds = Stream(blob), agreement.random_inputs(given.graph, 0), []
    for _ in range(4):
        started = time.process_time()
        outputs = stream.run(inputs, 0)
        seconds.append(time.process_time() - started)
    started = time.process_time()
    is_equal = [one.tobytes() for one in tosa.run_reference(given.graph, inputs)] == outputs
    reference = time.process_time() - started
    print(
        f"MobileNetV2: {seconds[0]:.2f} s for the first sample, and then {min(seconds[1:]):.2f} s."
    )
    print(f"The TOSA reference takes {reference:.2f} s. The outputs are equal: {is_equal}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["agreement", "damage", "references", "speed"])
    parser.add_argument("--count", type=int, default=540, help="of generated networks")
    parser.add_argument(
        "--keep", type=Path, help="a folder for the TOSA graphs, to spare a later run"
    )
    arguments = parser.parse_args()
    if "agreement" in arguments.parts:
        measure_agreement(arguments.count, arguments.keep)
    with tempfile.TemporaryDirectory() as cache:
        harness = Harness("corstone-300", launcher="npu-model", cache_dir=cache, advice=False)
        parts = {"damage": measure_damage, "references": measure_references, "speed": measure_speed}
        for part, measure in parts.items():
            if part in arguments.parts:
                measure(harness)


if __name__ == "__main__":
    main()
