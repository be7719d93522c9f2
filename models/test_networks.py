"""The six main networks: what `make run` runs."""

from importlib.metadata import version

import pytest

from . import networks
from .network_check import check_network

pytestmark = pytest.mark.sample

ALL_INT8 = {"flow": "cortex-m", "float_ops": "forbid"}


def test_ds_cnn(hil):
    # ExecuTorch 1.5 takes the first convolution, with its one input channel, for a depthwise one.
    first_is_depthwise = version("executorch").startswith("1.5.")
    ops = {
        "cortex_m::quantized_conv2d": 4 if first_is_depthwise else 5,
        "cortex_m::quantized_depthwise_conv2d": 5 if first_is_depthwise else 4,
        "cortex_m::quantized_avg_pool2d": 1,
        "cortex_m::quantized_linear": 1,
    }
    check_network(hil, networks.ds_cnn, ops=ops, **ALL_INT8)


def test_resnet8(hil):
    ops = {
        "cortex_m::quantized_conv2d": 9,
        "cortex_m::quantized_add": 3,
        "cortex_m::quantized_avg_pool2d": 1,
        "cortex_m::quantized_linear": 1,
    }
    check_network(hil, networks.resnet8, ops=ops, **ALL_INT8)


def test_mobilenet_v1(hil):
    ops = {
        "cortex_m::quantized_conv2d": 14,
        "cortex_m::quantized_depthwise_conv2d": 13,
        "cortex_m::quantized_avg_pool2d": 1,
        "cortex_m::quantized_linear": 1,
    }
    check_network(hil, networks.mobilenet_v1, ops=ops, **ALL_INT8)


def test_autoencoder(hil):
    check_network(hil, networks.autoencoder, ops={"cortex_m::quantized_linear": 10}, **ALL_INT8)


def test_encoder_layer(hil):
    """Attention and the norms stay float, on portable kernels."""
    ops = {"cortex_m::quantized_linear": 4, "aten::native_layer_norm": 2}
    check_network(hil, networks.encoder_layer, flow="cortex-m", ops=ops)


def test_yolo_block(hil):
    ops = {
        "cortex_m::quantized_conv2d": 4,
        "cortex_m::quantized_activation": 3,
        "cortex_m::quantized_add": 1,
    }
    check_network(hil, networks.yolo_block, ops=ops, **ALL_INT8)
