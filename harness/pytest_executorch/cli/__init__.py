"""The `et-hil` command."""
