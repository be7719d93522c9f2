"""A program as a folder of sources, for a product's firmware."""
