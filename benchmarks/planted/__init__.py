"""Faults that are planted in one layer of a network, to see whether the verdict finds them."""
