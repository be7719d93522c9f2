"""Comparison and blame."""
