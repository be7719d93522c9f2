"""A case: a program, its inputs and whatever references exist. Every way in makes one."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

from ..protocol.load import Load
from ..pte.edges import Edges, has_quantized_operators, program_inputs
from ..pte.grid import CODE_TYPES
from ..pte.method import Method
from ..pte.outputs import Output
from ..pte.program import Program
from ..pte.samples import SpooledSamples
from ..pte.values import Sample, Samples
from .criteria import Criteria
from .feedback import Feedback
from .oracle import GraphOracle, Oracle

ReferenceKind = Literal["float", "quantized", "expected"]

_SOURCES = {"own": "program's own operators, run in Python", "tester": "tester's reference"}


@dataclass(frozen=True)
class Calls:
    """They run in order, on one load."""

    inputs: Samples
    methods: Sequence[str]  # One for each call.
    numbers: Sequence[int] = ()  # What messages call them, if not 0, 1, 2 and so on.
    noun: Literal["sample", "call"] = "sample"
    given: Samples = ()  # The inputs as real numbers, where the program may take codes.
    feedback: Feedback = field(default_factory=dict)

    @classmethod
    def of(cls, inputs: Samples, method: str = "forward") -> Self:
        return cls(inputs, [method] * len(inputs))

    @classmethod
    def on(cls, method: Method, edges: Edges, given: Samples) -> Self:
        """Float values for an int8 input become its codes."""
        coded = (program_inputs(method, edges, sample) for sample in given)
        takes_codes = any(getattr(spec, "dtype", None) in CODE_TYPES for spec in method.inputs)
        inputs = SpooledSamples(coded) if takes_codes else given
        return cls(inputs, [method.name] * len(given), given=given)

    def number(self, position: int) -> int:
        return self.numbers[position] if self.numbers else position

    @property
    def are_several(self) -> bool:
        return len(self.inputs) > 1 or bool(self.numbers)


@dataclass(frozen=True)
class References:
    expected: Samples | None = None  # As real numbers, even where the program returns codes.
    kind: ReferenceKind = "expected"  # Only a quantized one can be told to have drifted.
    source: Literal["model", "given", "stored", "own", "tester"] = "stored"
    # Of a quantized program. They cover the first samples: those that are not perturbations.
    floats: Samples = ()
    calibration: Samples | None = ()  # None if the first sample served. Empty if it is unknown.
    lacking: str | None = None  # Why a check has nothing to compare with. Only a rule can fail it.
    # Makes the same check of milder inputs, if there can be references for those.
    probe: "Callable[[], Case | None] | None" = None
    # With feedback: makes the same check of the inputs that a device fed itself.
    refed: "Callable[[Samples], Case] | None" = None

    @property
    def name(self) -> str:
        is_model = self.source == "model"
        return f"{self.kind} model" if is_model else _SOURCES.get(self.source, "expected one")


@dataclass(frozen=True)
class Case:
    """Make one with `to_run` or `to_check`."""

    program: Program
    calls: Calls
    outputs: Sequence[Output]  # The first method's: inputs that it writes, and what it returns.
    references: References
    criteria: Criteria
    kernels: Sequence[Path]  # The user's own, beside those of the target.
    oracle: Oracle | None

    @classmethod
    def to_run(
        cls, program: Program, calls: Calls, kernels: Sequence[Path], outputs: Sequence[Output] = ()
    ) -> Self:
        outputs = outputs or program.outputs(program.method(calls.methods[0]))
        return cls(program, calls, outputs, References(), Criteria(), kernels, None)

    def to_check(
        self,
        references: References,
        criteria: Criteria,
        oracle: Oracle | None,
        outputs: Sequence[Output] = (),
    ) -> Self:
        """The same run, with something to hold it against."""
        judging = replace(self, references=references, criteria=criteria, oracle=oracle)
        return replace(judging, outputs=outputs or self.outputs)

    def with_feedback(
        self, feedback: Mapping[int, int], refed: "Callable[[Samples], Case] | None" = None
    ) -> Self:
        calls = replace(self.calls, feedback=feedback)
        return replace(self, calls=calls, references=replace(self.references, refed=refed))

    def as_chunk(self, numbers: Sequence[int], most_judged: int) -> Self:
        """For these samples of a data set."""
        criteria = replace(self.criteria, most_judged=most_judged)
        return replace(self, calls=replace(self.calls, numbers=numbers), criteria=criteria)

    @property
    def samples(self) -> Samples:
        return self.calls.inputs

    @property
    def method(self) -> Method:
        return self.program.method(self.calls.methods[0])

    @cached_property
    def load(self) -> Load:
        """Of the methods, in the order of their first calls."""
        return Load(
            self.program, tuple(map(self.program.method, dict.fromkeys(self.calls.methods)))
        )

    @property
    def sample_methods(self) -> list[Method]:
        return [*map(self.program.method, self.calls.methods)]

    @property
    def operator_calls(self) -> dict[str, int]:
        """How often each operator and delegate stands in the methods, sorted by name."""
        counts = sum((Counter(one.operator_counts) for one in self.load.methods), Counter[str]())
        return dict(sorted(counts.items()))

    @property
    def graphs(self) -> GraphOracle | None:
        return self.oracle if isinstance(self.oracle, GraphOracle) else None

    @property
    def is_of_model(self) -> bool:
        return bool(self.graphs and self.graphs.is_compiled_here)

    @property
    def is_check(self) -> bool:
        """Otherwise the program only runs."""
        references = self.references
        return references.expected is not None or bool(references.floats or references.lacking)

    @property
    def is_quantized(self) -> bool:
        if self.program.compiled:
            return self.program.compiled.is_quantized
        return self.is_check and has_quantized_operators(self.method)

    @property
    def min_sqnr_db(self) -> float | None:
        """None leaves quantization unjudged."""
        return self.criteria.min_sqnr_db if self.references.floats else None

    def outputs_of(self, method: Method | None) -> Sequence[Output]:
        return self._other_outputs.get(method.name, self.outputs) if method else self.outputs

    def returned(self, values: Sample, method: Method | None = None) -> Sample:
        """Of a method's outputs, those that the model returns."""
        return values[len(values) - sum(not one.is_input for one in self.outputs_of(method)) :]

    def real(self, values: Sample, method: Method | None = None) -> Sample:
        """Of a method's outputs, those that are compared, as real numbers."""
        outputs = self.outputs_of(method)
        return list(map(Output.real, outputs, values[len(values) - len(outputs) :]))

    def probed_by(self, probe: "Callable[[], Case | None]") -> Self:
        return replace(self, references=replace(self.references, probe=probe))

    @cached_property
    def _other_outputs(self) -> dict[str, list[Output]]:
        return {method.name: self.program.outputs(method) for method in self.load.methods[1:]}
