"""Runs the firmware as a process on this computer."""

import platform

from ..protocol.messages import Counter
from .batch import run_batch
from .launcher import Delivery, Order

_DEFAULT_SECONDS = 60


class NativeLauncher:
    name = "native"
    description = f"a process on this {platform.machine()} computer, not a Cortex-M"
    has_npu = False

    def execute(self, order: Order) -> Delivery:
        runner = order.runner("native")
        job = order.job(runner, Counter.NONE, True)
        timeout = order.timeout or _DEFAULT_SECONDS
        return Delivery(run_batch("the host runner", job, lambda _: [runner.elf], timeout), runner)
