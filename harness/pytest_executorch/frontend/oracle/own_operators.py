"""A program's outputs on its own operators in Python, from the cache where that is safe."""

import io
from contextlib import suppress
from pathlib import Path

from ...cache import Cache, digest
from ...device.interpreter.program import NotInterpretable, ProgramInterpreter
from ...pte.method import Method, TensorSpec, is_primitive
from ...pte.program import Program
from ...pte.samples import load_samples, save_samples
from ...pte.values import Samples
from ...verify.oracle import Shake, Variant
from ..compiler.installation import installation_fingerprint
from ..compiler.patches import PATCHES
from ..graph.allowed_operators import require_allowed_in_program
from ..graph.fingerprint import Unknowable, samples_key
from ..graph.phases import summarize

# Their code is covered by the fingerprint of the installation.
_KNOWN = ("aten::", "cortex_m::", "dim_order_ops::", "executorch_prim::", "quantized_decomposed::")


def own_outputs(
    program: Program,
    method: Method,
    samples: Samples,
    cache: Cache,
    variant: Variant | None = None,
    models_npu: bool = False,
) -> Samples | str:
    def write(folder: Path) -> None:
        from .clipping import UnclippedKernels
        from .recompute import recompute
        from .shaken_streams import modelled_delegates
        from .shaking import ShakenKernels

        shaken = ShakenKernels(variant) if isinstance(variant, Shake) else None
        kernels = (shaken or UnclippedKernels()) if variant else recompute
        delegates = modelled_delegates(method, shaken) if models_npu else None
        interpreter = ProgramInterpreter(method, kernels, delegates)
        for name in (name for name in method.operators if not is_primitive(name)):
            try:
                require_allowed_in_program(name)
            except LookupError as error:
                raise NotInterpretable(f"Python does not run {name}: {error}") from None
        with (folder / "outputs.npz").open("wb") as stream:
            save_samples(map(interpreter.run, samples), stream)

    key = None
    with suppress(Unknowable):
        if all(name.startswith(_KNOWN) for name in method.operators):
            weights = (v.stored for v in method.values if isinstance(v, TensorSpec) and v.stored)
            key = digest(
                *(program.pte, method.name, samples_key(samples), installation_fingerprint(cache)),
                *(variant, models_npu, PATCHES.key(), *map(bytes, weights)),
            )
    try:
        with cache.entry("references", key, write) as folder:
            return load_samples(io.BytesIO((folder / "outputs.npz").read_bytes()))
    except NotInterpretable as error:
        cause = error.__cause__
        return f"{error} ({summarize(cause).splitlines()[0]:.120})" if cause else str(error)
