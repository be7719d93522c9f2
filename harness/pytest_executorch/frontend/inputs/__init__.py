"""Samples: from data sets, in batches and from a seed."""
