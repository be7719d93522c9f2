"""A program's outputs on its own operators in Python, from the cache where that is safe."""

import io
from contextlib import suppress
from pathlib import Path

from ...cache import Cache, digest
from ...pte.method import Method, TensorSpec
from ...pte.program import Program
from ...pte.samples import load_samples, save_samples
from ...pte.values import Samples
from ..compiler.installation import installation_fingerprint
from ..graph.fingerprint import Unknowable, samples_key

# Their code is covered by the fingerprint of the installation.
_KNOWN = ("aten::", "cortex_m::", "dim_order_ops::", "executorch_prim::", "quantized_decomposed::")


class _NoOutputs(Exception):
    pass


def own_outputs(program: Program, method: Method, samples: Samples, cache: Cache) -> Samples | str:
    def write(folder: Path) -> None:
        from ...device.interpreter.program import NotInterpretable, ProgramInterpreter

        try:
            interpreter = ProgramInterpreter(method)
            with (folder / "outputs.npz").open("wb") as stream:
                save_samples(map(interpreter.run, samples), stream)
        except NotInterpretable as error:
            raise _NoOutputs(error) from None

    key = None
    with suppress(Unknowable):
        if all(name.startswith(_KNOWN) for name in method.operators):
            weights = (v.stored for v in method.values if isinstance(v, TensorSpec) and v.stored)
            key = digest(
                *(program.pte, method.name, samples_key(samples), installation_fingerprint(cache)),
                *map(bytes, weights),
            )
    try:
        with cache.entry("references", key, write) as folder:
            return load_samples(io.BytesIO((folder / "outputs.npz").read_bytes()))
    except _NoOutputs as reason:
        return str(reason)
