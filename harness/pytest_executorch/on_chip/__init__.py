"""A program as a product would ship it: on ExecuTorch's own runtime and kernels, from flash."""
