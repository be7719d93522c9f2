"""Which operators Python runs on a file's word. Torch has some that open files and sockets."""

import re

import torch

from ...firmware.executorch.wheel import installed_wheel

# The namespaces of torch, torchao and ExecuTorch. An operator in any other is the user's.
_LIBRARIES = re.compile(
    r"_.*|ao|aten|blocksparse|bucketing|c10d\w*|channels_last|cortex_m|cplib|debug_mode_ops"
    r"|debugprims|device_mesh|dim_order_ops|et_copy|executorch(_prim|_cuda|_devtools)?|export"
    r"|flex_lib|float8_sparse|fsdp|inductor\w*|mkl|mkldnn\w*|onednn|onnx\w*|pippy|prims?|profiler"
    r"|quant_fusion|quant_logger|quantization|quantized|quantized_decomposed|rngprims"
    r"|semi_structured|sparse|static_runtime|streams|symm_mem|torch_attn|torchao|tosa\w*|triton"
)
_IN_MODELS = ("aten", "prims", "quantized_decomposed", "torchao", "cortex_m", "dim_order_ops")
_NOT_ARITHMETIC = ("aten::from_file", "aten::_print")


def require_allowed_in_program(name: str) -> None:
    if name not in installed_wheel().operators and not _is_the_users(name):
        raise LookupError("it is not in ExecuTorch's kernel lists, and you have not registered it")


def is_allowed_in_model(name: str) -> bool:
    """An exported graph has operators that lowering will replace, so no kernel list has them."""
    is_usual = name.partition("::")[0] in _IN_MODELS and _is_dispatched(name)
    return (is_usual and name.partition(".")[0] not in _NOT_ARITHMETIC) or _is_the_users(name)


def _is_the_users(name: str) -> bool:
    return not _LIBRARIES.fullmatch(name.partition("::")[0]) and _is_dispatched(name)


def _is_dispatched(name: str) -> bool:
    """TorchScript's operators, such as aten::save, are in torch.ops but not in the dispatcher."""
    is_name = re.fullmatch(r"\w+::\w+(\.\w+)?", name, re.ASCII)
    try:
        return bool(is_name and torch._C._dispatch_has_kernel(name.removesuffix(".default")))
    except RuntimeError:
        return False
