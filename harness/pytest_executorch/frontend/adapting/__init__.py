"""Rewrites a float graph into an equal one that ExecuTorch runs rightly and in int8."""
