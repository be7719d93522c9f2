"""The TOSA graphs that ExecuTorch gives to Vela, for generated networks and for `models`."""

import pickle
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from executorch.backends.arm.quantizer import get_symmetric_a16w8_quantization_config

from models import known_faults, networks, operators
from pytest_executorch import EthosUFlow, Harness, HarnessError
from pytest_executorch.frontend.compiler.executorch_calls import recording_tosa
from pytest_executorch.frontend.generation.network import generate

SEED = 5001


class Int16Flow(EthosUFlow):
    def quantizer(self, target, options):
        return (
            super().quantizer(target, options).set_global(get_symmetric_a16w8_quantization_config())
        )


def subjects(count: int) -> Iterator[str]:
    yield from (f"network {name}" for name in networks.__all__ if name != "inputs_like")
    yield from (f"fault {name}" for name in known_faults.CASES)
    yield from (f"operator {name}" for name in operators.CASES)
    yield from (f"generated {number}" for number in range(count))


def graphs_of(subject: str, folder: Path) -> list[bytes]:
    """None if ExecuTorch delegates nothing of it. They are kept in the folder for the next run."""
    if not (kept := folder / f"{subject}.pickle").exists():
        kind, name = subject.split()
        make = {
            "network": lambda: getattr(networks, name)(),
            "fault": lambda: known_faults.CASES[name](),
            "operator": lambda: operators.CASES[name].build(),
            "generated": lambda: generate(SEED, int(name)).make(),
        }[kind]
        is_wide = kind == "generated" and int(name) % 5 == 4
        with tempfile.TemporaryDirectory() as cache, recording_tosa(True) as recorded:
            harness = Harness("corstone-300", launcher="none", cache_dir=cache)
            with suppress(HarnessError):
                harness.compile(*make(), flow=Int16Flow() if is_wide else "ethos-u")
        kept.write_bytes(pickle.dumps([one.graph for one in recorded.values()]))
    return pickle.loads(kept.read_bytes())
