"""Which of a method's outputs the model returns, and what to call them."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from .method import Method


@dataclass(frozen=True)
class Output:
    name: str
    step: float | None = None  # None for an output that is not quantized.
    limits: tuple[float, float] | None = None  # Of its quantized range, if that is known.


def returned_outputs(method: Method) -> list[Output]:
    """They are the method's last ones. Inputs that it changes in place come before them."""
    count = len(method.outputs)
    try:
        paths = list(_paths(json.loads(method.output_structure)[1]))
    except (ValueError, LookupError, TypeError, RecursionError):
        paths = None
    if paths is None or len(paths) > count:
        paths = [""] if count == 1 else [f"[{position}]" for position in range(count)]
    return [Output(f"output{path}") for path in paths]


def _paths(node: dict[str, Any]) -> Iterator[str]:
    """As in "['a'][0]", from torch's serialized form of a nest of containers."""
    if node["type"] is None:
        yield ""
    children = node["children_spec"]
    keys = json.loads(node["context"]) if node["type"] == "builtins.dict" else range(len(children))
    for key, child in zip(keys, children, strict=True):
        yield from (f"[{key!r}]{path}" for path in _paths(child))
