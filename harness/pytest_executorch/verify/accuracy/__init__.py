"""Scores a labelled data set."""
