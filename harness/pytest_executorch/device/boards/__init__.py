"""Boards on a desk or in a farm: flashing, sharing and recovery."""

from .records import set_aside

__all__ = ["set_aside"]
