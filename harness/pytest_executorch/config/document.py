"""Reads a YAML file as people write it, and remembers the line of every value.

Scalars stay text until a typed field converts them, so 000683012345 and 12E45678 survive.
"""

import gc
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from yaml.composer import Composer
from yaml.nodes import MappingNode, ScalarNode, SequenceNode

from ..errors import ConfigError, harmless
from ..files import cannot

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


class DocumentError(ConfigError):
    """Each problem is a place and a cause."""

    def __init__(self, *problems: tuple[str, str]) -> None:
        super().__init__(*problems)
        _, self.cause = problems[0]

    def __str__(self) -> str:
        return harmless("\n".join(f"{place}: {cause}" for place, cause in self.args))


class OverLimit(DocumentError):
    """The file is too large, or nested too deeply."""


@dataclass
class Document:
    path: Path
    data: dict[str, Any] = field(default_factory=dict)
    places: dict[Key, tuple[str, int]] = field(default_factory=dict)  # A file and a line.

    def place(self, key: Key) -> str:
        """The file and line of a key, or of the nearest one above it."""
        while key and key not in self.places:
            key = key[:-1]
        return "{}:{}".format(*self.places.get(key, (self.path, 1)))

    def error(self, key: Key, cause: str) -> DocumentError:
        return DocumentError((self.place(key), cause))


def read_document(
    path: Path,
    *,
    verbatim: Collection[str] = (),
    max_bytes: int = MAX_BYTES,
    max_values: int = MAX_VALUES,
) -> Document:
    """Keys are folded to lower case, except those directly under a key in `verbatim`."""
    if was_collecting := gc.isenabled():
        gc.disable()  # Scanning the nodes of a large baseline takes a third of the time.
    try:
        with cannot(f"read {path}"), path.open("rb") as stream:
            raw = stream.read(max_bytes + 1)
        if len(raw) > max_bytes:
            raise OverLimit(
                (str(path), f"the file is larger than the limit of {max_bytes:,} bytes")
            )
        text = decode(raw)
        return _Loader(text, path, verbatim, max_values).load()
    except yaml.reader.ReaderError as error:
        line = raw.count(b"\n", 0, error.position) + 1
        cause = f"not UTF-8 or UTF-16 text: {error.reason}"
        raise DocumentError((f"{path}:{line}", cause)) from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        nearby = "".join(text.splitlines()[max(line - 2, 0) : line])
        hint = "".join(advice for character, advice in _INVISIBLE.items() if character in nearby)
        raise DocumentError((f"{path}:{line}", f"not valid YAML: {error.problem}{hint}")) from None
    finally:
        if was_collecting:
            gc.enable()


def decode(raw: bytes) -> str:
    """The text as PyYAML's reader gives it, without the marks at its start and end."""
    return str(yaml.reader.Reader(raw).prefix(len(raw))).lstrip("\ufeff").rstrip("\0")


class _Loader(_Parser, Composer):  # type: ignore[misc]
    """Composes in Python: the composer in C refuses an anchor's name that is used again."""

    def __init__(self, text: str, path: Path, verbatim: Collection[str], max_values: int) -> None:
        _Parser.__init__(self, text)
        Composer.__init__(self)
        self.document, self.file_name = Document(path), str(path)
        self.verbatim, self.max_values = verbatim, max_values
        self.depth = self.nodes = self.values = 0

    def load(self) -> Document:
        while Composer.check_node(self):
            if not _is_null(root := self.compose_document()):
                if self.values:
                    raise self._error(root, "a second YAML document; keep to one")
                if not isinstance(root, MappingNode):
                    raise self._error(root, "expected lines of the form 'key: value'")
                self.document.data = self._expand(root, (), 0)
        return self.document

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()
        self.nodes += 1
        self._enforce_limits(event, self.depth, self.nodes // 3)  # Keys and '<<' are nodes too.
        if isinstance(event, yaml.ScalarEvent) and not event.anchor:  # Keeps large baselines quick.
            scalar = self.get_event()
            return ScalarNode("", scalar.value, scalar.start_mark, None, scalar.style)
        if not isinstance(event, yaml.AliasEvent):
            self.anchors.pop(event.anchor, None)
        self.depth += 1
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node

    def _expand(self, node: Any, key: Key, depth: int) -> Any:
        self.values += 1
        self._enforce_limits(node, depth, self.values)
        if isinstance(node, ScalarNode):
            return None if _is_null(node) else node.value
        if isinstance(node, MappingNode):
            return self._expand_mapping(node, key, depth + 1)
        items = {(*key, index): item for index, item in enumerate(node.value)}
        self.document.places |= {at: self._line(item) for at, item in items.items()}
        return [self._expand(item, at, depth + 1) for at, item in items.items()]

    def _expand_mapping(self, node: MappingNode, key: Key, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        lines: dict[str, int] = {}
        for name_node, value in node.value:
            if not isinstance(name := name_node.value, str) or _is_null(name_node):
                raise self._error(name_node, "a key must be plain text")
            if not key or key[-1] not in self.verbatim:
                name = name.strip().lower()
            if name in lines:
                cause = f"'{name}' is repeated; it is also on line {lines[name]}"
                raise self._error(name_node, cause)
            lines[name] = name_node.start_mark.line + 1
            if name == "<<":
                for source in value.value if isinstance(value, SequenceNode) else [value]:
                    if not isinstance(source, MappingNode):
                        raise self._error(source, "'<<' takes a mapping")
                    merged = self._expand(source, key, depth) | merged
            else:
                self.document.places[(*key, name)] = self._line(name_node)
                own[name] = self._expand(value, (*key, name), depth)
        return merged | own

    def _enforce_limits(self, at: Any, depth: int, values: int) -> None:
        if depth > MAX_DEPTH:
            raise OverLimit(
                (self._place(at), f"nested deeper than the limit of {MAX_DEPTH} levels")
            )
        if values > self.max_values:
            cause = f"more than the limit of {self.max_values:,} values, with aliases"
            raise OverLimit((self._place(at), cause))

    def _line(self, at: Any) -> tuple[str, int]:
        return self.file_name, at.start_mark.line + 1

    def _place(self, at: Any) -> str:
        return "{}:{}".format(*self._line(at))

    def _error(self, at: Any, cause: str) -> DocumentError:
        return DocumentError((self._place(at), cause))


def _is_null(node: Any) -> bool:
    return isinstance(node, ScalarNode) and not node.style and node.value in _NULLS
