"""The example's operator, and kernels that compile in a moment."""

import importlib.util
import sys

from tests.support import ROOT

EXAMPLE = ROOT / "examples" / "custom_kernel"
KERNEL = EXAMPLE / "soft_clip.cpp"
CLIP = "my_ops::soft_clip.out"

# Imported by the example's own name for it, since torch defines an operator only once.
_spec = importlib.util.spec_from_file_location("soft_clip_op", EXAMPLE / "soft_clip_op.py")
sys.modules["soft_clip_op"] = _module = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(_module)
SoftClip = _module.SoftClip

RELU = """
#include <executorch/runtime/kernel/operator_registry.h>
#include "floor.h"
using namespace executorch::runtime;

static void relu(KernelRuntimeContext &, Span<EValue *> stack) {
  const auto &in = stack[0]->toTensor(), &out = stack[1]->toTensor();
  for (ssize_t i = 0; i < in.numel(); ++i)
    out.mutable_data_ptr<float>()[i] = at_least(in.const_data_ptr<float>()[i], FLOOR);
}

static const Kernel kernels[] = {Kernel("aten::relu.out", relu)};
static const Error registered = register_kernels({kernels, 1});
"""


def naming(*operators):
    """C++ with no headers that names these to register_kernels, and cannot be linked."""
    calls = "".join(f'register_kernels("{name}");' for name in operators)
    return f"namespace fake {{ void register_kernels(const char *); void run() {{ {calls} }} }}"
