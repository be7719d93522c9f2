"""The suite's own models, in plain torch: no target is needed."""

import pytest
import torch

from . import known_faults, networks
from .operators import BENCHMARK, CASES, SAMPLE

NETWORKS = [name for name in networks.__all__ if name != "inputs_like"]


@pytest.mark.parametrize("name", NETWORKS)
def test_outputs_vary_with_the_input(name):
    module, inputs = getattr(networks, name)()
    with torch.no_grad():
        outputs = torch.stack([module(*sample) for sample in networks.inputs_like(inputs, 8)])
    spread = outputs.amax(0) - outputs.amin(0)
    whole_range = outputs.max() - outputs.min()
    assert spread.min() > 0.01 * whole_range
    assert spread.median() > 0.1 * whole_range


@pytest.mark.parametrize(
    ("name", "weights"),
    [("ds_cnn", 22_016), ("resnet8", 77_360), ("mobilenet_v1", 208_112), ("autoencoder", 264_192)],
)
def test_mlperf_tiny_networks_keep_their_size(name, weights):
    module, _ = getattr(networks, name)()
    assert sum(tensor.numel() for tensor in module.parameters() if tensor.dim() > 1) == weights


@pytest.mark.parametrize(
    "build",
    [
        *[pytest.param(getattr(networks, name), id=name) for name in NETWORKS],
        pytest.param(CASES["conv_3x3"].build, id="operator"),
        pytest.param(known_faults.CASES["nhwc_cat"], id="known_fault"),
    ],
)
def test_building_neither_reads_nor_moves_the_global_generator(build):
    def tensors_after(seed):
        state = torch.manual_seed(seed).get_state()
        module, inputs = build()
        assert torch.equal(torch.get_rng_state(), state)
        return module.state_dict(), inputs

    torch.testing.assert_close(tensors_after(1), tensors_after(2), rtol=0, atol=0)


def test_every_operator_case_requires_a_kernel():
    assert len(CASES) >= 250
    assert [name for name, case in CASES.items() if not any(case.options["ops"].values())] == []


def test_the_sample_names_real_cases():
    assert SAMPLE.issubset(CASES)


def test_the_benchmark_has_enough_cases():
    assert len(BENCHMARK) >= 60
