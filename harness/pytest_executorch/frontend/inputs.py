"""A model's arguments, however the user wrote them."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

from ..errors import ConfigError
from ..pte.values import Leaf, copy_leaf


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
    args, kwargs = pytree.tree_map(copy_leaf, (given.args, given.kwargs))
    return Inputs(*args, **kwargs)


def as_input_list(given: object, what: str) -> list[Inputs]:
    if isinstance(given, torch.Tensor | dict | Inputs | str) or not hasattr(given, "__iter__"):
        raise ConfigError(f"{what} must be a list of input tuples, such as [(x,), (y,)]")
    return [as_inputs(item, f"each item of {what}") for item in given]


def flatten(inputs: Inputs, structure: pytree.TreeSpec | None = None) -> list[Leaf]:
    """The leaves in the program's order, whatever the order of the user's keywords and keys."""
    tree = (inputs.args, inputs.kwargs)
    leaves: list[Leaf]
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


def unflatten(leaves: Sequence[Leaf], structure: pytree.TreeSpec) -> Inputs:
    """New tensors, since a model may write to its inputs."""
    args, kwargs = pytree.tree_unflatten([copy_leaf(leaf) for leaf in leaves], structure)
    return Inputs(*args, **kwargs)
