import torch

from pytest_executorch.frontend.generation.network import generate


def test_a_seed_gives_the_same_networks_whatever_came_before():
    first = [generate(7, number) for number in range(20)]
    torch.manual_seed(1)
    state = torch.get_rng_state()
    assert [generate(7, number) for number in reversed(range(20))] == first[::-1]
    (model, (x,)), (again, (y,)) = first[0].make(), first[0].make()
    assert torch.equal(model(x), again(y))
    assert torch.equal(torch.get_rng_state(), state)
    assert {generate(8, number).source for number in range(20)}.isdisjoint(n.source for n in first)


def test_the_networks_run_and_are_of_every_kind():
    networks = [generate(0, number) for number in range(200)]
    for network in networks:
        model, inputs = network.make()
        assert model(*inputs).isfinite().all()
    text = "".join(network.source for network in networks)
    words = "Conv1d Conv2d ConvTranspose2d groups= dilation= MaxPool AvgPool Linear softmax( @ "
    words += "torch.cat permute( F.pad Hardswish BatchNorm channels_last"
    assert [word for word in words.split() if word not in text] == []
    assert {network.explicit_layout for network in networks} == {False, True}
