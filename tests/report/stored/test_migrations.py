"""Files that earlier releases wrote open whole."""

import json
import zipfile
from pathlib import Path

import pytest

from pytest_executorch.fault import Origin, Site
from pytest_executorch.report.failure import exception_for
from pytest_executorch.report.stored.bundle import FORMAT, read_bundle, write_bundle
from pytest_executorch.report.stored.folder import read_report
from pytest_executorch.verify.plan import verify
from tests.fakes.scripted import ADD, ScriptedDevice, X, float_case, plan_of

RELEASED = Path(__file__).parents[1] / "released"
RELU, CLIP = "aten::relu.out", "my_ops::soft_clip.out"


@pytest.mark.parametrize(
    ("name", "version", "stage", "site"),
    [
        ("b8aceba/bundle.zip", 1, "device", Site(instruction=2, operator="aten::cat.out")),
        ("6173681/low_sqnr.zip", 2, "quantize", Site()),
        ("6173681/wrong_on_host.zip", 2, "device", Site(instruction=2, operator="aten::cat.out")),
        ("6173681/wrong_in_a_later_sample.zip", 2, "device", Site(None, 0, RELU, sample=1)),
        ("6173681/refused_in_a_later_sample.zip", 2, "firmware", Site(None, 0, RELU, sample=1)),
        ("6173681/wrong_custom_kernel.zip", 3, "device", Site(instruction=0, operator=CLIP)),
    ],
)
def test_an_old_bundle_gives_its_fault_and_its_origins(name, version, stage, site):
    with zipfile.ZipFile(RELEASED / name) as archive:
        stored = json.loads(archive.read("bundle.json"))
    bundle = read_bundle(RELEASED / name, None)
    (fault,) = bundle.manifest.faults
    assert (stored["format"], fault.stage, fault.site) == (version, stage, site)
    assert stored["message"].endswith(str(fault))
    assert {str(at): str(one) for at, one in bundle.case.program.origins.items()} == stored[
        "origins"
    ]
    assert len(bundle.case.references.expected) == len(bundle.case.samples)


def test_an_old_origin_is_taken_apart():
    bundle = read_bundle(RELEASED / "6173681/wrong_custom_kernel.zip", None)
    assert bundle.case.program.origins == {0: Origin("0", "SoftClip", "soft_clip_op.py", 15)}
    assert bundle.manifest.custom_operators == [CLIP]


def test_a_new_bundle_holds_the_fault_itself(tmp_path):
    verdict = verify(float_case(X, -X), plan_of(ScriptedDevice(wrong={ADD: lambda a, b: a - b})))
    assert write_bundle(verdict, tmp_path / "bundle.zip")
    manifest = read_bundle(tmp_path / "bundle.zip", None).manifest
    assert (manifest.format, list(manifest.faults)) == (FORMAT, list(verdict.faults))
    assert manifest.message == str(exception_for(verdict))


@pytest.mark.parametrize("name", ["report-1.json", "b8aceba/report.json"])
def test_an_old_report_is_written_again_with_all_that_its_entries_held(name):
    old, new = json.loads((RELEASED / name).read_text()), read_report(RELEASED / name).model_dump()
    for before, after in zip(old["tests"], new["tests"], strict=True):
        for key in ("checked", "operators", "board", "flashed"):
            assert after[key] == before[key]
        assert before["metrics"].items() <= after["metrics"].items()
