"""The modules that a test keeps in float."""

from collections.abc import Collection

import torch
from torch.export import ExportedProgram

from ...errors import ConfigError, suggestion


def kept_modules(given: object, model: object, exported: ExportedProgram) -> tuple[str, ...]:
    """By their names. A type of which the model has no module is no error."""
    wanted = [given] if isinstance(given, str | type) else given or ()
    if not isinstance(wanted, Collection) or not all(map(_names_modules, wanted)):
        raise ConfigError(
            "keep_float must be a list of modules' names and types, such as "
            f"['head', nn.LayerNorm], not {given!r:.60}"
        )
    kinds = _kinds_by_name(model, exported) if wanted else {}
    found = set()
    for one in wanted:
        if isinstance(one, type):
            found |= {name for name, bases in kinds.items() if _full_name(one) in bases}
        elif one in kinds:
            found.add(one)
        else:
            known = suggestion(one, [name for name in kinds if name])
            raise ConfigError(f"keep_float: the model has no module '{one}'. {known}")
    return tuple(sorted(found))


def _names_modules(one: object) -> bool:
    return isinstance(one, str) or (isinstance(one, type) and issubclass(one, torch.nn.Module))


def _kinds_by_name(model: object, exported: ExportedProgram) -> dict[str, set[str]]:
    """An exported model has only the names of its modules' types."""
    kinds = dict[str, set[str]]()
    for node in exported.graph.nodes:
        for name, kind in node.meta.get("nn_module_stack", {}).values():
            kinds.setdefault(name, set()).add(kind)
    if isinstance(model, torch.nn.Module):
        for name, module in model.named_modules(remove_duplicate=False):
            kinds.setdefault(name, set()).update(map(_full_name, type(module).__mro__))
    return kinds


def _full_name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"
