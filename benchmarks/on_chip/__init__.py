"""Fits the tables behind `result.on_chip` to ExecuTorch's libraries, and measures their error."""
