"""Runs the device steps of ExecuTorch's own testers."""
