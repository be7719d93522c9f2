"""Small models, sabotaged targets and process checks that many tests share."""

import json
import time
from pathlib import Path

import psutil
import torch

from pytest_executorch.firmware.templates import c_name

ROOT = Path(__file__).parents[1]
FAKES = ROOT / "tests" / "fakes"


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *args, **kwargs):
        return self.function(*args, **kwargs)


def randn(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def write_target(folder, name="custom", **keys):
    path = folder / f"{name}.yaml"
    path.write_text(json.dumps(keys))
    return path


def sabotaged(folder, operator, body, extends="corstone-300"):
    """A target on which `body` runs in place of a kernel. It may call `real(call)`."""
    symbol = f"hil_op_{c_name(operator)}"
    (folder / "sabotage.c").write_text(
        '#include "hil/kernel.h"\n'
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


def processes_naming(text):
    found = []
    for candidate in psutil.process_iter(["cmdline"]):
        words = candidate.info["cmdline"] or [""]
        if "qemu-system-arm" in words[0] and any(str(text) in word for word in words):
            found.append(candidate.pid)
    return found


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)
