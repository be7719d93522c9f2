"""The stages of a verdict, and the evidence that each gathers."""
