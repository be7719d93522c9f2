"""What a broken rule does to a check."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn

from pytest_executorch import CheckFailed, FirmwareError, Harness, WeakCheckWarning
from pytest_executorch.cli.main import main
from pytest_executorch.fault import Kind
from pytest_executorch.releases import Release, describe_release, release_in_use
from pytest_executorch.report.stored.known_failures import KnownFailure
from pytest_executorch.rules.kernels import table
from pytest_executorch.rules.kernels.rule import Effect, Rule

from .calls import convolution
from .models import MENDED, Apply, last

WITHOUT_TORCH = """
import sys
sys.modules.update(torch=None)
from pytest_executorch.cli.main import main
sys.exit(main(sys.argv[1:]))
"""


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def failure(hil, model, *inputs, **options):
    with pytest.raises((CheckFailed, FirmwareError)) as caught:
        hil.check(model, inputs, **options)
    return caught.value


@pytest.mark.parametrize("kernels", ["bundled", "real"])
@pytest.mark.parametrize("name", MENDED)
def test_the_way_out_mends_the_model_and_computes_the_same(corstone, real, name, kernels):
    hil = corstone if kernels == "bundled" else real("Helium")
    rule, (wrong, *inputs), (mended, *other_inputs) = MENDED[name]()
    assert failure(hil, wrong, *inputs).fault.rule == rule
    result = hil.check(mended, tuple(other_inputs))
    torch.testing.assert_close(result.float_outputs, wrong(*inputs))


def test_the_failure_names_the_module_and_a_layout_that_was_tried(advising):
    _, given, _ = MENDED["pool_on_a_plain_image"]()
    error = failure(advising, *given)
    assert (error.stage, error.fault.kind) == ("audit", Kind.BROKEN_RULE)
    assert error.fault.operators == ["cortex_m::quantized_max_pool2d"]
    assert error.fault.site.origin.module == "2"
    assert "kernel refuses the call" in str(error)
    assert "Tried for you: given channels-last images" in str(error)


def test_the_rules_follow_the_core_and_need_no_device(cache_dir):
    _, given, _ = MENDED["one_row_strided"]()
    options = {"launcher": "none", "cache_dir": cache_dir}
    assert failure(Harness("corstone-300", **options), *given).fault.rule == "one-row-remainder"
    Harness("cortex-m4", **options).check(given[0], given[1:])
    Harness("corstone-300", rules=False, **options).check(given[0], given[1:])


def test_a_ready_program_fails_alike_with_no_torch(corstone, tmp_path, cache_dir, capsys):
    _, (model, x), _ = MENDED["linear"]()
    summary = failure(corstone, model, x).fault.summary
    (path := tmp_path / "model.pte").write_bytes(corstone.compile(model, (x,)).pte)
    np.save(tmp_path / "x.npy", x.numpy())
    words = ["check", path, tmp_path / "x.npy", f"--hil-cache={cache_dir}"]
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_TORCH, *words], capture_output=True, text=True, timeout=120
    )
    assert (done.returncode, summary in done.stdout) == (1, True), done.stdout + done.stderr
    main(["inspect", str(path), "--target=corstone-300", f"--hil-cache={cache_dir}"])
    assert (
        "linear-layout: on Helium cores, the kernel gives wrong numbers" in capsys.readouterr().out
    )
    with pytest.warns(WeakCheckWarning, match="the chip would not give these outputs"):
        corstone.run(path, (x,))


def test_markers_known_failures_and_bundles_work_with_a_rule(pytester, cache_dir, corstone):
    pytester.makepyfile("""
        import pytest, torch
        conv, x = torch.nn.Conv2d(4, 8, (1, 3), (1, 2)), torch.randn(1, 4, 1, 16)
        x = x.to(memory_format=torch.channels_last)

        @pytest.mark.parametrize("stage", [
            pytest.param(name, marks=pytest.mark.hil_xfail(name)) for name in ("audit", "device")
        ])
        def test_marked(hil, stage):
            hil.check(conv, (x,))

        def test_plain(hil):
            hil.check(conv, (x,))
    """)
    options = ["--target=corstone-300", f"--hil-cache={cache_dir}"]
    pytester.runpytest(*options, "--hil-report=out").assert_outcomes(xfailed=2, failed=1)
    bundle = next(pytester.path.glob("out/bundles/*plain*.zip"))
    with pytest.raises(CheckFailed) as caught:
        corstone.replay(bundle)
    assert caught.value.fault.rule == "one-row-edge"
    options.append("--hil-known-failures=known.yaml")
    pytester.runpytest(*options, "--hil-update-known-failures")
    pytester.runpytest(*options).assert_outcomes(xfailed=3)


def test_a_known_failure_is_the_same_with_libraries(corstone, real):
    _, given, _ = MENDED["linear"]()
    foretold, shown = (failure(hil, *given) for hil in (corstone, real("Helium")))
    assert shown.stage == "device"
    assert KnownFailure.by_rule(shown.fault) == KnownFailure.of(foretold)


def test_a_run_that_contradicts_a_rule_decides_and_says_so(corstone, monkeypatch):
    """The cross-check runs ExecuTorch's own portable kernels."""
    rule = Rule("made-up", ["aten::sin"], Effect.MISCOMPUTES, "", "", lambda call: "Always.")
    monkeypatch.setitem(table._BY_OPERATOR, "aten::sin", [rule])
    with pytest.warns(WeakCheckWarning, match="the run contradicts the rule made-up"):
        corstone.check(Apply(torch.sin), (torch.randn(8),), flow="portable")


def test_a_wrong_kernel_fails_although_the_outputs_hide_it(corstone):
    model = Apply(lambda x: torch.cat([x, x.neg()], 1).contiguous().amax((1, 2, 3)))
    fault = failure(corstone, model, last(1, 3, 4, 5), flow="portable").fault
    assert (fault.stage, fault.rule) == ("device", "portable-along")


def test_the_log_calls_no_linked_kernel_missing(host):
    error = failure(host, Apply(lambda x: x / 255), last(1, 3, 4, 5), flow="portable")
    assert error.stage == "firmware"
    assert "not found" not in str(error)


def test_the_bundled_convolution_takes_a_padding_for_each_side(cache_dir):
    call = convolution((1, 3, 6, 6), 4, (3, 3), (2, 2))
    padded = convolution((1, 3, 7, 7), 4, (3, 3), (2, 2))
    zero_point = -call.arguments[6]
    image = nn.functional.pad(call.arguments[0].tensor, (0, 1, 0, 1), value=zero_point)
    padded.arguments[0].tensor.copy_(image)
    call.arguments[4], call.shape = [0, 0, 1, 1], (1, 4, 3, 3)
    with Harness("corstone-300", launcher="qemu", rules=False, cache_dir=cache_dir) as hil:
        assert torch.equal(hil.run(call.program()).outputs, *padded.expected())
    assert call.broken_rules(release=Release.V1_6) == []
    assert [rule.name for rule in call.broken_rules(release=Release.V1_5_1)] == ["list-length"]


@pytest.mark.parametrize(
    ("version", "release", "is_known"),
    [
        ("1.5.0", Release.V1_5_0, True),
        ("1.5.1+cpu", Release.V1_5_1, True),
        ("1.6.2", Release.V1_6, True),
        ("1.7.0.dev1", Release.V1_6, False),
        (None, Release.V1_5_1, False),
    ],
)
def test_an_unknown_release_gets_the_nearest_rules(monkeypatch, version, release, is_known):
    monkeypatch.setattr("pytest_executorch.releases.installed", lambda name: version)
    assert release_in_use() is release
    assert (describe_release() == f"ExecuTorch {release}") == is_known


def test_a_reshape_of_a_channels_last_tensor_gets_its_way_out(corstone):
    fc, x = nn.Linear(20, 4), last(1, 3, 4, 5)
    error = failure(corstone, Apply(lambda fc, x: fc(x.flatten(2)), fc), x)
    assert "call `.contiguous()` before the reshape" in str(error)
    corstone.check(Apply(lambda fc, x: fc(x.contiguous().flatten(2)), fc), (x,))
