"""A model of the harness's own, from whatever form the test gave it in."""

import copy
import zipfile
from pathlib import Path
from typing import Any

import torch
from torch._library.custom_ops import OPDEFS
from torch.export import ExportedProgram

from ...errors import ConfigError
from ..graph.phases import phase, quiet, summarize

Model = torch.nn.Module | ExportedProgram | str | Path


def private_copy(model: Model, role: str = "model") -> torch.nn.Module | ExportedProgram:
    if isinstance(model, str | Path):
        if not Path(model).is_file():
            raise ConfigError(f"the {role}'s path names a .pt2 file; there is no file {model}")
        model = _load(Path(model))
    if not isinstance(model, torch.nn.Module | ExportedProgram):
        raise ConfigError(
            f"the {role} must be a module, an ExportedProgram or a .pt2 path, not {model!r:.80}"
        )
    if isinstance(model, ExportedProgram):
        return model  # Only read: graph() copies its tensors, and run() restores them.
    try:
        with quiet():
            # A module may hold what torch.library.custom_op returns, which cannot be copied.
            duplicate = copy.deepcopy(model, {id(one): one for one in OPDEFS.values()})
    except Exception as error:
        raise ConfigError(
            f"the {role} cannot be copied ({summarize(error)}). Pass its ExportedProgram instead."
        ) from error
    _set_eval_mode(duplicate)
    return duplicate


def _set_eval_mode(module: torch.nn.Module) -> None:
    try:
        module.eval()
    except NotImplementedError:  # An exported graph refuses, and has its mode baked in.
        for child in module.children():
            _set_eval_mode(child)


def _load(path: Path) -> ExportedProgram:
    if not zipfile.is_zipfile(path):
        is_program = path.suffix == ".pte"
        raise ConfigError(
            f"{path} is a ready program: give it to check() or run()"
            if is_program
            else f"{path} is not a .pt2 file from torch.export.save, or is truncated"
        )
    import torch.ao.quantization.fx._decomposed  # A converted model's operators.

    from .pt2 import as_data

    with phase(f"load {path}"):
        return torch.export.load(as_data(path))


def use_as_forward(model: Any, name: str) -> None:
    if isinstance(model, ExportedProgram) or not callable(getattr(model, name, None)):
        raise ConfigError(f"the model has no method '{name}'")
    model.forward = getattr(model, name)
