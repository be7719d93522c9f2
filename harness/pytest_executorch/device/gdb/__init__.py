"""Holding a run for GDB, and leading GDB to a kernel."""
