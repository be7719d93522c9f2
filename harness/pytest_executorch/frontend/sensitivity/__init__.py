"""Finds the modules that quantization hurts most, and says why."""
