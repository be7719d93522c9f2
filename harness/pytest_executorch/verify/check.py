"""The four stages of a verdict. The first that fails is reported."""

import math
import warnings
from collections.abc import Callable
from functools import cached_property
from typing import NoReturn

from ..device.device import Device
from ..errors import CannotRun, CheckFailed, CompileError, FirmwareError, Stage, WeakCheckWarning
from ..frontend.compiler import Compilation
from ..frontend.inputs import as_input_list
from ..frontend.lowering_blame import blame_lowering
from ..frontend.phases import root_cause, summarize
from ..pte.audit import audit, find_float_ops
from ..pte.program import Program
from ..pte.structure import output_names
from ..pte.tensors import pack_inputs
from ..pte.values import Leaf, Samples
from ..report.failure import describe_mismatches, largest_error, table
from . import data
from .compare import Comparison, Output, compare_samples, sqnr_db
from .evidence import Evidence
from .options import CheckOptions
from .trial import Trial

_USER_FRAME = 4  # Above this method, run() and Harness.check().


class Check:
    def __init__(
        self,
        compilation: Compilation,
        program: Program,
        options: CheckOptions,
        seed: int,
        evidence: Evidence,
    ) -> None:
        self._compilation = compilation
        self._compiled = compiled = compilation.compiled
        self._program = program
        self._method = program.method()
        self._options = options
        self._tolerance = options.tolerance
        self._evidence = evidence
        self._reference = "quantized" if compiled.is_quantized else "float"

        subject = compilation.subject
        given = [subject.leaves(s, "a sample") for s in as_input_list(options.samples, "samples")]
        self._own_samples = [subject.example, *given]
        self._samples = self._own_samples + data.perturbations(
            subject.example, options.perturb, seed
        )
        for sample in self._samples:
            pack_inputs(program, self._method, sample)  # Refuses a bad one before anything runs.
        names = output_names(program, self._method)
        self._outputs = [
            Output(name, quantization.step if quantization else None)
            for name, quantization in zip(names, compiled.output_quantization, strict=True)
        ]
        self._expected: list[list[Leaf]] = (
            compilation.quantized_outputs(self._samples)
            if compiled.is_quantized
            else subject.float_outputs(self._samples)
        )
        evidence.samples, evidence.expected = self._samples, self._expected
        evidence.outputs, evidence.tolerance = self._outputs, self._tolerance
        evidence.graphs = compilation.graph_texts

    def run(self, host: Callable[[], Device | None]) -> None:
        """`host` gives the device for a second opinion, if one is due."""
        if self._compiled.is_quantized:
            self._evidence.float_ops = find_float_ops(self._program, self._method)
        self._warn_of_weak_data()
        self._quantize_stage()
        self._audit_stage()
        device = self._evidence.device
        if obstacle := device.obstacle(self._program):
            self._without_device(obstacle)
        self._device_stage(device)
        if second := host():
            self._device_stage(second, f"It passed on {device}, but not on ExecuTorch's kernels.")
            self._evidence.host_checked = True

    def _warn_of_weak_data(self) -> None:
        found = data.vacuous_outputs(
            self._outputs, self._compiled.output_quantization, self._expected
        )
        if self._compiled.is_quantized:
            found += data.outside_calibration(self._own_samples, self._compilation.calibration)
        for message in found:
            warnings.warn(WeakCheckWarning(message), stacklevel=_USER_FRAME)

    def _quantize_stage(self) -> None:
        if not self._compiled.is_quantized:
            return
        floats = self._compilation.subject.float_outputs(self._own_samples)
        numbers = range(len(floats))
        clipped = [number for number in numbers[1:] if self._is_clipped(number, floats[number])]
        lowest = self._lowest_sqnr(floats, [number for number in numbers if number not in clipped])
        if lowest is None:
            return
        self._evidence.sqnr_db, name = lowest
        floor = self._options.min_sqnr_db
        unjudged = self._lowest_sqnr(floats, clipped)
        if floor is not None and unjudged and unjudged[0] < floor:
            message = (
                f"samples {clipped} leave the ranges calibrated on `inputs`, and {unjudged[1]} has "
                f"an SQNR of only {unjudged[0]:.1f} dB on them. Pass calibration data like them."
            )
            warnings.warn(WeakCheckWarning(message), stacklevel=_USER_FRAME)
        if floor is not None and self._evidence.sqnr_db < floor:
            self._fail(
                "quantize",
                f"quantization damages the model: {name} has an SQNR of "
                f"{self._evidence.sqnr_db:.1f} dB, below min_sqnr_db={floor:g}",
                [
                    *self._hops(None, lowered=False),
                    "Calibrate on data like the inputs, and look for outliers in it.",
                ],
            )

    def _is_clipped(self, number: int, float_outputs: list[Leaf]) -> bool:
        """Calibrating on one example says nothing of a sample outside it, so that is not judged."""
        if self._compilation.has_own_calibration:
            return False
        sample, example = self._samples[number], self._samples[0]
        return data.exceeds(sample, example, float_outputs, self._compiled.output_quantization)

    def _lowest_sqnr(self, floats: Samples, numbers: list[int]) -> tuple[float, str] | None:
        ratios = [
            (ratio, output.name)
            for position, output in enumerate(self._outputs)
            if (
                ratio := sqnr_db(
                    [floats[number][position] for number in numbers],
                    [self._expected[number][position] for number in numbers],
                )
            )
            is not None
        ]
        return min(ratios, default=None)

    def _audit_stage(self) -> None:
        options = self._options
        if problems := audit(
            self._program, self._method, options.ops or {}, options.allowed_float_ops
        ):
            self._fail("audit", problems[0], problems[1:])

    def _without_device(self, obstacle: str) -> NoReturn:
        self._lower_stage(None)
        checked = "quantize, audit and lower stages passed"
        if isinstance(self._lowered, str):
            checked = f"quantize and audit stages passed (the lowered graph {self._lowered})"
        raise CannotRun(f"not run on a device, since {obstacle}. On the host, the {checked}.")

    def _device_stage(self, device: Device, preface: str | None = None) -> None:
        evidence = self._evidence
        try:
            trial = Trial.run(device, evidence)
        except FirmwareError as error:
            raise FirmwareError(f"{error}\n{preface}") if preface else error from None
        comparisons = trial.compare(self._outputs, self._expected, self._tolerance)
        failed = [comparison for comparison in comparisons if not comparison.passed]
        if device is evidence.device:
            evidence.execution = trial.execution
        if device is evidence.device or failed:
            evidence.actual, evidence.comparisons = trial.outputs, comparisons
        if not failed:
            evidence.failed_on = None
            return
        self._lower_stage(trial)
        self._fail(
            "device",
            f"the output on {device} differs from the {self._reference} model",
            [
                *([preface] if preface else []),
                *self._hops(trial),
                *describe_mismatches(comparisons, self._tolerance),
                *trial.blame(failed[0].sample, self._tolerance),
            ],
        )

    def _lower_stage(self, trial: Trial | None) -> None:
        if isinstance(self._lowered, str):
            return
        comparisons = self._compare(self._expected, self._lowered)
        failed = [comparison for comparison in comparisons if not comparison.passed]
        if trial is None:
            self._evidence.comparisons = comparisons
        else:
            # Only an output that is wrong on the device too is the lowering's fault.
            wrong = {(c.sample, c.output) for c in self._evidence.comparisons if not c.passed}
            failed = [c for c in failed if (c.sample, c.output) in wrong]
        if failed:
            samples = self._samples[: failed[0].sample + 1]
            self._fail(
                "lower",
                f"the lowered graph differs from the {self._reference} model, already on the host",
                [
                    *self._hops(trial),
                    *describe_mismatches(comparisons, self._tolerance),
                    *blame_lowering(self._compilation, samples, self._tolerance),
                ],
            )

    @cached_property
    def _lowered(self) -> list[list[Leaf]] | str:
        """The lowered graph's outputs, or why there are none."""
        try:
            return self._compilation.lowered_outputs(self._samples)
        except CompileError as error:
            return f"cannot run on the host: {summarize(root_cause(error)).splitlines()[0]:.90}"

    def _compare(self, expected: Samples, actual: Samples) -> list[Comparison]:
        return compare_samples(self._outputs, expected, actual, self._tolerance)

    def _hops(self, trial: Trial | None, lowered: bool = True) -> list[str]:
        """The error that each step from the float model to the device adds."""
        reference, ratio = self._reference, self._evidence.sqnr_db
        rows = []
        if self._compiled.is_quantized:
            shown = "no float output" if ratio is None else f"SQNR {ratio:.1f} dB"
            rows.append(("float", "-> quantized", "exact" if ratio == math.inf else shown))
        outputs = self._lowered if lowered else "not reached"
        if isinstance(outputs, str):
            rows.append((reference, "-> lowered", outputs))
        else:
            rows.append(
                (reference, "-> lowered", largest_error(self._compare(self._expected, outputs)))
            )
        if trial is None:
            rows.append(("lowered", "-> device", "not run"))
        else:
            source, name = (
                (self._expected, reference) if isinstance(outputs, str) else (outputs, "lowered")
            )
            error = largest_error(self._compare(source, trial.outputs))
            rows.append((name, "-> device", f"{error} on {trial.device}"))
        return table(rows)

    def _fail(self, stage: Stage, headline: str, details: list[str]) -> NoReturn:
        raise CheckFailed(stage, "\n".join([headline, *details]))
