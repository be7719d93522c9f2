"""A user's own kernels: what their files register, and their share of an image."""
