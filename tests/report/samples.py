"""Entries and reports as plain data."""

from pytest_executorch.measure.table import Metrics
from pytest_executorch.report.stored.baseline import Baseline
from pytest_executorch.report.stored.schema import Check, Entry, Report
from pytest_executorch.report.thresholds import Thresholds
from pytest_executorch.verify.accuracy.score import Score

NODEID = "test_models.py::test_kws[corstone-300]"
CONV = "cortex_m::quantized_conv2d.out"

_METRICS = {
    "error_steps": 0.0,
    "sqnr_db": 40.0,
    "float_ops": 0,
    "pte_bytes": 524288,
    "planned_bytes": 640,
    "flash_bytes": 25000,
    "ram_bytes": 55000,
    "peak_bytes": 3000,
    "stack_bytes": 2000,
    "cost": 100_000,
    "cost_unit": "instructions",
    "cost_source": "QEMU",
    "cost_by_operator": {CONV: 90_000, "EthosUBackend": 10_000},
}


def score(**changes):
    usual = {"metric": "top1", "samples": 200, "float": 0.995, "quantized": 0.985, "device": 0.99}
    return Score(**usual | changes)


def check(**changes):
    """Takes the fields of a Check, of its Metrics and of its score alike."""
    own = {name: changes.pop(name) for name in list(changes) if name in Check.model_fields}
    if figures := {n[6:]: changes.pop(n) for n in list(changes) if n.startswith("score_")}:
        own["score"] = score(**figures)
    usual = {"kind": "check", "outcome": "passed", "flow": "cortex-m", "calls": {CONV: 2}}
    return Check(metrics=Metrics(**_METRICS | changes), **usual | own)


def entry(*checks, **changes):
    usual = {
        "nodeid": NODEID,
        "target": "corstone-300",
        "launcher": "qemu",
        "runtime": "bundled",
        "launcher_description": "QEMU mps3-an547; no NPU",
        "runtime_description": "this harness's kernels, not ExecuTorch's",
        "toolchain": "arm-none-eabi-gcc 12.2.1",
        "outcome": "passed",
        "checks": list(checks) or [check()],
    }
    return Entry(**usual | changes)


def report(*entries, **changes):
    return Report(tests=list(entries), **changes)


def baseline(*entries, **thresholds):
    empty = Baseline(needs_end=True, format=1, thresholds=Thresholds(**thresholds), end=True)
    return empty.updated(entries or [entry()])
