"""Plants seeded faults in the int8 networks, and counts what the verdict catches on each way in."""

import argparse
import sys
from itertools import chain, product
from pathlib import Path
from random import Random

from pytest_executorch.tables import table_lines

from .planted import delegates
from .planted.pool import workers
from .planted.subject import KINDS, Outcome, Subject
from .planted.ways import ALONE, ARGMAX, ETHOS_U, MODEL, WAYS

SMALL_NETWORKS = ("resnet8", "ds_cnn", "autoencoder", "yolo_block")
NETWORKS = (*SMALL_NETWORKS, "encoder_layer", "speech_conv1d")
LARGE_NETWORKS = ("mobilenet_v2", "mobilenet_v1")
CLASSIFIERS = ("resnet8", "ds_cnn")
ROUNDS = 2
LOOSE_QTOL = 10
SERIOUS = 2  # Times what quantization does to the outputs.


def plant_all(name: str, way: str, cache: Path) -> list[Outcome]:
    subject, outcomes = Subject(name, cache, way=way), []
    rounds = ROUNDS if way == MODEL else 1
    if way == ETHOS_U:
        for number, fault in product(range(rounds), delegates.FAULTS):
            random = Random(f"{name} {fault.__name__} {number}")
            outcomes.append(subject.plant_in_a_delegate(fault, random))
            print(outcomes[-1], file=sys.stderr, flush=True)
        return outcomes
    subject.prepare()
    # A program alone is its own reference, so only a kernel can be at fault.
    stages = {MODEL: ("lower", "device"), ALONE: ("device",)}.get(way, ("lower",))
    for number, (kind, stage) in product(range(rounds), KINDS):
        if stage not in stages or (kind == "stray_write" and way != MODEL):
            continue
        if outcome := subject.plant(kind, stage, Random(f"{name} {kind} {stage} {number}")):
            print(outcome, file=sys.stderr, flush=True)
            outcomes.append(outcome)
    return outcomes


def by_kind(outcomes: list[Outcome]) -> list[list[str]]:
    def row(label: str, group: list[Outcome]) -> list[str]:
        caught = [one for one in group if one.caught_at]
        placed = [one for one in caught if one.caught_at == one.stage and one.names_layer]
        # In its favour, a run that the firmware stopped counts as caught by the tolerance too.
        loose = [one for one in group if one.output_steps is None or one.output_steps > LOOSE_QTOL]
        return [label, *(str(len(part)) for part in (group, caught, placed, loose))]

    groups = {kind: [one for one in outcomes if one.kind == kind] for kind, _ in KINDS} | {
        "all": outcomes,
        "more than one code": [one for one in outcomes if one.codes > 1],
        "one code": [one for one in outcomes if one.codes == 1],
        "no layer's result": [one for one in outcomes if one.codes == 0],
    }
    heading = ["Fault", "Planted", "Caught", "At its stage and layer", f"By qtol={LOOSE_QTOL}"]
    return [heading, *(row(*group) for group in groups.items())]


def by_way(outcomes: list[Outcome], ways: list[str]) -> list[list[str]]:
    def row(way: str) -> list[str]:
        planted = [one for one in outcomes if one.way == way]
        serious = [one for one in planted if one.moves > SERIOUS]
        caught = [[one for one in part if one.caught_at] for part in (planted, serious)]
        return [way, *(str(len(part)) for part in (planted, caught[0], serious, caught[1]))]

    return [["Way in", "Planted", "Caught", "Serious", "Of those, caught"], *map(row, ways)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--way", action="append", choices=WAYS, help="default: all")
    parser.add_argument("--large", action="store_true", help="also MobileNets, for an hour more")
    arguments = parser.parse_args()
    ways = arguments.way or [*WAYS]
    names = {MODEL: LARGE_NETWORKS * arguments.large + NETWORKS, ARGMAX: CLASSIFIERS}
    with workers() as (pool, cache):
        jobs = [(name, way) for way in ways for name in names.get(way, SMALL_NETWORKS)]
        planting = [pool.submit(plant_all, *job, cache) for job in jobs]
        outcomes = list(chain.from_iterable(future.result() for future in planting))
    of_models = [one for one in outcomes if one.way == MODEL]
    for table in (by_kind(of_models), by_way(outcomes, ways))[0 if of_models else 1 :]:
        print("\n".join(table_lines(table)), end="\n\n")
    serious = (one for one in outcomes if one.moves > SERIOUS)
    if missed := [one for one in serious if not one.caught_at]:
        sys.exit("\n".join(["These were missed:", *map(str, missed)]))


if __name__ == "__main__":
    main()
