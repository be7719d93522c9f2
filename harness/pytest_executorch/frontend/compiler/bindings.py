"""A script that writes bindings.json: the C++ that ties each operator to its kernel."""

import json
import sys
from pathlib import Path

from executorch.codegen import gen
from torchgen.selective_build.selector import SelectiveBuilder


def generate(schemas: str, portable: str, *self_contained: str) -> list[dict[str, str]]:
    """Only the portable list of kernels names ATen's operators without giving their schemas."""
    everything = SelectiveBuilder.get_nop_selector()
    unbox = gen.ComputeCodegenUnboxedKernels(
        everything, use_aten_lib=False, add_exception_boundary=False
    )
    tags = str(Path(schemas).with_name("tags.yaml"))
    parsed, _ = gen.parse_yaml_files(tags, schemas, portable, None, everything, False)
    lists = [(parsed.native_functions, parsed.kernel_index)]
    lists += [gen.parse_yaml(path, tags, lambda _: True, True) for path in self_contained]
    return [
        {
            "operator": f"{function.namespace}::{function.func.name}",
            "namespace": kernel.cpp_namespace,
            "function": kernel.kernel,
            "declaration": "\n".join(gen.compute_native_function_declaration(function, index)),
            "unboxing": unbox((function, (key, kernel))),
        }
        for functions, index in lists
        for function in functions
        for key, kernel in index.get_kernels(function).items()
        if key.default
    ]


if __name__ == "__main__":
    Path("bindings.json").write_text(json.dumps(generate(*sys.argv[1:])))
