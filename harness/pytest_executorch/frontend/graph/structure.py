"""A model's arguments and results: nested as users write them, and flat as in a program."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch.utils import _pytree as pytree

from ...errors import ConfigError
from ...pte.method import Method
from ...pte.outputs import with_text
from ...pte.program import Program
from ...pte.values import Sample
from .tensors import TorchValue, copied, to_torch


class Inputs:
    """Positional and keyword arguments for one call: `Inputs(x, mask=m)`."""

    def __init__(self, /, *args: Any, **kwargs: Any) -> None:
        self.args = args
        self.kwargs = kwargs

    def __repr__(self) -> str:
        return f"Inputs(*{self.args!r}, **{self.kwargs!r})"


InputsLike = Inputs | Sequence[Any] | dict[str, Any] | torch.Tensor


def as_inputs(given: InputsLike, what: str = "inputs") -> Inputs:
    """A copy. A tuple is positional arguments, a dict keyword ones, and a tensor stands alone."""
    if isinstance(given, torch.Tensor):
        given = Inputs(given)
    elif isinstance(given, dict):
        given = Inputs(**given)
    elif isinstance(given, tuple | list):
        given = Inputs(*given)
    if not isinstance(given, Inputs):
        raise ConfigError(f"{what} must be a tuple such as (x,), not a {type(given).__name__}")
    args, kwargs = pytree.tree_map(copied, (given.args, given.kwargs))
    return Inputs(*args, **kwargs)


def each_inputs(given: object, what: str) -> Iterator[Inputs]:
    if isinstance(given, torch.Tensor | dict | Inputs | str) or not hasattr(given, "__iter__"):
        raise ConfigError(f"{what} must be a list of input tuples, such as [(x,), (y,)]")
    return (as_inputs(item, f"each item of {what}") for item in given)


def flatten(inputs: Inputs, structure: pytree.TreeSpec | None = None) -> list[TorchValue]:
    """The leaves in the program's order, whatever the order of the user's keywords and keys."""
    tree = (inputs.args, inputs.kwargs)
    leaves: list[TorchValue]
    leaves, own = pytree.tree_flatten(tree)
    # A bare .pte's inputs may also be given flat.
    is_flat = not inputs.kwargs and len(leaves) == len(inputs.args)
    if structure is None or own == structure or is_flat:
        return leaves
    try:
        return list(structure.flatten_up_to(tree))
    except (ValueError, KeyError) as error:
        raise ConfigError(
            f"the inputs are not structured as they were at export: {error}"
        ) from None


def unflatten(leaves: Sequence[TorchValue], structure: pytree.TreeSpec) -> Inputs:
    """New tensors, since a model may write to its inputs."""
    args, kwargs = pytree.tree_unflatten([copied(value) for value in leaves], structure)
    return Inputs(*args, **kwargs)


def input_structure(program: Program, method: Method) -> pytree.TreeSpec | None:
    return program.compiled.input_structure if program.compiled else _parse(method.input_structure)


def output_structure(program: Program, method: Method) -> pytree.TreeSpec | None:
    compiled = program.compiled
    return compiled.output_structure if compiled else _parse(method.output_structure)


def as_returned(program: Program, method: Method, outputs: Sample) -> Any:
    tensors = [to_torch(value) for value in with_text(method, outputs)]
    structure = output_structure(program, method)
    if structure is None or structure.num_leaves != len(tensors):
        return tensors[0] if len(tensors) == 1 else tuple(tensors)
    return pytree.tree_unflatten(tensors, structure)


def output_names(structure: pytree.TreeSpec) -> list[str]:
    """As in "output['a'][0]"."""
    nest = pytree.tree_unflatten(range(structure.num_leaves), structure)
    return [f"output{pytree.keystr(path)}" for path, _ in pytree.tree_leaves_with_path(nest)]


def _parse(serialized: str) -> pytree.TreeSpec | None:
    # A class that is not registered here leaves the values flat. So does anything that torch
    # would import a module for, since a file must not choose what gets imported.
    try:
        return None if names_a_module(serialized) else pytree.treespec_loads(serialized)
    except Exception:
        return None


def names_a_module(serialized: str) -> bool:
    return not {"default_factory_module", "__enum__"}.isdisjoint(texts_of(serialized))


def texts_of(serialized: str) -> list[str]:
    """Those of a spec, decoded as torch would: a node's context is JSON within JSON."""

    def decoded(node: dict[str, Any]) -> list[Any]:
        with suppress(KeyError, TypeError, ValueError):
            node["context"] = json.loads(node["context"], object_pairs_hook=list)
        return list(node.items())

    leaves = pytree.tree_leaves(json.loads(serialized, object_hook=decoded))
    return [leaf for leaf in leaves if isinstance(leaf, str)]
