"""Compiles a .pt2 with no test around it."""

from pathlib import Path

from torch.export import ExportedProgram

from ...device.station import Station
from ...errors import ConfigError
from ...pte.program import Program
from ...pte.values import Sample
from ..graph.structure import Inputs
from ..graph.tensors import to_sample
from ..model.loading import private_copy
from ..options import CompileOptions
from .compilation import compiling


def compile_saved(path: Path, station: Station) -> tuple[Program, Sample]:
    """The program, and the example inputs that were saved with the model."""
    exported = private_copy(path)
    assert isinstance(exported, ExportedProgram)
    if exported.example_inputs is None:
        raise ConfigError(f"{path} was saved without example inputs, so it cannot be compiled")
    args, kwargs = exported.example_inputs
    with compiling(station) as compiler:
        compilation = compiler.compile(exported, Inputs(*args, **kwargs), CompileOptions())
    return compilation.program, to_sample(compilation.model.example)
