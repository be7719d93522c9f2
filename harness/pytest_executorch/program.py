"""A program as users get it, which they can save, or export for their firmware."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Self

import numpy as np

from .cache import Cache
from .config.settings import Settings
from .files import write_atomically
from .firmware.export.sources import CheckedCall, export_sources
from .firmware.generated_folder import holding
from .firmware.templates import c_name
from .pte import program
from .pte.outputs import Output
from .pte.values import HostValue, is_float
from .verify.verdict import Verdict

_PTE_MARK = rb".{4}ET\d\d"
_STEPS_OF_A_RANGE = 127


@dataclass(frozen=True)
class Program(program.Program):
    checked: CheckedCall | None = field(default=None, repr=False, compare=False)
    checked_method: str = field(default="forward", repr=False, compare=False)

    @classmethod
    def of(cls, parsed: program.Program, **others: Any) -> Self:
        return cls(
            **{one.name: getattr(parsed, one.name) for one in fields(program.Program)}, **others
        )

    def save(self, path: str | Path) -> None:
        """Writes the .pte. It replaces another .pte, and no other file."""
        write_atomically(Path(path), self.pte, _PTE_MARK)

    def export(
        self, folder: str | Path, *, name: str | None = None, cache: Cache | None = None
    ) -> None:
        """Writes C sources for firmware. Their names begin with `name`, or with the folder's."""
        folder = Path(folder)
        name = c_name(folder.absolute().name) if name is None else name
        cache = cache or Cache(Settings().cache_dir)
        with cache.in_use():
            files = export_sources(
                self, self.method(self.checked_method), name, self.checked, cache
            )
        with holding(folder, files, "export"):
            pass


def as_checked(verdict: Verdict) -> Program:
    """With its first call, if a device's outputs for that were found right."""
    case, run = verdict.case, verdict.on_target
    assert case
    if not (case.is_check and run and run.execution):
        return Program.of(case.program, checked_method=case.method.name)
    values, limits = run.execution.outputs[0], []
    for output, value in zip(case.outputs[::-1], values[::-1], strict=False):
        errors = [one.error for one in run.comparisons if one.output == output]
        limits.append(_limit(output, value, max(errors, default=0), case.is_quantized))
    limits = [0.0] * (len(values) - len(limits)) + limits[::-1]
    checked = CheckedCall(case.samples[0], values, limits, str(run.where))
    return Program.of(case.program, checked=checked, checked_method=case.method.name)


def _limit(output: Output, value: HostValue, error: float, is_quantized: bool) -> float:
    """Other kernels may end as far from the reference as this run did, on its other side."""
    if not isinstance(value, np.ndarray):
        return 0
    if output.step:
        return (2 * max(error, 1) + 0.5) * (output.step if is_float(value) else 1)
    if not is_float(value):
        return 0
    largest = float(np.abs(value[np.isfinite(value)]).max(initial=0))
    return 2 * max(error, largest / _STEPS_OF_A_RANGE if is_quantized else 1e-4 * (1 + largest))
