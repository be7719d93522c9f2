"""How a method's flat inputs and outputs map to the model's arguments and return value."""

from collections.abc import Sequence
from typing import Any, TypeVar

from torch.utils import _pytree as pytree

from .method import Method
from .program import Program
from .values import Leaf

T = TypeVar("T")


def input_structure(program: Program, method: Method) -> pytree.TreeSpec | None:
    if program.compiled:
        return program.compiled.input_structure
    return _parse(method.input_structure)


def output_structure(program: Program, method: Method) -> pytree.TreeSpec | None:
    if program.compiled:
        return program.compiled.output_structure
    structure = _parse(method.output_structure)
    return structure if structure and structure.num_leaves <= len(method.outputs) else None


def returned(program: Program, method: Method, outputs: Sequence[T]) -> list[T]:
    """The outputs that the model returns. Inputs that it changes in place come before them."""
    structure = output_structure(program, method)
    return list(outputs[len(outputs) - structure.num_leaves if structure else 0 :])


def as_returned(program: Program, method: Method, leaves: Sequence[Leaf]) -> Any:
    structure = output_structure(program, method)
    if structure is None:
        return leaves[0] if len(leaves) == 1 else tuple(leaves)
    return pytree.tree_unflatten(leaves, structure)


def output_names(program: Program, method: Method) -> list[str]:
    """As in "output['a'][0]"."""
    positions = returned(program, method, range(len(method.outputs)))
    paths = pytree.tree_leaves_with_path(as_returned(program, method, positions))
    return [f"output{pytree.keystr(path)}" for path, _ in paths]


def _parse(serialized: str) -> pytree.TreeSpec | None:
    # A class that is not registered here leaves the values flat. So does anything that torch
    # would import a module for, since a file must not choose what gets imported.
    if not serialized or "defaultdict" in serialized or "__enum__" in serialized:
        return None
    try:
        return pytree.treespec_loads(serialized)
    except Exception:
        return None
