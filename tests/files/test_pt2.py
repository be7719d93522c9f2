"""Nothing in a .pt2 runs. Each file here would make the file `marker` if it did."""

import io
import json
import zipfile
from pathlib import Path

import pytest
import torch
from torch import nn

from pytest_executorch.errors import ConfigError
from pytest_executorch.frontend.model.loading import private_copy
from tests.support import randn

pytestmark = pytest.mark.quick

CODE = "open('marker', 'w')"
GRAPH, INPUTS = "archive/models/model.json", "archive/data/sample_inputs/model.pt"
WEIGHTS = "archive/data/weights/model_weights_config.json"
CONSTANTS = "archive/data/constants/model_constants_config.json"


class Marker:
    def __reduce__(self):
        return open, ("marker", "w")


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers, self.offset = nn.ModuleDict({"a-b": nn.Linear(4, 4)}), torch.ones(4)

    def forward(self, x, more, mode="a b"):
        with torch.no_grad():
            y = self.layers["a-b"](x) + self.offset + more["target"]
        y = torch.cond(y.sum() > 0, torch.sin, torch.cos, (y,))
        return {"my out": y.reshape(x.shape[0] * 2, -1)[: x.shape[0] // 2]}


EXAMPLE = (randn(6, 4), {"target": randn(4)})


def pickled(value):
    torch.save(value, stream := io.BytesIO())
    return stream.getvalue()


@pytest.fixture(scope="module")
def original():
    shapes = ({0: torch.export.Dim.AUTO}, {"target": None}, None)
    model = Model()
    exported = torch.export.export(model, EXAMPLE, {"mode": "a b"}, dynamic_shapes=shapes)
    torch.export.save(exported, stream := io.BytesIO(), extra_files={"notes.txt": "mine"})
    with zipfile.ZipFile(stream) as archive:
        return model, {name: archive.read(name) for name in archive.namelist()}


def written(members, name="model.pt2"):
    with zipfile.ZipFile(name, "w") as archive:
        for member, content in members.items():
            archive.writestr(member, content)
    return name


def replaced(member, old, new):
    def change(members):
        assert old.encode() in members[member]
        return members | {member: members[member].replace(old.encode(), new.encode())}

    return change


def with_pickle(member, change=lambda members: members):
    return lambda members: change(members) | {member: pickled(Marker())}


def in_the_old_layout(members, inputs):
    return {
        "version": "8.2",
        "serialized_exported_program.json": members[GRAPH],
        **{f"serialized_{name}.pt": pickled({}) for name in ("state_dict", "constants")},
        "serialized_example_inputs.pt": pickled(inputs),
    }


ENUM = json.dumps(json.dumps(json.dumps([{"__enum__": 1, "fqn": "this:s", "name": "a"}])))[1:-1]
CHANGES = {
    "inputs": with_pickle(INPUTS),
    "weight": with_pickle(
        "archive/data/weights/weight_0",
        replaced(WEIGHTS, '"use_pickle": false', '"use_pickle": true'),
    ),
    "object": with_pickle(
        "archive/data/constants/opaque_obj_0", replaced(CONSTANTS, "tensor_0", "opaque_obj_0")
    ),
    "old weights": with_pickle("archive/data/weights/model.pt"),
    "old layout": lambda members: in_the_old_layout(members, Marker()),
    "another case": with_pickle(INPUTS.upper()),
    "compiled code": with_pickle("archive/data/aotinductor/model/model.so"),
    "size": replaced(GRAPH, "Integer(2)", f"Integer(2 + 0 * len(str({CODE})))"),
    "text in a size": replaced(GRAPH, "Integer(2)", "Add('print(1)')"),
    "operator": replaced(GRAPH, "aten.cos.default", "aten.from_file.default"),
    "script operator": replaced(GRAPH, "aten.cos.default", "aten.save.default"),
    "function": replaced(GRAPH, "torch.ops.aten.cos.default", "torch.os.system"),
    "argument": replaced(GRAPH, '"mode"]', f'"mode={CODE}"]'),
    "parameter": replaced(GRAPH, "a-b.weight", 'a\\").weight'),
    "text input": replaced(GRAPH, '"a b"', f"\"' or {CODE} or '\""),
    "key": replaced(GRAPH, "my out", '{0}"a{0}"'.format("\\" * 7)),
    "import": replaced(GRAPH, '\\"null\\"', ENUM),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_file_that_would_run_code_is_refused(original, change):
    with pytest.raises(ConfigError, match=r"could run code.*torch\.export\.load"):
        private_copy(written(CHANGES[change](original[1])))
    assert not Path("marker").exists()


@pytest.mark.parametrize("name", ["model.pt2", "model.bin", "model_pte.h"])
def test_whatever_it_is_called(original, et_hil, name):
    status, _ = et_hil("profile", written(with_pickle(INPUTS)(original[1]), name))
    assert (status, Path("marker").exists()) == (2, False)


def test_an_ordinary_file_loads_without_its_guards(original):
    model, members = original
    members = replaced(GRAPH, '"guards_code": [', f'"guards_code": ["{CODE}", ')(members)
    loaded = private_copy(written(members)).module()
    torch.testing.assert_close(loaded(*EXAMPLE, mode="a b"), model(*EXAMPLE))
    assert not Path("marker").exists()


def test_so_does_one_whose_sizes_are_long_expressions():
    model = nn.Sequential(nn.Conv2d(3, 4, 3, 2), nn.Upsample(scale_factor=1.5), nn.Flatten())
    x, shapes = randn(2, 3, 16, 16), (dict.fromkeys((0, 2, 3), torch.export.Dim.AUTO),)
    torch.export.save(torch.export.export(model, (x,), dynamic_shapes=shapes), "model.pt2")
    torch.testing.assert_close(private_copy("model.pt2").module()(x), model(x))


def test_so_does_one_in_the_old_layout():
    torch.export.save(torch.export.export(nn.ReLU(), (x := randn(4),)), stream := io.BytesIO())
    members = in_the_old_layout({GRAPH: zipfile.ZipFile(stream).read(GRAPH)}, ((x,), {}))
    assert torch.equal(private_copy(written(members)).module()(x), x.relu())


@pytest.mark.parametrize("member", [WEIGHTS, GRAPH])
def test_a_huge_tensor_is_refused(original, member):
    members = replaced(member, '{"as_int": 4}', f'{{"as_int": {1 << 40}}}')(original[1])
    with pytest.raises(ConfigError, match="over the limit"):
        private_copy(written(members))
