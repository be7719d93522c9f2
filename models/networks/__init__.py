"""Whole networks with seeded weights. Each function gives `(module, inputs)`."""

from .blocks import encoder_layer, yolo_block
from .data import inputs_like
from .mlperf_tiny import autoencoder, ds_cnn, mobilenet_v1, resnet8

__all__ = [
    "autoencoder",
    "ds_cnn",
    "encoder_layer",
    "inputs_like",
    "mobilenet_v1",
    "resnet8",
    "yolo_block",
]
