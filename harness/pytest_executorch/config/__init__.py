"""Targets, boards and settings: YAML in, frozen typed objects out."""
