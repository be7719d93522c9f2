"""Notices what a test has patched in ExecuTorch or torchao, which their files do not show."""

import functools
import operator
import sys
import sysconfig
import types
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from ...cache import digest
from ..graph.fingerprint import KNOWN_PACKAGES, Unknowable

_WATCHED = ("executorch.", "torchao.quantization.pt2e")
_INSTALLED = tuple(map(sysconfig.get_path, ("stdlib", "purelib", "platlib")))
_MAX_DEPTH = 3
_CONTAINERS = (list, set, dict)
_PLAIN = (bool, int, float, str, bytes)


class _Namespace:
    """The entries of a module or a class, and what they are known to have been."""

    def __init__(self, entries: Mapping[str, Any]) -> None:
        self.entries = entries
        self.known = {name: _copy(one) for name, one in entries.items() if _matters(name, one)}
        self._unchanged: list[tuple[Any, list[Any]]] = []  # Each container with its contents.

    def changes(self) -> list[str]:
        """There are thousands of namespaces, so most are cleared by the identity of their parts."""
        if self._unchanged and all(
            len(items) == len(held) and all(map(operator.is_, items, held))
            for items, held in self._unchanged
        ):
            return []
        known, values = self.known, self.entries.values()
        found = [
            name
            for name, value in self.entries.items()
            if (old := known.get(name)) is not value and _differs(name, old, value)
        ]
        tables = [
            one for name, one in self.entries.items() if name in known and type(one) in _CONTAINERS
        ]
        parts = [values, *tables, *(one.values() for one in tables if isinstance(one, dict))]
        self._unchanged = [] if found else [(part, [*part]) for part in parts]
        return found

    def describe(self, name: str) -> object:
        return _described(self.entries.get(name), _MAX_DEPTH)


class Patches:
    """A module is known to be as shipped only if the harness imported it itself.

    Any other module's description goes into the key, as does whatever has changed since.
    """

    def __init__(self) -> None:
        self._modules: set[str] = set()
        self._latest = (0, "")
        self._watched: dict[str, _Namespace] = {}
        self._as_found: dict[str, str] = {}  # The digests of those that a test imported.
        self._as_found_digest = ""
        self._held: str | Unknowable | None = None

    def key(self) -> str:
        """Raises Unknowable while code of the user's stands in for any of theirs."""
        found = self._held or self._look()[0]
        if isinstance(found, Unknowable):
            raise Unknowable(*found.args)
        return found

    @contextmanager
    def held(self) -> Iterator[None]:
        """What the compiler imports or changes by itself during this block is no patch."""
        if self._held:
            yield
            return
        self._held, before = self._look()
        try:
            yield
        finally:
            self._held = None
            for owner, name in self._changes() - before:
                space = self._watched[owner]
                with suppress(Unknowable):
                    space.describe(name)
                    space.known[name] = _copy(space.entries.get(name))
            self._watch_new_modules()

    def _look(self) -> tuple[str | Unknowable, set[tuple[str, str]]]:
        """The key, and the changes that it covers."""
        if found := self._watch_new_modules():
            self._as_found |= {owner: _digest_as_found(space) for owner, space in found.items()}
            self._as_found_digest = digest(sorted(self._as_found.items()))
        changes = self._changes()
        try:
            now = [
                (owner, name, self._watched[owner].describe(name))
                for owner, name in sorted(changes)
            ]
        except Unknowable as patch:
            return patch, changes
        return digest(self._as_found_digest, now), changes

    def _watch_new_modules(self) -> dict[str, _Namespace]:
        # A new module is added at the end, so this spares comparing thousands of names.
        if (latest := (len(sys.modules), next(reversed(sys.modules)))) == self._latest:
            return {}
        names, self._latest = sys.modules.keys() - self._modules, latest
        self._modules |= names
        found = {}
        for name in (name for name in names if name.startswith(_WATCHED)):
            found[name] = module = _Namespace(getattr(sys.modules[name], "__dict__", {}))
            for key, value in module.entries.items():
                if isinstance(value, type) and value.__module__ == name:
                    found[f"{name}.{key}"] = _Namespace(vars(value))
        self._watched |= found
        return found

    def _changes(self) -> set[tuple[str, str]]:
        return {(owner, name) for owner, one in self._watched.items() for name in one.changes()}


def _digest_as_found(space: _Namespace) -> str:
    described = []
    for name in sorted(space.known):
        try:
            described.append((name, space.describe(name)))
        except Unknowable:  # It counts as a change, for as long as it stays.
            space.known[name] = object()
    return digest(described)


def _matters(name: str, value: object) -> bool:
    """Code, and the tables and constants that steer it."""
    is_code = callable(value) or isinstance(value, staticmethod | classmethod | property)
    is_data = isinstance(value, (*_CONTAINERS, *_PLAIN, tuple, frozenset))
    return is_code or (is_data and not name.startswith("__"))


def _copy(value: Any) -> Any:
    return value.copy() if type(value) in _CONTAINERS else value


def _differs(name: str, old: Any, value: Any) -> bool:
    if old is None:
        return _matters(name, value)
    if type(value) not in _CONTAINERS or type(old) is not type(value):
        return True
    gather = set if isinstance(value, set) else list
    return gather(map(id, _items(old))) != gather(map(id, _items(value)))


def _items(container: Any) -> list[Any]:
    return [*container, *container.values()] if isinstance(container, dict) else [*container]


def _described(value: Any, depth: int) -> object:
    """The same in every process."""
    inner = functools.partial(_described, depth=depth - 1)
    if value is None or type(value) in _PLAIN:
        return value
    if isinstance(value, staticmethod | classmethod | types.MethodType):
        return _described(value.__func__, depth)
    if isinstance(value, property):
        return _described(value.fget, depth)
    if isinstance(value, types.FunctionType):
        _require_known(value.__globals__.get("__name__", ""), value.__qualname__)
        wrapped = getattr(value, "__wrapped__", None)
        return value.__module__, value.__qualname__, wrapped and inner(wrapped)
    kind = value if isinstance(value, type) else type(value)
    _require_known(kind.__module__, kind.__qualname__)
    if depth and isinstance(value, functools.partial):
        return inner((value.func, value.args, value.keywords))
    if depth and isinstance(value, list | tuple | dict):
        return [*map(inner, _items(value))]
    if depth and isinstance(value, set | frozenset):
        return sorted(map(repr, map(inner, value)))
    name = vars(value).get("__name__") if hasattr(value, "__dict__") else None
    return kind.__module__, kind.__qualname__, name if isinstance(name, str) else None


def _require_known(module: str, name: str) -> None:
    if module.partition(".")[0] in KNOWN_PACKAGES or module.startswith("namedtuple_"):
        return
    file = getattr(sys.modules.get(module), "__file__", None)
    is_built_in = module.partition(".")[0] in sys.stdlib_module_names
    if module == "unittest.mock" or not (is_built_in or (file or "").startswith(_INSTALLED)):
        raise Unknowable(f"{module}.{name}, which is patched in")


PATCHES = Patches()
