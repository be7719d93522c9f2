from . import networks
from .network_check import check_network


def test_mobilenet_v2(hil):
    ops = {
        "cortex_m::quantized_conv2d": 35,
        "cortex_m::quantized_depthwise_conv2d": 17,
        "cortex_m::quantized_add": 10,
    }
    check_network(hil, networks.mobilenet_v2, flow="cortex-m", ops=ops, float_ops="forbid")


def test_speech_conv1d(hil):
    check_network(
        hil,
        networks.speech_conv1d,
        flow="cortex-m",
        explicit_layout=True,
        ops={"cortex_m::quantized_conv2d_nhwc": 5, "cortex_m::quantized_depthwise_conv2d_nhwc": 3},
        float_ops="forbid",
    )


def test_lstm(hil):
    """Portable, since the Cortex-M flow leaves aten::linear in any recurrent layer."""
    check_network(hil, networks.lstm, flow="portable", ops={"aten::sigmoid": 18, "aten::tanh": 12})


def test_small_transformer(hil):
    ops = {"aten::_softmax": 6, "aten::bmm": 12, "aten::native_layer_norm": 12}
    check_network(hil, networks.small_transformer, flow="portable", ops=ops)
