"""What a worker does with a network: check it, or shrink it."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import torch

from ...config.settings import Settings
from ...config.target import Target
from ...device.station import Station
from ...errors import CannotRun, CompileError, ConfigError, ModelRefused
from ...report.failure import exception_for
from ...verify.plan import Plan, verify
from ...verify.verdict import Verdict
from ..cases.checks import cases_to_check
from ..compiler.compilation import compiling
from ..generation.network import Network, generate
from ..options import parse_options
from ..oracle.torch_oracle import python_kernels
from ..shrinking.as_test import as_test
from ..shrinking.shrink import shrink
from .outcome import NetworkOutcome

_CORTEX_M = (None, "cortex-m")


class Explorer:
    def __init__(self, target: Target, settings: Settings, seed: int) -> None:
        torch.set_num_threads(1)  # There is one explorer for each core.
        self._station, self._seed = Station(target, settings, python_kernels), seed

    @cached_property
    def _without_libraries(self) -> Station:
        settings = replace(self._station.settings, sdks=(), runtime="bundled")
        return Station(self._station.target, settings)

    def check(self, number: int, compares: bool) -> NetworkOutcome:
        network = generate(self._seed, number)
        stations = [self._station, self._without_libraries] if compares else [self._station]
        verdict, *others = verdicts = self._verdicts(network, stations)
        unjudged = [one.error for one in verdicts if one.error and not one.fault]
        for error in unjudged:
            if not isinstance(error, CannotRun):
                raise error
        worst = next((one for one in verdicts if one.fault), verdict)
        title = f"{network.name}, on {verdict.where.target}: {exception_for(worst) or 'passes'}"
        keywords = "".join(f", {name}={value!r}" for name, value in self._options(network).items())
        check = f"hil.check(*make(){keywords})"
        source = as_test(title.splitlines(), network.source, check)
        return NetworkOutcome(
            *(number, source, verdict.fault),
            *(str(unjudged[0]) if unjudged else None, others[0].fault if others else None),
        )

    def shrink(self, number: int, budget: float) -> str | None:
        """The test file, unless the failure is lost with the first cut."""
        network = generate(self._seed, number)
        try:
            with self._station.cache.in_use():
                return shrink(self._station, *network.make(), budget, self._options(network)).test
        except (ConfigError, CompileError):
            return None

    def _verdicts(self, network: Network, stations: list[Station]) -> list[Verdict]:
        """It is compiled once for all of them."""
        with compiling(self._station) as compiler:
            try:
                (case,) = cases_to_check(
                    compiler, *network.make(), parse_options(self._options(network))
                )
            except (ModelRefused, CannotRun) as error:
                return [Verdict(one.info, error=error) for one in stations]
            return [verify(case, Plan.to_check(one)) for one in stations]

    def _options(self, network: Network) -> dict[str, Any]:
        flow = self._station.settings.flow
        options = {"flow": flow, "explicit_layout": network.explicit_layout and flow in _CORTEX_M}
        # What random weights lose to quantization says nothing about ExecuTorch.
        return {name: value for name, value in options.items() if value} | {"min_sqnr_db": None}
