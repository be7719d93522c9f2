"""A device and an oracle in NumPy, on which `verify` runs with no compiler, simulator or torch."""

from contextlib import contextmanager

import numpy as np

from pytest_executorch.cli.self_test import KNOWN_PROGRAM
from pytest_executorch.config.target_files import load_target
from pytest_executorch.device.device import CustomKernels, DeviceInfo
from pytest_executorch.device.interpreter.program import ProgramInterpreter
from pytest_executorch.device.session import Execution
from pytest_executorch.device.trace import Trace, TracedInstruction
from pytest_executorch.protocol.messages import Usage
from pytest_executorch.pte.outputs import Output
from pytest_executorch.pte.program import Program
from pytest_executorch.verify.case import Calls, Case, References
from pytest_executorch.verify.compare import Tolerance
from pytest_executorch.verify.criteria import Criteria
from pytest_executorch.verify.lockstep import Inspection
from pytest_executorch.verify.oracle import GraphOracle, Oracle
from pytest_executorch.verify.plan import Plan

PROGRAM = Program.load(KNOWN_PROGRAM)
MUL, ADD = "aten::mul.out", "aten::add.out"
RIGHT = {MUL: np.multiply, ADD: np.add}
X = np.arange(-32, 32, dtype=np.float32) / 4
STEP = 1 / 16  # Every right output is a whole number of these.


def model(x):
    return x * x + x


def kernels_of(functions):
    def kernel(method, instruction, current):
        return [functions[instruction.name](*(current[at] for at in instruction.args[:2]))]

    return kernel


class ScriptedDevice:
    """`wrong` replaces kernels by name. `trouble` is raised as it loads, runs or traces."""

    last_result = None

    def __init__(self, name="chip", wrong=None, *, obstacle=None, custom=None, **trouble):
        runtime = "executorch" if name == "host" else "bundled"
        self.info = DeviceInfo(name, "cortex-m55", "scripted", "", runtime, "")
        self.loads = self.traced = 0
        self._kernels = kernels_of(RIGHT | (wrong or {}))
        self._obstacle, self._custom, self._trouble = obstacle, custom or {}, trouble

    def obstacle(self, load):
        return self._obstacle

    def custom_kernels(self, program, given):
        return CustomKernels(self._custom, list(self._custom.values()))

    @contextmanager
    def open(self, load, kernels):
        self.loads += 1
        self._raise("on_load")
        self._method = load.methods[0]
        yield self

    def run(self, samples, methods):
        self._raise("on_run")
        self._samples, interpreter = samples, ProgramInterpreter(self._method, self._kernels)
        usage = Usage(*[0] * len(Usage._fields))
        return Execution([interpreter.run(one) for one in samples], [], usage, None)

    def traces(self, numbers, watched=(), only=()):
        def recording(method, instruction, current):
            before.append(current)
            return self._kernels(method, instruction, current)

        self._raise("on_trace")
        method, before = self._method, []
        interpreter = ProgramInterpreter(method, recording)
        for number in numbers:
            self.traced += 1
            traced = []
            for at in interpreter.steps(self._samples[number]):
                written = [*method.results(method.instructions[at]), *watched]
                after = {index: interpreter.read(index) for index in written}
                traced.append(TracedInstruction(at, before.pop(), after))
            yield Trace(number, traced, interpreter.outputs())

    def _raise(self, when):
        if when in self._trouble:
            raise self._trouble[when]


class NumpyOracle(Oracle):
    recompute = staticmethod(kernels_of(RIGHT))

    def own_outputs(self, program, method, samples):
        return [[model(x)] for (x,) in samples]


class ScriptedGraphs(NumpyOracle, GraphOracle):
    """Of a model that was compiled here. It answers with what it is given."""

    is_compiled_here = True

    def __init__(self, lowered=None, inspection=None, rounded=(), rewrite=None):
        self.lowerings = 0
        self._lowered, self._rounded, self._rewrite = lowered or [[model(X)]], rounded, rewrite
        self._inspection = inspection or Inspection(judged=2)

    def faulty_pass(self):
        return self._rewrite

    def lowered_outputs(self):
        self.lowerings += 1
        return self._lowered

    def inspect_lowering(self, numbers):
        return self._inspection

    def dithered(self, numbers, seed):
        return [[self._rounded[seed % len(self._rounded)]]] if self._rounded else self._lowered

    def texts(self):
        return {}


def run_of(*inputs):
    return Case.to_run(PROGRAM, Calls.of([[x] for x in inputs or [X]]), ())


def float_case(*inputs, oracle=None, **criteria):
    references = References([[model(x)] for x in inputs or [X]], "float", "model")
    return run_of(*inputs).to_check(references, Criteria(**criteria), oracle or NumpyOracle())


def quantized_case(steps_off=0, oracle=None, floats=None, qtol=None):
    """Its reference lies so many steps from what the program computes."""
    expected, floats = (
        model(X) + np.float32(steps_off) * STEP,
        model(X) if floats is None else floats,
    )
    references = References([[expected]], "quantized", "model", [[floats]])
    oracle, outputs = oracle or ScriptedGraphs(), [Output("output", STEP)]
    return run_of().to_check(references, Criteria(Tolerance(qtol)), oracle, outputs)


def plan_of(*devices):
    return Plan(load_target("corstone-300"), (devices or [ScriptedDevice()])[0].info, devices)
