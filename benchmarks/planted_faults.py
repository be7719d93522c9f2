"""Plants seeded faults in the int8 networks, and counts what the verdict and `qtol=10` catch."""

import multiprocessing
import sys
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from itertools import chain, cycle, islice, product
from pathlib import Path
from random import Random

import torch

from pytest_executorch.tables import table_lines

from .planted.subject import KINDS, Outcome, Subject, steps_off

NETWORKS = (
    *("mobilenet_v2", "mobilenet_v1", "resnet8", "ds_cnn"),
    *("autoencoder", "encoder_layer", "speech_conv1d", "yolo_block"),
)
ROUNDS = 2
CLEAN_RUNS = 100
LOOSE_QTOL = 10


def plant_all(name: str, cache: Path) -> list[Outcome]:
    subject, outcomes = Subject(name, cache), []
    subject.prepare()
    for number, (kind, stage) in product(range(ROUNDS), KINDS):
        if outcome := subject.plant(kind, stage, Random(f"{name} {kind} {stage} {number}")):
            print(outcome, file=sys.stderr, flush=True)
            outcomes.append(outcome)
    return outcomes


def run_clean(name: str, seed: int, cache: Path) -> tuple[bool, float, bool]:
    """Whether it passes, how far off it is, and whether quantization alone ruins its network."""
    subject = Subject(name, cache, seed)
    verdict = subject.check()
    print(name, seed, steps_off(verdict), verdict.error or "passed", file=sys.stderr, flush=True)
    if is_ruined := bool(verdict.fault and verdict.fault.stage == "quantize"):
        verdict = subject.check(min_sqnr_db=None)
    return verdict.passed, steps_off(verdict) or 0, is_ruined


def row(label: str, outcomes: list[Outcome]) -> list[str]:
    caught = [one for one in outcomes if one.caught_at]
    placed = [one for one in caught if one.caught_at == one.stage and one.names_layer]
    # In its favour, a run that the firmware stopped counts as caught by the tolerance too.
    loose = [one for one in outcomes if one.output_steps is None or one.output_steps > LOOSE_QTOL]
    return [label, *(str(len(part)) for part in (outcomes, caught, placed, loose))]


def main() -> None:
    context = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(mp_context=context, initializer=_start_worker) as pool,
    ):
        planting = [pool.submit(plant_all, name, Path(folder)) for name in NETWORKS]
        seeds = enumerate(islice(cycle(NETWORKS), CLEAN_RUNS), 1)
        running = [pool.submit(run_clean, name, seed, Path(folder)) for seed, name in seeds]
        outcomes = list(chain.from_iterable(future.result() for future in planting))
        passed, steps, ruined = zip(*(future.result() for future in running), strict=True)

    serious = [one for one in outcomes if one.codes > 1]
    groups = {kind: [one for one in outcomes if one.kind == kind] for kind, _ in KINDS} | {
        "in the lowering": [one for one in outcomes if one.stage == "lower"],
        "in a kernel": [one for one in outcomes if one.stage == "device"],
        "more than one code": serious,
        "one code": [one for one in outcomes if one.codes == 1],
        "no layer's result": [one for one in outcomes if one.codes == 0],
        "all": outcomes,
    }
    heading = ["Fault", "Planted", "Caught", "At its stage and layer", f"By qtol={LOOSE_QTOL}"]
    print("\n".join(table_lines([heading, *(row(*group) for group in groups.items())])))
    print(
        f"{sum(passed)} of {len(passed)} clean runs pass lower and device, up to {max(steps):g} "
        f"steps off. {sum(ruined)} of their random networks fail the quantize stage. "
        f"qtol=1 would fail {sum(one > 1 for one in steps)} of them, "
        f"and qtol={LOOSE_QTOL} {sum(one > LOOSE_QTOL for one in steps)}."
    )
    missed = [one for one in serious if not one.caught_at]
    if missed or not all(passed):
        sys.exit("\n".join(["A clean run failed, or these were missed:", *map(str, missed)]))


def _start_worker() -> None:
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")


if __name__ == "__main__":
    main()
