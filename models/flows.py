"""Lets `--hil-flow=ethos-u` take the suite's int8 cases to the NPU."""

from typing import Any

from pytest_executorch import Harness

_OF_THE_CPU_KERNELS = ("ops", "float_ops", "explicit_layout")


def is_for_the_npu(hil: Harness) -> bool:
    return hil.station.settings.flow == "ethos-u"


def suited(hil: Harness, options: dict[str, Any]) -> dict[str, Any]:
    if not is_for_the_npu(hil) or options.get("flow") == "portable":
        return options
    kept = {key: value for key, value in options.items() if key not in _OF_THE_CPU_KERNELS}
    return {**kept, "flow": "ethos-u"}
