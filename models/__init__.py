"""The model and operator suite that `pytest --target=...` runs."""
