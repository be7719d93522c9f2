"""Boards on a desk or in a farm: flashing, sharing and recovery."""
