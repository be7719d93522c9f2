"""Checks generated networks on every core, for `et-hil explore`."""
