"""Compiles a TOSA graph for each NPU and memory mode, and holds the model against the reference."""

import struct
from collections.abc import Iterator, Sequence

import numpy as np
from executorch.backends.arm.arm_vela import vela_compile
from tosa.Attribute import Attribute
from tosa.RoundingMode import RoundingMode

from pytest_executorch import CompileError
from pytest_executorch.device.npu.machine import Stream
from pytest_executorch.device.npu.problems import StreamProblem, Unverified
from pytest_executorch.frontend.compiler import tosa
from pytest_executorch.frontend.graph.phases import native_output_dropped, quiet

FAST_SCRATCH = 384 << 10
_SYSTEMS = {"55": "Ethos_U55_High_End_Embedded", "65": "Ethos_U65_High_End"}
_MODES = ("Shared_Sram", "Sram_Only", "Dedicated_Sram")
SETUPS = [
    (npu, mode)
    for npu in ("u55-32", "u55-128", "u55-256", "u65-256", "u65-512")
    for mode in _MODES[: 2 + npu.startswith("u65")]
]
EQUAL = "equal"
_SAMPLES = 2


def compiled(graph: bytes, npu: str, mode: str, *flags: str) -> bytes:
    options = [f"--accelerator-config=ethos-{npu}", "--config=Arm/vela.ini", "--output-format=raw"]
    options += [f"--system-config={_SYSTEMS[npu[1:3]]}", f"--memory-mode={mode}"]
    options += [f"--arena-cache-size={FAST_SCRATCH}"] * (mode == "Dedicated_Sram")
    with quiet(), native_output_dropped():
        return vela_compile(graph, [*options, *flags]).processed_bytes


def with_double_rounding(graph: bytes) -> bytes:
    """ExecuTorch asks for single rounding alone, but other front ends do not."""
    block = tosa.block_of(edited := bytearray(graph))
    for operator in map(block.Operators, range(block.OperatorsLength())):
        if operator.AttributeType() == Attribute.RescaleAttribute:
            table = operator.Attribute()
            has_wide_scale = table.Offset(4) and table.Bytes[table.Pos + table.Offset(4)]
            if has_wide_scale:
                struct.pack_into(
                    "<I", edited, table.Pos + table.Offset(6), RoundingMode.DOUBLE_ROUND
                )
    return bytes(edited)


def random_inputs(graph: bytes, seed: int) -> list[bytes]:
    chance, inputs = np.random.default_rng(seed), []
    for shape, kind in tosa.input_types(graph):
        reach = {1: 128, 2: 32768}.get(np.dtype(kind).itemsize, 1000) >> 2 * (seed % 2)
        inputs.append(chance.integers(-reach, reach, shape).astype(kind).tobytes())
    return inputs


def outcomes(graph: bytes, setups: Sequence[Sequence[str]] = SETUPS) -> Iterator[str]:
    """One for each setup."""
    samples = [random_inputs(graph, seed) for seed in range(_SAMPLES)]
    try:
        expected = [
            [one.tobytes() for one in tosa.run_reference(graph, given)] for given in samples
        ]
    except CompileError:
        yield from ["the reference refuses the inputs"] * len(setups)
        return
    decoder = None
    for setup in setups:
        try:
            stream = Stream(compiled(graph, *setup), decoder)
            decoder = stream.decoder
            got = [
                stream.run(given, FAST_SCRATCH * (setup[1] == "Dedicated_Sram"))
                for given in samples
            ]
            yield EQUAL if got == expected else "differs"
        except StreamProblem as problem:
            yield f"{'refused' if isinstance(problem, Unverified) else 'stopped'}: {problem}"
        except Exception as error:
            if not isinstance(error, FileNotFoundError | KeyError):  # Vela wrote no stream.
                raise
            yield "Vela fails"
