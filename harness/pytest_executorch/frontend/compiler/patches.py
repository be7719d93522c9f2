"""Notices what a test has patched in ExecuTorch or torchao, which their files do not show."""

import functools
import sys
import sysconfig
import types
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from ...cache import digest
from ..graph.fingerprint import Unknowable

_WATCHED = ("executorch.", "torchao.quantization.pt2e")
_KNOWN = ("torch", "torchao", "executorch", "pytest_executorch")
_INSTALLED = tuple(map(sysconfig.get_path, ("stdlib", "purelib", "platlib")))
_MAX_DEPTH = 3

_Entries = dict[str, Any]


class Patches:
    """A module is known to be as shipped only if the harness imported it itself.

    Any other module's description goes into the key, as does whatever has changed since.
    """

    def __init__(self) -> None:
        self._modules: set[str] = set()
        # By the name of each module and class: its entries, and what they were.
        self._watched: dict[str, tuple[Mapping[str, Any], _Entries]] = {}
        self._as_found: dict[str, str] = {}  # The digests of those that a test imported.
        self._held: str | Unknowable | None = None

    def key(self) -> str:
        """Raises Unknowable while code of the user's stands in for any of theirs."""
        found = self._held or self._look()
        if isinstance(found, Unknowable):
            raise Unknowable(*found.args)
        return found

    @contextmanager
    def held(self) -> Iterator[None]:
        """What the compiler imports or changes by itself during this block is no patch."""
        if self._held:
            yield
            return
        self._held, before = self._look(), set(self._changes())
        try:
            yield
        finally:
            self._held = None
            for owner, name in set(self._changes()) - before:
                with suppress(Unknowable):
                    self._describe(owner, name)
                    entries, known = self._watched[owner]
                    known[name] = _copy(entries.get(name))
            self._watch_new_modules()

    def _look(self) -> str | Unknowable:
        for owner in self._watch_new_modules():
            known, described = self._watched[owner][1], []
            for name in sorted(known):
                try:
                    described.append((name, self._describe(owner, name)))
                except Unknowable:  # It counts as a change, for as long as it stays.
                    known[name] = _PATCHED_BEFORE
            self._as_found[owner] = digest(described)
        try:
            changes = [(*place, self._describe(*place)) for place in sorted(self._changes())]
        except Unknowable as patch:
            return patch
        return digest(sorted(self._as_found.items()), changes)

    def _watch_new_modules(self) -> list[str]:
        names = [name for name in sys.modules.keys() - self._modules if name.startswith(_WATCHED)]
        self._modules |= sys.modules.keys()
        found: dict[str, Mapping[str, Any]] = {}
        for name in names:
            found[name] = entries = getattr(sys.modules[name], "__dict__", {})
            for key, value in entries.items():
                if isinstance(value, type) and value.__module__ == name:
                    found[f"{name}.{key}"] = vars(value)
        for owner, entries in found.items():
            known = {key: _copy(one) for key, one in entries.items() if _matters(key, one)}
            self._watched[owner] = entries, known
        return list(found)

    def _changes(self) -> Iterator[tuple[str, str]]:
        for owner, (entries, known) in self._watched.items():
            for name, value in entries.items():
                if (old := known.get(name)) is not value and _differs(name, old, value):
                    yield owner, name

    def _describe(self, owner: str, name: str) -> object:
        return _described(self._watched[owner][0].get(name), _MAX_DEPTH)


_PATCHED_BEFORE = object()
_CONTAINERS = (list, set, dict)
_PLAIN = (bool, int, float, str, bytes)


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
    if module.partition(".")[0] in _KNOWN or module.startswith("namedtuple_"):
        return
    file = getattr(sys.modules.get(module), "__file__", None)
    is_built_in = module.partition(".")[0] in sys.stdlib_module_names
    if module == "unittest.mock" or not (is_built_in or (file or "").startswith(_INSTALLED)):
        raise Unknowable(f"{module}.{name}, which is patched in")


PATCHES = Patches()
