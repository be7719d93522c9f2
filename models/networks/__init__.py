"""Whole networks with seeded weights. Each function gives `(module, inputs)`."""

from .blocks import encoder_layer, yolo_block
from .data import inputs_like
from .larger import lstm, mobilenet_v2, small_transformer, speech_conv1d
from .mlperf_tiny import autoencoder, ds_cnn, mobilenet_v1, resnet8

__all__ = [
    "autoencoder",
    "ds_cnn",
    "encoder_layer",
    "inputs_like",
    "lstm",
    "mobilenet_v1",
    "mobilenet_v2",
    "resnet8",
    "small_transformer",
    "speech_conv1d",
    "yolo_block",
]
