"""How to draw a valid call of each operator."""

from . import elementwise, layers, movement, primitive, quantized, reductions
from .case import RECIPES, Case

__all__ = [
    "RECIPES",
    "Case",
    "elementwise",
    "layers",
    "movement",
    "primitive",
    "quantized",
    "reductions",
]
