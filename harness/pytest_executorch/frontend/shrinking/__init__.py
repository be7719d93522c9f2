"""Cuts a failing model down to the fewest operators that fail in the same way."""
