"""Holds the model of the Ethos-U against the TOSA reference, and damages its streams."""
