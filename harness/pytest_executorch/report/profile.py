"""One program's layers as text, and the sentences about them that the page also shows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from ..measure.layers import Layer
from ..measure.table import Metrics
from ..pte.footprint import describe_alive, unread_advice
from ..pte.lifetimes import Lifetime
from ..tables import table_lines
from ..text import figure, printable
from . import chip

_KERNELS = {
    "bundled": "this harness's bundled kernels",
    "executorch": "ExecuTorch's kernels",
    "custom": "your own kernels",
}


@dataclass(frozen=True)
class Profile:
    layers: Sequence[Layer]
    plan: Sequence[Lifetime]  # Of the first method.
    metrics: Metrics

    @cached_property
    def first_method(self) -> list[Layer]:
        return [layer for layer in self.layers if layer.method == self.layers[0].method]

    @cached_property
    def peak(self) -> Layer | None:
        layer = max(self.first_method, key=lambda one: one.live_bytes, default=None)
        return layer if layer and layer.live_bytes else None

    @cached_property
    def has_errors(self) -> bool:
        return any(layer.error is not None for layer in self.layers)

    @cached_property
    def is_on_chip(self) -> bool:
        """Otherwise it is of the host, or from a report that is older than those figures."""
        return self.metrics.on_chip_instructions is not None

    @cached_property
    def has_other_cost(self) -> bool:
        """Whether the run measured something else than the instructions on the chip."""
        is_same = self.is_on_chip and "on_chip_instructions" not in self.metrics.on_chip_estimated
        return self.metrics.cost is not None and not is_same

    @cached_property
    def _total(self) -> int:
        return sum(map(self.weight, self.layers))

    def weight(self, layer: Layer) -> int:
        """What ranks it. A board's cycles in ExecuTorch's kernels outrank an estimate."""
        is_timed = self.is_on_chip and "on_chip_milliseconds" not in self.metrics.on_chip_estimated
        return (layer.on_chip_instructions if self.is_on_chip and not is_timed else layer.cost) or 0

    def share(self, layer: Layer) -> float:
        """In percent."""
        return 100 * self.weight(layer) / (self._total or 1)

    def instructions(self, layer: Layer) -> str:
        is_estimated = "on_chip_instructions" in self.metrics.on_chip_estimated
        mark = "?" * (layer.operator in self.metrics.on_chip_unmodelled)
        return chip.marked(layer.on_chip_instructions, is_estimated) + mark

    def on_chip(self) -> Iterator[str]:
        yield from chip.sentences(self.metrics)
        if self.is_on_chip and len(self.layers) > 1:
            top = max(self.layers, key=self.weight)
            yield f"The costliest layer, with {self.share(top):.1f}%, is {top}."

    def whose_cost(self) -> str:
        metrics, found = self.metrics, {layer.kernel for layer in self.layers}
        if metrics.cost is None:
            return "No cost was measured."
        owners = " and ".join(words for owner, words in _KERNELS.items() if owner in found)
        sentence = f"Cost: {metrics.cost:,} {metrics.cost_unit}, counted by {metrics.cost_source}"
        sentence += f", in {owners}." if owners else "."
        if "bundled" in found:
            sentence += " They do not predict the cost of ExecuTorch's."
        return sentence

    def memory(self) -> Iterator[str]:
        if (peak := self.peak) is None:
            return
        yield (
            f"Memory: {figure(self.metrics.planned_bytes)} bytes are planned. "
            f"At the peak, in instruction {peak.index}, {peak.live_bytes:,} are alive:"
        )
        names = {layer.index: layer for layer in self.first_method}
        yield from describe_alive(self.plan, peak.index, lambda at: str(names.get(at, at)))

    def file(self) -> Iterator[str]:
        total, unread = self.metrics.pte_bytes or 0, self.metrics.unread_bytes or 0
        weights = sum(layer.weight_bytes for layer in self.layers)
        yield (
            f"File: {total:,} bytes, of which {weights:,} are these layers' weights, {unread:,} "
            f"unread constants and {total - weights - unread:,} the rest, such as shapes and calls."
        )
        if advice := unread_advice(unread, total):
            yield advice

    def delegates(self) -> Iterator[str]:
        for layer in (one for one in self.layers if one.npu_operations):
            total = sum(one.cycles or 0 for one in layer.npu_operations)
            rows = [["#", "Operation", "Module", "Cycles", "Share"]]
            for at, one in enumerate(layer.npu_operations):
                figures = [chip.marked(one.cycles, True), f"{(one.cycles or 0) / (total or 1):.1%}"]
                rows.append([str(at), one.name, str(one.origin or ""), *figures])
            which = "with Vela's estimates" if total else "as its commands have them"
            yield from ("", f"The NPU's operations in instruction {layer.index}, {which}:")
            shown = [[*map(printable, row[: 5 if total else 2])] for row in rows]
            yield from table_lines(shown, has_figures=bool(total), word_columns=3)

    def __str__(self) -> str:
        lead = [*self.on_chip(), ""] * self.is_on_chip
        lines = [
            *lead,
            *self._table(),
            *self.delegates(),
            "",
            self.whose_cost(),
            *self.memory(),
            *self.file(),
        ]
        return "\n".join(map(printable, lines))

    def _table(self) -> list[str]:
        has_methods = len(self.first_method) < len(self.layers)
        has_cost = self.is_on_chip or self.has_other_cost
        columns = {
            "Method": [one.method if has_methods else "" for one in self.layers],
            "#": [str(one.index) for one in self.layers],
            "Operator": [one.short_operator for one in self.layers],
            "Module": [module_name(one) for one in self.layers],
            "Source": [one.source or "" for one in self.layers],
            "Result": [one.result or "" for one in self.layers],
            "Instructions": [self.instructions(one) * self.is_on_chip for one in self.layers],
            "Share": [f"{self.share(one):.1f}%" * has_cost for one in self.layers],
            "Cost": [figure(one.cost) * self.has_other_cost for one in self.layers],
            "Live bytes": [figure(one.live_bytes) for one in self.layers],
            "Weights": [figure(one.weight_bytes) for one in self.layers],
            "Own error": [error_text(one) for one in self.layers],
        }
        shown = {name: cells for name, cells in columns.items() if any(cells)}
        rows = [list(shown), *(map(printable, row) for row in zip(*shown.values(), strict=True))]
        words = sum(name in shown for name in list(columns)[: list(columns).index("Instructions")])
        return table_lines([list(row) for row in rows], has_figures=True, word_columns=words)


def module_name(layer: Layer) -> str:
    return f"{layer.module} ({layer.module_type})" if layer.module else layer.owner


def error_text(layer: Layer) -> str:
    if layer.error is None:
        return ""
    unit = "" if not layer.is_error_in_steps else " step" if layer.error == 1 else " steps"
    return f"{layer.error:.4g}{unit}"
