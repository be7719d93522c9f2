"""Keeps, beside a cached program, what Vela was given and what it made of that."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...fault import Origin
from ...pte.ethos_u import NpuOperation
from ...pte.method import Method
from .vela import Scheduled, VelaRun

if TYPE_CHECKING:
    from .executorch_calls import TosaGraphs

_LISTING = "delegates.json"


@dataclass(frozen=True)
class KnownDelegate:
    tosa: bytes
    scheduled: list[Scheduled]
    operations: list[NpuOperation]  # One for each of those.


def write_delegates(
    folder: Path, method: Method, graphs: "TosaGraphs", runs: Sequence[VelaRun]
) -> None:
    from .tosa import result_names

    listing: dict[int, Any] = {}
    for number, delegate in enumerate(method.delegates):
        blob = bytes(delegate.blob or b"")
        if given := graphs.get(blob):
            (folder / f"{number}.tosa").write_bytes(given.graph)
            roots = dict(enumerate(map(given.roots.get, result_names(given.graph))))
            scheduled = next((run.operations for run in runs if run.commands in blob), [])
            listing[number] = [
                (one, roots.get(one.operator) or given.roots.get(one.result)) for one in scheduled
            ]
    (folder / _LISTING).write_text(json.dumps(listing))


def read_delegates(folder: Path, origins: Mapping[str, Origin]) -> dict[int, KnownDelegate]:
    """`origins` are by root name."""
    found = {}
    for number, rows in json.loads((folder / _LISTING).read_bytes()).items():
        pairs = [(Scheduled(*one), origins.get(root)) for one, root in rows]
        operations = [NpuOperation(one.name, one.cycles, origin) for one, origin in pairs]
        tosa = (folder / f"{number}.tosa").read_bytes()
        found[int(number)] = KnownDelegate(tosa, [one for one, _ in pairs], operations)
    return found
