"""What ExecuTorch's real kernels refuse or get wrong, read from the .pte and the CPU."""
