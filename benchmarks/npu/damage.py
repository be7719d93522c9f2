"""Changes one thing in a program's command stream or weights, and sees what a check makes of it."""

import warnings
from random import Random

import torch

from pytest_executorch import CannotRun, CheckFailed, ConfigError, FirmwareError, Harness, Result
from pytest_executorch.device.npu.blob import read_blob

MISSED = "passed, although an output moved by more than a step"


def changed(result: Result, chance: Random) -> bytes:
    """One bit or one byte, in the commands or in the weights."""
    pte, stored = bytearray(result.program.pte), bytes(result.program.method().delegates[0].blob)
    blob, start = read_blob(stored), pte.index(stored)
    commands = start + stored.index(b"COP1"), 32 + 4 * len(blob.commands)
    first, size = chance.choice(
        [commands, (start + stored.index(blob.constants), len(blob.constants))]
    )
    pte[first + chance.randrange(size)] ^= chance.choice(
        [1 << chance.randrange(8), chance.randrange(1, 256)]
    )
    return bytes(pte)


def outcome(harness: Harness, result: Result, inputs: tuple[torch.Tensor, ...], pte: bytes) -> str:
    try:
        with warnings.catch_warnings(action="ignore"):
            outputs = harness.check(pte, inputs, expected=result.outputs).outputs
    except (CheckFailed, FirmwareError, ConfigError, CannotRun) as error:
        kinds = {
            CheckFailed: "wrong outputs",
            FirmwareError: "a bad access",
            CannotRun: "not verified",
        }
        return kinds.get(type(error), "damaged")
    steps = (outputs - result.outputs).abs().max() / result.program.compiled.outputs[0].step
    return MISSED if steps > 1.01 else "passed, within a step"
