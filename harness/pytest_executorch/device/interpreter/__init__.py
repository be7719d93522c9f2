"""Runs programs in Python, with no firmware."""
