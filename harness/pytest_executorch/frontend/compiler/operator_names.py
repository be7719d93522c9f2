"""Refuses a name that no .pte can hold. A count of 0 for it would pass for ever."""

import difflib
from collections.abc import Collection, Iterable
from typing import Any

import torch

from ...errors import ConfigError
from ...firmware.bundled import kernel_files
from ...firmware.executorch.wheel import installed_wheel
from ...firmware.templates import c_name
from ...pte.explain import KEPT_FOR_INT8
from ...pte.method import is_primitive
from ...pte.program import Program
from ..options import CompileOptions
from .flows import CortexMFlow, EthosUFlow, Flow, PortableFlow

_BACKENDS = [
    f"{name}Backend"
    for name in ("EthosU", "TOSA", "Vgf", "Neutron", "Xnnpack", "Vulkan", "Qnn", "CoreML")
]


def require_possible(
    option: str, names: Iterable[str], program: Program, flow: Flow, options: CompileOptions
) -> None:
    for name in names:
        known = {*program.kernels, *program.backends, *installed_wheel().operators, *_BACKENDS}
        operators = {one.partition(".")[0] for one in known}
        if name in known or name in operators or _is_bundled_primitive(name):
            continue
        operator = name.partition(".")[0]
        if "::" not in name:
            if not _is_backend(name):
                raise ConfigError(f"{option}: there is no delegate '{name}'.{_near(name, known)}")
            continue
        forms = _forms(operator, flow, options)
        if name in (forms or ()) or (forms and name == operator):
            continue
        if forms or operator in operators:
            problem = f"no .pte calls '{name}'. Write '{operator}' to count every form."
        elif forms is None:
            problem = f"there is no operator '{operator}'.{_near(operator, operators)}"
        else:
            problem = (
                f"no .pte calls '{name}', since lowering replaces it with other operators."
                f"{_near(operator, operators)} This program has: {', '.join(program.operators)}."
            )
        raise ConfigError(f"{option}: {problem}")


def _forms(operator: str, flow: Flow, options: CompileOptions) -> list[str] | None:
    """The overloads that can reach a .pte, with or without a kernel. None if torch has none."""
    namespace, _, base = operator.partition("::")
    if namespace != "aten":
        from . import executorch_calls  # noqa: F401  It registers ExecuTorch's own operators.

    packet = getattr(getattr(torch.ops, namespace), base, None)
    if not isinstance(packet, torch._ops.OpOverloadPacket):
        return None
    overloads = {f"{operator}.{name}": getattr(packet, name) for name in packet.overloads()}
    if is_primitive(operator):
        return list(overloads)
    # A .pte calls the forms that write to a given tensor.
    writing = [
        name
        for name, overload in overloads.items()
        if any(argument.is_out for argument in overload._schema.arguments)
    ]
    preserved = getattr(options.edge_config, "preserve_ops", None) or ()
    may_be_kept = (
        namespace != "aten"
        or operator in KEPT_FOR_INT8
        or any(overload in preserved for overload in overloads.values())
        or type(flow) not in (CortexMFlow, PortableFlow, EthosUFlow)
    )
    functional = [one for name, one in overloads.items() if name not in writing]
    on_tensors = [one for one in functional if "Tensor" in str(one._schema)]
    return writing if may_be_kept or not all(map(_is_decomposed, on_tensors)) else []


def _is_decomposed(overload: Any) -> bool:
    composite = torch._C.DispatchKey.CompositeImplicitAutograd
    return (
        not torch._C._dispatch_has_kernel(overload.name())
        or overload.has_kernel_for_dispatch_key(composite)
        or overload in torch._decomp._core_aten_decompositions_post_autograd()
    )


def _is_bundled_primitive(name: str) -> bool:
    """ExecuTorch lists none, and its emitter calls some that torch does not know."""
    return is_primitive(name) and any(
        f"{k}_".startswith(f"{c_name(name)}_") for k in kernel_files()
    )


def _is_backend(name: str) -> bool:
    from . import executorch_calls

    return name in executorch_calls.backend_names()


def _near(name: str, known: Collection[str]) -> str:
    """A sentence, or nothing. The namespace would make any two names look alike."""
    namespace, _, base = name.rpartition("::")
    known = [one for one in known if one.startswith(f"{namespace}::")] or known
    bases = {one.rpartition("::")[2]: one for one in sorted(known, reverse=True)}
    longer = [one for one in bases if base.rstrip("_123d") in one]
    nearest = difflib.get_close_matches(base, bases, n=1, cutoff=0.8)
    nearest = nearest or difflib.get_close_matches(base, longer or bases, n=1, cutoff=0.4)
    return f" Did you mean '{bases[nearest[0]]}'?" if nearest else ""
