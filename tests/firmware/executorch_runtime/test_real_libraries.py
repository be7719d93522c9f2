"""Whole networks on ExecuTorch's Cortex-M55 libraries, when HIL_EXECUTORCH_SDK names some."""

import re

import pytest
import torch

from models import networks
from pytest_executorch import Harness
from pytest_executorch.firmware.builder import Builder
from pytest_executorch.firmware.executorch.codegen import Registrations
from pytest_executorch.firmware.executorch.sdk_runtime import SdkRuntime
from pytest_executorch.firmware.executorch.wheel import installed_wheel
from pytest_executorch.firmware.select import find_sdk
from tests.fakes.sdk import run

from .programs import SDKS, needs_sdk

pytestmark = needs_sdk

NETWORKS = ("ds_cnn", "resnet8", "mobilenet_v1", "autoencoder", "encoder_layer", "yolo_block")


@pytest.fixture(scope="module")
def harness(build_cache):
    return Harness("corstone-300", runtime="executorch", sdks=SDKS, cache_dir=build_cache.root)


def named_in(elf):
    names = {name.decode() for name in re.findall(rb"[\w:.]+(?=\0)", elf.read_bytes())}
    return names & installed_wheel().operators.keys()


@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_passes_on_an_image_with_only_its_kernels(harness, build_cache, name):
    result = harness.check(*getattr(networks, name)())
    assert result.runtime == "executorch"
    assert named_in(result.runner.elf) == set(result.program.operators)

    symbols = run("arm-none-eabi-nm", result.runner.elf)
    bindings = Registrations(installed_wheel(), build_cache).bindings
    linked = {each.symbol_prefix for each in bindings.values() if each.symbol_prefix in symbols}
    assert linked == {bindings[operator].symbol_prefix for operator in result.program.operators}


def test_the_same_libraries_serve_corstone_310(build_cache):
    harness = Harness("corstone-310", sdks=SDKS, cache_dir=build_cache.root)
    assert harness.check(*networks.autoencoder()).runtime == "executorch"


def test_random_kernels_need_no_entropy(harness):
    class Noise(torch.nn.Module):
        def forward(self, x):
            return x + torch.rand(64)

    zeros = (torch.zeros(64),)
    drawn = harness.run(harness.compile(Noise(), zeros, flow="portable"), zeros).outputs
    assert 0 <= drawn.min() < 0.25 < 0.75 < drawn.max() < 1


def test_an_ethos_u_image_links(harness, build_cache):
    pytest.importorskip("ethosu.vela")
    runtime = SdkRuntime(find_sdk(SDKS, harness.target), build_cache)
    if not runtime.has_backend(harness.target, "EthosUBackend"):
        pytest.skip("the SDK has no Ethos-U libraries")
    model = torch.nn.Conv2d(3, 4, 3).eval()
    program = harness.compile(model, (torch.randn(1, 3, 8, 8),), flow="ethos-u")
    builder = Builder(harness.target, runtime, build_cache)
    symbols = run(
        "arm-none-eabi-nm", "-C", builder.image(program, program.method(), "semihosting").elf
    )
    assert "EthosUBackend::execute" in symbols
    # Ours, where the libraries' own are weak.
    for name in ("hil::npu_start()", "ethosu_inference_end", "ethosu_fast_scratch_size"):
        assert re.search(rf" [TDB] {re.escape(name)}$", symbols, re.MULTILINE)
