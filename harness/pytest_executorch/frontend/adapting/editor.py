"""Edits a graph of static shapes. What depends on constants alone is computed at once."""

import copy
import operator
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, Self

import torch
from torch import Tensor
from torch.fx import GraphModule, Node
from torch.fx.node import map_aggregate
from torch.utils._pytree import tree_leaves, tree_map

from ...pte.program import Rewrite
from ..graph.dataflow import is_written, operator_name
from ..graph.provenance import is_within, node_origin

aten = torch.ops.aten

_CONSTANT = "constant"
_ORIGIN = ("nn_module_stack", "stack_trace")

Replacement = Node | Sequence[Node | None] | None  # None leaves the node as it is.


def shape_of(node: Any) -> tuple[int, ...]:
    return tuple(tree_leaves(node.meta["val"])[0].shape)


def constant_of(given: object) -> Tensor | None:
    return given.meta.get(_CONSTANT) if isinstance(given, Node) else None


def scalar_of(given: object) -> Any:
    """A number, or that of a constant whose elements are all alike. Otherwise None."""
    if isinstance(given, int | float):
        return given
    value = constant_of(given)
    return value.max().item() if value is not None and value.min() == value.max() else None


def arguments(node: Any) -> SimpleNamespace:
    """By their names in the schema, with its defaults. The first is also `x`."""
    schema = node.target._schema.arguments
    named = {one.name: one.default_value for one in schema} | node.kwargs
    named |= zip((one.name for one in schema), node.args, strict=False)
    return SimpleNamespace(**{**named, "x": named[schema[0].name]})


def only_user(node: Node) -> Node | None:
    return next(iter(node.users)) if len(node.users) == 1 else None


@dataclass(frozen=True)
class Pass:
    operators: Collection[str]
    rewrite: Callable[["Editor", Node], Replacement]


def rewrites(*operators: str) -> Callable[[Callable[["Editor", Node], Replacement]], Pass]:
    """Makes a pass of a function that gives what takes the place of one of these operators."""
    return lambda function: Pass(operators, function)


class Editor:
    def __init__(self, module: GraphModule, kept: Collection[str]) -> None:
        """The modules that are `kept` in float are left as they are."""
        self._module, self._kept, self.graph = module, kept, copy.deepcopy(module.graph)
        self._node = self.graph.output_node()
        self.rewrites: list[Rewrite] = []
        attributes = self.graph.find_nodes(op="get_attr")
        changing = {node.target for node in attributes if is_written(node)}
        for node in attributes:
            value = operator.attrgetter(node.target)(module)
            if isinstance(value, Tensor) and node.target not in changing:
                node.meta[_CONSTANT] = node.meta["val"] = value.detach()

    def branch(self) -> Self:
        """A copy, for a trial."""
        other = copy.copy(self)
        other.graph, other.rewrites = copy.deepcopy(self.graph), list(self.rewrites)
        return other

    def may_change(self, node: Node) -> bool:
        """Whether it computes on float32 alone, and is wanted in int8."""
        varying = [one for one in node.all_input_nodes if constant_of(one) is None]
        values = [tree_leaves(one.meta.get("val"))[:1] for one in (node, *varying)]
        is_float = all(getattr(one, "dtype", None) == torch.float32 for (one,) in values)
        return is_float and all(one.numel() for (one,) in values) and not self.is_kept(node)

    def is_kept(self, node: Node) -> bool:
        return is_within(node, self._kept)

    def apply(self, step: Pass) -> None:
        for node in list(self.graph.nodes):
            if node.users and operator_name(node) in step.operators and self.may_change(node):
                with self.at(node):
                    self.replace(node, step.rewrite(self, node))
        self.fold_constants()

    def fold_constants(self) -> None:
        for node in list(self.graph.nodes):
            if operator_name(node) and _is_computable(node.target, node.all_input_nodes):
                with self.at(node):
                    values = _computed(node.target, node.args, node.kwargs)
                    self.replace(node, tree_map(self.constant, values))
        self.graph.eliminate_dead_code(lambda node: node.op != "get_attr" and node.is_impure(False))

    @contextmanager
    def at(self, node: Node) -> Iterator[None]:
        """New nodes come before this one, and from its module and line."""
        earlier, self._node = self._node, node
        with self.graph.inserting_before(node):
            yield
        self._node = earlier

    def note(self, description: str) -> None:
        origin = node_origin(self._node)
        rewrite = Rewrite((origin and origin.module) or "", description)
        self.rewrites += [rewrite] * (rewrite not in self.rewrites)

    def replace(self, node: Node, new: Replacement) -> None:
        """Of several results, one that is None must have no users."""
        if isinstance(new, Node):
            node.replace_all_uses_with(new, lambda user: user is not new)
        elif new is not None:
            for user in list(node.users):
                self.replace(user, new[user.args[1]])  # type: ignore[index]
                self.graph.erase_node(user)
        if new is not None and not node.users:
            self.graph.erase_node(node)

    def constant(self, value: Tensor) -> Node:
        node = self.graph.create_node("get_attr", _CONSTANT)
        value = value.float() if value.dtype == torch.float64 else value
        node.meta |= {_CONSTANT: value, "val": value}
        return node

    def call(self, target: Any, *args: Any, **kwargs: Any) -> Node:
        """The node of one operator. Tensors among its arguments become constants."""
        args = map_aggregate(args, lambda one: self.constant(one) if torch.is_tensor(one) else one)
        operands = [one for one in tree_leaves((args, kwargs)) if isinstance(one, Node)]
        if _is_computable(target, operands):
            return self.constant(_computed(target, args, kwargs))
        node = self.graph.call_function(target, args, kwargs)
        node.meta |= {key: self._node.meta[key] for key in _ORIGIN if key in self._node.meta}
        values, keywords = torch.fx.map_arg((args, kwargs), _without_data)
        node.meta["val"] = target(*values, **keywords)
        return node

    def view(self, x: Node, shape: Sequence[int]) -> Node:
        return x if shape_of(x) == tuple(shape) else self.call(aten.reshape.default, x, [*shape])

    def permute(self, x: Node, dims: Sequence[int]) -> Node:
        return self.call(aten.permute.default, x, [*dims])

    def move(self, x: Node, source: int, destination: int) -> Node:
        dims = list(range(rank := len(shape_of(x))))
        dims.insert(destination % rank, dims.pop(source))
        return self.permute(x, dims)

    def slice(self, x: Node, dim: int, start: int, end: int) -> Node:
        is_whole = (start, end) == (0, shape_of(x)[dim])
        return x if is_whole else self.call(aten.slice.Tensor, x, dim, start, end)

    def finished(self) -> GraphModule:
        """With only the constants that it reads."""
        root, names = dict[str, object](), dict[int, str]()
        for node in self.graph.nodes:
            node.meta.pop("from_node", None)  # Each is judged alone, so each is a root.
            if (value := node.meta.pop(_CONSTANT, None)) is not None:
                node.target = names.setdefault(id(value), f"{_CONSTANT}_{len(names)}")
                root[node.target] = value.clone(memory_format=torch.contiguous_format)
            elif node.op == "get_attr":
                root[node.target] = operator.attrgetter(node.target)(self._module)
        return GraphModule(root, self.graph)


def _is_computable(target: Any, operands: Sequence[Node]) -> bool:
    is_random = torch.Tag.nondeterministic_seeded in target.tags
    is_pure = not is_random and not target._schema.is_mutable and target.namespace == "aten"
    has_tensors = all("Tensor" in str(one.type) for one in target._schema.returns)
    return is_pure and has_tensors and all(constant_of(one) is not None for one in operands)


def _computed(target: Any, args: Any, kwargs: Any) -> Any:
    values, keywords = torch.fx.map_arg((args, kwargs), constant_of)
    return target(*values, **keywords)


def _without_data(node: Node) -> Tensor:
    return torch.empty(shape_of(node), dtype=node.meta["val"].dtype, device="meta")
