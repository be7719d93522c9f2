"""The figures of a verdict, in all and by layer."""
