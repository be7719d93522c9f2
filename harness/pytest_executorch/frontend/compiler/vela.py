"""What a compilation by Vela depends on, and the figures of it that ExecuTorch discards."""

import csv
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch
from xml.etree import ElementTree

import numpy as np

from ...config.target import Target
from ...config.vela import read_vela_file
from ...pte.ethos_u import VelaEstimates
from ...versions import installed

_OUTPUT_FLAG = "--output-dir="


class Scheduled(NamedTuple):
    name: str
    cycles: int
    operator: int  # Its place in the TOSA graph, or -1.
    result: str  # The name of the tensor that it writes, which may be the TOSA graph's.
    offsets: list[int]  # Of the commands that start it.


class VelaRun(NamedTuple):
    commands: bytes
    estimates: VelaEstimates
    operations: list[Scheduled]


def setup_key(target: Target) -> object:
    """All of a target that Vela's result depends on."""
    npu, layout = target.npu, target.layout
    if npu is None:
        return None
    text = npu.vela_ini and read_vela_file(npu.vela_ini)
    return npu.model_copy(update={"vela_ini": None}), text, target.memory[npu.sram], layout


@contextmanager
def watching(target: Target) -> Iterator[list[VelaRun]]:
    """One for each time that Vela runs, whichever flow runs it."""
    found: list[VelaRun] = []
    if target.npu is None or not installed("ethos-u-vela"):
        yield found
        return
    from ethosu.vela import vela

    run = vela.main

    def run_and_read(arguments: list[str]) -> Any:
        status = run(["--enable-debug-db", *arguments])
        folders = [word for word in arguments if word.startswith(_OUTPUT_FLAG)]
        if folders and not status:
            found.extend(_read(Path(folders[-1].removeprefix(_OUTPUT_FLAG))))
        return status

    with patch.object(vela, "main", run_and_read):
        yield found


def in_all(delegates: list[VelaEstimates]) -> VelaEstimates | None:
    """Delegates run in turn, and so share their working memory."""
    if not delegates:
        return None
    return VelaEstimates(
        sram_bytes=max(one.sram_bytes for one in delegates),
        dram_bytes=max(one.dram_bytes for one in delegates),
        flash_bytes=sum(one.flash_bytes for one in delegates),
        cycles=sum(one.cycles for one in delegates),
        operators=sum(one.operators for one in delegates),
    )


def _read(folder: Path) -> Iterator[VelaRun]:
    summaries, compiled = list(folder.glob("*_summary_*.csv")), list(folder.glob("*_vela.npz"))
    if not (summaries and compiled):
        return
    with max(summaries, key=lambda path: path.stat().st_mtime_ns).open(newline="") as stream:
        row = next(csv.DictReader(stream))
    with np.load(compiled[0]) as arrays:
        constants, arena = arrays["weight_data"].nbytes, int(arrays["scratch_shape"][0])
        commands = arrays["cmd_data"].tobytes()
    estimates = VelaEstimates(
        sram_bytes=round(float(row["sram_memory_used"]) * 1024),
        dram_bytes=arena if row["feature_map_storage_area"] == "DRAM" else 0,
        flash_bytes=constants,
        cycles=round(float(row["cycles_total"])),
        operators=int(row["passes_before_fusing"]),
    )
    yield VelaRun(
        commands,
        estimates,
        [one for path in folder.glob("*_debug.xml") for one in _scheduled(path)],
    )


def _scheduled(database: Path) -> Iterator[Scheduled]:
    """Those that have commands of their own. The others are fused into one of these."""
    tables = {
        table.get("name"): list(csv.DictReader((table.text or "").strip().splitlines()))
        for table in ElementTree.parse(database).iter("table")
    }
    operators = {row["id"]: row["ext_key"] for row in tables.get("source", ())}
    offsets, leaders = (
        defaultdict(list),
        {row["id"]: row["group_id"] for row in tables.get("group", ())},
    )
    for row in tables.get("queue", ()):
        offsets[row["scheduled_id"]].append(int(row["offset"]))
    results = {leaders.get(row["id"], row["id"]): row["name"] for row in tables.get("perf", ())}
    for row in (one for one in tables.get("perf", ()) if one["id"] in offsets):
        operator = int(operators.get(row["source_id"], -1))
        result = results.get(row["id"], row["name"])  # A U85 chains some that lead no group.
        yield Scheduled(
            row["operator"], int(row["op_cycles"]), operator, result, offsets[row["id"]]
        )
