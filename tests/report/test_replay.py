"""A bundle replays to the verdict of the check that wrote it."""

import io
import json
import zipfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from torch import nn

from models.known_faults import CASES
from pytest_executorch import CannotRun, CheckFailed, CompileError, ConfigError, Harness
from pytest_executorch.api import Observer
from pytest_executorch.fault import Fault, Kind
from pytest_executorch.pte.samples import save_samples
from pytest_executorch.report.replay import replay
from pytest_executorch.report.stored.bundle import read_bundle, write_bundle
from pytest_executorch.verify.plan import verify
from tests.fakes.kernels import sabotaged
from tests.fakes.scripted import ADD, NumpyOracle, ScriptedDevice, float_case, plan_of
from tests.support import Function, randn

RELEASED = Path(__file__).parent / "released" / "bundle-1.zip"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "bundle.zip"


def verdict_of(harness, error, call, *arguments, **options):
    verdicts = []
    with pytest.raises(error):
        getattr(harness.observed_by(Observer(verdicts.append)), call)(*arguments, **options)
    return verdicts[0]


def replayed(harness, verdict, path):
    """The replay's failure, which has to be at the stage of the original."""
    assert write_bundle(verdict, path)
    with pytest.raises(CheckFailed) as again:
        harness.replay(path)
    assert again.value.stage == verdict.error.stage
    return again.value


@pytest.mark.parametrize(
    ("stage", "options"), [("quantize", {"min_sqnr_db": 200}), ("audit", {"ops": {"aten::add": 1}})]
)
def test_a_stage_that_needs_the_model_still_stands(corstone, path, stage, options):
    verdict = verdict_of(corstone, CheckFailed, "check", *CASES["control_conv_relu"](), **options)
    failure = replayed(corstone, verdict, path)
    assert failure.stage == stage
    assert str(failure).startswith(str(verdict.error))

    write_bundle(replace(verdict, faults=(), error=CompileError("no reference")), path)
    with pytest.raises(CompileError, match="no reference"):
        corstone.replay(path)


def test_a_wrong_lowering_stands_where_nothing_can_run_the_program(corstone, path):
    model, inputs = CASES["control_conv_relu"]()
    program = corstone.compile(model, inputs, flow="ethos-u")
    verdict = verdict_of(corstone, CannotRun, "run", program, inputs)
    write_bundle(verdict, path)
    with pytest.raises(CannotRun):
        corstone.replay(path)
    write_bundle(
        replace(verdict, error=None, faults=[Fault("lower", Kind.OTHER, "it differs")]), path
    )
    with pytest.raises(CheckFailed, match="stage 'lower': it differs"):
        corstone.replay(path)


def drifting_case():
    """Each layer is right, and their rounding adds up to more than a step."""
    torch.manual_seed(0)
    layers = [nn.Linear(48, 48) for _ in range(10)]
    for layer in layers:
        nn.init.orthogonal_(layer.weight)
    return nn.Sequential(*layers), (torch.randn(64, 48),)


def test_drift_is_reported_and_a_limit_on_it_is_replayed(corstone, path):
    result = corstone.check(*drifting_case())
    assert result.metrics.error_steps > 1
    assert f"up to {result.metrics.error_steps:g} steps" in result.drift
    assert corstone.check(*CASES["control_conv_relu"]()).drift is None
    replayed(corstone, verdict_of(corstone, CheckFailed, "check", *drifting_case(), qtol=1), path)


def test_a_wrong_kernel_is_blamed_again_and_drift_alone_clears_it(corstone, cache_dir, path):
    body = "real(call); *(float *)result->data += 1;"
    target = sabotaged(path.parent, "cortex_m::dequantize_per_tensor.out", body)
    with Harness(target, cache_dir=cache_dir) as broken:
        verdict = verdict_of(broken, CheckFailed, "check", *drifting_case())
        blame = str(verdict.error).partition("First to disagree")[1:]
        assert blame[0]
        assert str(replayed(broken, verdict, path)).endswith("".join(blame))
    assert corstone.replay(path).drift


def test_a_float_program_with_a_text_input(cache_dir, path):
    """The error is small beside the largest output, which only a quantized model may excuse."""
    target = sabotaged(
        path.parent, "aten::relu.out", "real(call); *(float *)result->data += 0.01f;"
    )
    inputs = (torch.cat([torch.zeros(1), randn(7).abs() * 1000]), "mode")
    with Harness(target, cache_dir=cache_dir) as broken:
        model = Function(lambda x, mode: x.relu())
        verdict = verdict_of(broken, CheckFailed, "check", model, inputs, flow="portable")
        assert "instruction 0 of 1, aten::relu.out" in str(replayed(broken, verdict, path))


def members_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write_members(path, members):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


@pytest.mark.parametrize(
    ("changes", "new_name"),
    [
        ({}, None),
        ({"stage": "firmware"}, "expectad.npz"),
        ({"stage": "firmware", "reference": "float"}, None),
    ],
)
def test_a_bundle_that_has_lost_its_reference_is_refused(corstone, path, changes, new_name):
    members = members_of(RELEASED)
    members["bundle.json"] = json.dumps(json.loads(members["bundle.json"]) | changes)
    expected = members.pop("expected.npz")
    write_members(path, members | ({new_name: expected} if new_name else {}))
    with pytest.raises(ConfigError, match=r"is damaged.*expected\.npz"):
        corstone.replay(path)


@pytest.mark.parametrize("names", [["expected.npz"], ["inputs.npz", "expected.npz"]])
def test_a_bundle_with_no_samples_is_refused(corstone, path, names):
    save_samples([], empty := io.BytesIO())
    write_members(path, members_of(RELEASED) | dict.fromkeys(names, empty.getvalue()))
    with pytest.raises(ConfigError, match="lacks some of its samples"):
        corstone.replay(path)


def test_no_damage_to_the_zips_index_changes_the_case_unnoticed(path):
    def content(bundle):
        case = read_bundle(bundle, None).case
        return repr((case.program.pte, case.samples, case.references, case.criteria))

    original, wanted, refused = RELEASED.read_bytes(), content(RELEASED), 0
    for position in range(original.index(b"PK\1\2"), len(original)):
        damaged = bytearray(original)
        damaged[position] ^= 6
        path.write_bytes(damaged)
        try:
            assert content(path) == wanted
        except ConfigError:
            refused += 1
    assert refused > 50


@pytest.mark.parametrize(
    ("launcher", "replayed_on", "is_cleared"),
    [
        ("native", ["chip"], False),
        ("native", ["chip", "host"], True),
        ("native", ["libraries"], True),
        ("qemu", ["chip", "host"], False),
        ("qemu", ["host"], False),
        ("qemu", ["libraries"], True),
    ],
)
def test_only_kernels_like_those_that_failed_can_clear_it(path, launcher, replayed_on, is_cleared):
    def device(name, launcher=None, wrong=None):
        made = ScriptedDevice(name, wrong)
        launcher = launcher or ("native" if name == "host" else "qemu")
        runtime = "bundled" if name == "chip" else "executorch"
        made.info = replace(made.info, launcher=launcher, runtime=runtime)
        return made

    broken = device("first", launcher, {ADD: lambda a, b: a - b})
    write_bundle(verify(float_case(), plan_of(broken)), path)
    first, second, *_ = [*map(device, replayed_on), None]
    station = SimpleNamespace(
        target=plan_of().target,
        info=first.info,
        device=first,
        own_device=first,
        stand_in=None,
        cross_checker=second,
        chip=None,
    )
    verdict = replay(read_bundle(path, NumpyOracle()), station)
    assert verdict.passed if is_cleared else "still stands" in verdict.fault.hints[-1]
