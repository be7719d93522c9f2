import torch

library = torch.library.Library("my_ops", "FRAGMENT")
library.define("soft_clip(Tensor x, float limit) -> Tensor")
library.define("soft_clip.out(Tensor x, float limit, *, Tensor(a!) out) -> Tensor(a!)")


@torch.library.impl(library, "soft_clip", "CompositeExplicitAutograd")
def soft_clip(x, limit):
    return x / (1 + x.abs() / limit)


class SoftClip(torch.nn.Module):
    def forward(self, x):
        return torch.ops.my_ops.soft_clip(x, 2.0)
