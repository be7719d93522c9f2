"""Targets on which a kernel misbehaves."""

from pytest_executorch.firmware.templates import c_name
from tests.support import write_target

RELU = "aten::relu.out"
ENDLESS = "for (volatile int spin = 0;; spin = 0) (void)spin;"


def sabotaged(folder, operator, body, extends="corstone-300", headers=()):
    """A target on which `body` runs in place of a kernel. It may call `real(call)`."""
    symbol = f"hil_op_{c_name(operator)}"
    (folder / "sabotage.c").write_text(
        "".join(f'#include "{name}"\n' for name in headers) + '#include "hil/kernel.h"\n'
        '#include "hil/log.h"\n'
        '#include "hil/port.h"\n'
        f"#define real __real_{symbol}\n"
        "#define result (call->args[call->count - 1]->tensor)\n"
        "void real(const hil_call *call);\n"
        f"void __wrap_{symbol}(const hil_call *call) {{\n"
        "  (void)call;\n"
        f"  {body}\n"
        "}\n"
    )
    return write_target(
        folder, "sabotaged", extends=extends, sources="sabotage.c", ldflags=f"-Wl,--wrap={symbol}"
    )
