"""Answers the verdict's questions that take torch."""
