"""Reads a YAML file as people write it, and remembers the line of every value.

Scalars stay text until a typed field converts them, so 000683012345 and 12E45678 survive.
"""

import codecs
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from ..errors import ConfigError

Key = tuple[str | int, ...]

MAX_BYTES = 1 << 20
MAX_DEPTH = 16
MAX_VALUES = 20_000

_NULLS = {"", "~", "null", "Null", "NULL"}
_INVISIBLE = {
    "\t": " (indent with spaces, not tabs)",
    "\xa0": " (this line or the last has a no-break space)",
}
_Parser: Any = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


@dataclass
class Document:
    path: Path
    data: dict[str, Any] = field(default_factory=dict)
    places: dict[Key, str] = field(default_factory=dict)

    def place(self, key: Key) -> str:
        """The file and line of a key, or of the nearest one above it."""
        while key and key not in self.places:
            key = key[:-1]
        return self.places.get(key, f"{self.path}:1")

    def error(self, key: Key, cause: str) -> ConfigError:
        return ConfigError(f"{self.place(key)}: {cause}")


@dataclass
class _Node:
    line: int
    value: "str | list[_Node] | None"  # A mapping's list holds its keys and values in turn.
    is_mapping: bool = False


def read_document(
    path: Path,
    *,
    verbatim: Collection[str] = (),
    max_bytes: int = MAX_BYTES,
    max_values: int = MAX_VALUES,
) -> Document:
    """Keys are folded to lower case, except those directly under a key in `verbatim`."""
    text = _read_text(path, max_bytes)
    try:
        root = _parse(path, text, max_values)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or str(error).splitlines()[0]
        line = mark.line + 1 if mark else 1
        if "nesting depth" in problem:  # libyaml looks ahead, and may meet its own limit first.
            _enforce_limits(f"{path}:{line}", MAX_DEPTH + 1, 0, max_values)
        nearby = "".join(text.splitlines()[max(line - 2, 0) : line])
        hint = "".join(advice for character, advice in _INVISIBLE.items() if character in nearby)
        raise ConfigError(f"{path}:{line}: not valid YAML: {problem}{hint}") from None
    document = Document(path)
    if root is not None and root.value is not None:
        if not root.is_mapping:
            raise ConfigError(f"{path}:{root.line}: expected lines of the form 'key: value'")
        document.data = _Expander(document, verbatim, max_values).expand(root, ())
    return document


def _read_text(path: Path, max_bytes: int) -> str:
    try:
        with path.open("rb") as stream:
            raw = stream.read(max_bytes + 1)
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    if len(raw) > max_bytes:
        raise ConfigError(f"{path}: the file is larger than the limit of {max_bytes:,} bytes")
    is_utf16 = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return raw.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{path}:{line}: not UTF-8 text; save the file as UTF-8") from None


def _parse(path: Path, text: str, max_values: int) -> _Node | None:
    """Builds the tree from events, so that the limits apply before the whole file is read."""
    documents: list[_Node] = []
    open_lists = [documents]
    anchors: dict[str, _Node] = {}
    for count, event in enumerate(yaml.parse(text, Loader=_Parser)):
        line = event.start_mark.line + 1 if event.start_mark else 1
        if isinstance(event, yaml.CollectionEndEvent):
            open_lists.pop()
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise ConfigError(f"{path}:{line}: there is no anchor '{event.anchor}'")
            open_lists[-1].append(anchors[event.anchor])
        elif isinstance(event, yaml.NodeEvent):
            node = _Node(line, None, isinstance(event, yaml.MappingStartEvent))
            open_lists[-1].append(node)
            if not isinstance(event, yaml.ScalarEvent):
                node.value = []
                open_lists.append(node.value)
            elif event.style or event.value not in _NULLS:
                node.value = event.value
            if event.anchor:
                anchors[event.anchor] = node
        _enforce_limits(f"{path}:{line}", len(open_lists) - 1, count // 3, max_values)
    filled = [node for node in documents if node.value is not None]
    if len(filled) > 1:
        raise ConfigError(f"{path}:{filled[1].line}: a second YAML document; keep to one")
    return filled[0] if filled else None


def _enforce_limits(place: str, depth: int, values: int, max_values: int) -> None:
    if depth > MAX_DEPTH:
        raise ConfigError(f"{place}: nested deeper than the limit of {MAX_DEPTH} levels")
    if values > max_values:
        raise ConfigError(f"{place}: more than the limit of {max_values:,} values, with aliases")


@dataclass
class _Expander:
    document: Document
    verbatim: Collection[str]
    max_values: int
    values: int = 0

    def expand(self, node: _Node, key: Key, depth: int = 0) -> Any:
        self.values += 1
        _enforce_limits(self._place(node), depth, self.values, self.max_values)
        if not isinstance(node.value, list):
            return node.value
        if node.is_mapping:
            return self._expand_mapping(node.value, key, depth)
        items = []
        for index, item in enumerate(node.value):
            self.document.places[(*key, index)] = self._place(item)
            items.append(self.expand(item, (*key, index), depth + 1))
        return items

    def _expand_mapping(self, nodes: list[_Node], key: Key, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        lines: dict[str, int] = {}
        for name_node, value in zip(nodes[::2], nodes[1::2], strict=True):
            if not isinstance(name_node.value, str):
                raise ConfigError(f"{self._place(name_node)}: a key must be plain text")
            name = name_node.value
            if not key or key[-1] not in self.verbatim:
                name = name.strip().lower()
            if name in lines:
                raise ConfigError(
                    f"{self._place(name_node)}: '{name}' is repeated; "
                    f"it is also on line {lines[name]}"
                )
            lines[name] = name_node.line
            if name == "<<":
                merged = self._expand_merge(value, key, depth)
            else:
                self.document.places[(*key, name)] = self._place(name_node)
                own[name] = self.expand(value, (*key, name), depth + 1)
        return merged | own

    def _expand_merge(self, node: _Node, key: Key, depth: int) -> dict[str, Any]:
        is_list = isinstance(node.value, list) and not node.is_mapping
        merged: dict[str, Any] = {}
        for source in node.value if is_list and isinstance(node.value, list) else [node]:
            if not source.is_mapping:
                raise ConfigError(f"{self._place(source)}: '<<' takes a mapping")
            merged = self.expand(source, key, depth + 1) | merged
        return merged

    def _place(self, node: _Node) -> str:
        return f"{self.document.path}:{node.line}"
