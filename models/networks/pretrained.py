"""ResNet-18 with timm's ImageNet weights (Apache-2.0), which it downloads from Hugging Face."""

from collections import OrderedDict

from torch import Tensor, nn

from ..building import Example, seeded
from .data import signal
from .layers import conv_norm

REPOSITORY = "timm/resnet18.a1_in1k"


@seeded()
def resnet18() -> Example:
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    layers: dict[str, nn.Module] = dict(zip(("conv1", "bn1"), conv_norm(3, 64, 7, 2), strict=True))
    layers |= {"act1": nn.ReLU(), "maxpool": nn.MaxPool2d(3, 2, 1)}
    for number, (inputs, width) in enumerate([(64, 64), (64, 128), (128, 256), (256, 512)], 1):
        layers[f"layer{number}"] = nn.Sequential(
            BasicBlock(inputs, width), BasicBlock(width, width)
        )
    layers |= {"pool": nn.AdaptiveAvgPool2d(1), "flatten": nn.Flatten(), "fc": nn.Linear(512, 1000)}
    module = nn.Sequential(OrderedDict(layers))
    module.load_state_dict(load_file(hf_hub_download(REPOSITORY, "model.safetensors")))
    return module.eval(), (signal(1, 3, 224, 224),)


class BasicBlock(nn.Module):
    """Its parts have the names that the weights' file gives them."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1, self.bn1 = conv_norm(inputs, outputs, 3, stride)
        self.conv2, self.bn2 = conv_norm(outputs, outputs, 3)
        self.downsample = conv_norm(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        branch = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu()))
        return (branch + self.downsample(x)).relu()
