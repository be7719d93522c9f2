"""--hil-upstream, on ExecuTorch's own tests and on some in their style."""

import importlib

import pytest

from pytest_executorch.firmware.executorch.wheel import installed_wheel
from tests.device.boards.rig import virtual_boards
from tests.fakes.kernels import sabotaged

BACKENDS = installed_wheel().root / "backends"
TESTERS = """
        from executorch.backends.arm.test import common
        from executorch.backends.arm.test.tester.test_pipeline import EthosU55PipelineINT
        from executorch.backends.cortex_m.target_config import CortexMTargetConfig
        from executorch.backends.cortex_m.test.tester import CortexMTester

        def implementation(model, *shape, core="cortex-m55"):
            config = CortexMTargetConfig.from_target_string(core)
            CortexMTester(model, (torch.randn(shape),), config).test_implementation(qtol=1)

        def test_linear(): implementation(nn.Linear(8, 4), 2, 8)
"""


@pytest.fixture
def testers(project):
    """ExecuTorch's testers are imported, so that a test can alter them before the run."""
    for name in ("cortex_m.test.tester", "arm.test.tester.test_pipeline", "test.suite.flow"):
        importlib.import_module(f"executorch.backends.{name}")
    return project


def outcomes(project):
    return {name: (one["outcome"], one["stage"]) for name, one in project.entries.items()}


def test_a_sample_of_the_wheels_own_tests(project):
    suites = [BACKENDS / "cortex_m/test/ops/test_div.py", BACKENDS / "test/suite/operators"]
    suites[1] /= "test_abs.py"
    chosen = "implementation_div and tensor_rank_4 and not int16 or test_abs_shapes and cortex_m"
    cores = [f"--cortex-m-target=cortex-{core}" for core in ("m55", "m7", "m0plus")]
    where = ("-c", "/dev/null", f"--rootdir={BACKENDS}", "-p", "no:cacheprovider")
    result = project.run_apart("--hil-upstream", *map(str, suites), "-k", chosen, *cores, *where)

    assert result.ret == 0
    ran = [(one["target"], one["outcome"], one["checked"]) for one in project.report["tests"]]
    targets = ("cortex-m0plus", "corstone-300", "cortex-m7", "corstone-300")
    assert ran == [(target, "passed", True) for target in targets]
    assert project.report["tests"][0]["metrics"]["error_steps"] <= 1
    assert "| `aten::div` | 3 |  |  |  |" in project.read("out/report.md")
    assert "<code>aten::abs</code>" in project.read("out/report.html")


def test_verdicts_reasons_and_operator_support(testers):
    testers.write(f"""{TESTERS}
        def test_float(): implementation(nn.LayerNorm(8), 2, 8)
        def test_no_kernel(): implementation(nn.MaxPool3d(2), 1, 4, 4, 4)
        def test_refused(): implementation(nn.Conv3d(1, 1, 1), 1, 1, 2, 2, 2)
        def test_lowering(): implementation(nn.Sequential(nn.Sigmoid(), nn.ReLU()), 2, 8)
        def test_other_core(): implementation(nn.Linear(8, 4), 2, 8, core="cortex-m4")
        def test_no_device(): assert CortexMTester(nn.ReLU(), (torch.ones(2),)).export()

        @pytest.mark.xfail(raises=RuntimeError, strict=True)
        def test_marked(): test_no_kernel()

        @common.XfailIfNoCorstone300
        def test_npu(): EthosU55PipelineINT(nn.Linear(8, 4), (torch.randn(2, 8),), [], []).run()
    """)
    result = testers.run("--hil-upstream", "-rs")

    result.assert_outcomes(passed=3, failed=3, skipped=2, xfailed=1)
    assert outcomes(testers) == {
        "test_linear": ("passed", None),
        "test_float": ("passed", None),
        "test_no_kernel": ("failed", "build"),
        "test_refused": ("failed", "firmware"),
        "test_lowering": ("failed", "lower"),
        "test_marked": ("xfailed", None),
        "test_npu": ("skipped", None),
    }
    result.stdout.fnmatch_lines_random(
        ["*no chosen target has cortex-m4: give --cortex-m-target=cortex-m4*", "*has no NPU*"]
    )
    support = {name: one["operator_support"] for name, one in testers.entries.items()}
    assert support["test_linear"] == {"aten::linear": "int8"}
    assert support["test_float"] == {"aten::layer_norm": "float only"}
    assert support["test_no_kernel"] == {"aten::max_pool3d": "no kernel"}
    assert support["test_refused"] == {"aten::conv3d": "no kernel"}


def test_a_wrong_kernel_is_named_and_leaves_a_bundle(testers, tmp_path):
    linear = "cortex_m::quantized_linear.out"
    target = sabotaged(tmp_path, linear, "real(call); *(int8_t *)result->data ^= 64;")
    testers.write(TESTERS)
    testers.run("--hil-upstream", target=target).assert_outcomes(failed=1)

    entry = testers.entries["test_linear"]
    assert (entry["stage"], entry["operator_support"]) == ("device", {"aten::linear": "wrong"})
    assert f"First to disagree with the host: instruction 1 of 3, {linear}" in entry["message"]
    assert (testers.pytester.path / "out" / entry["checks"][0]["bundle"]).is_file()


def test_the_gate(testers):
    testers.write(TESTERS)
    testers.update("--hil-upstream").assert_outcomes(passed=1)
    testers.write(TESTERS.replace("Linear(8, 4)", "Linear(8, 64)"))
    testers.gate("--hil-upstream").assert_outcomes(failed=1)
    assert outcomes(testers) == {"test_linear": ("failed", "baseline")}


def test_on_a_virtual_board(testers, tmp_path, cache_dir):
    testers.write(TESTERS.replace("2, 8)", '2, 8, core="cortex-m4")'))
    with virtual_boards(tmp_path) as rack:
        testers.pytester.runpytest_inprocess(
            *("--hil-upstream", "--hil-target=nucleo-f446re", f"--hil-boards={rack.inventory}"),
            *(f"--hil-cache={cache_dir}", "--hil-report=out"),
        ).assert_outcomes(passed=1)
    entry = testers.entries["test_linear"]
    assert (entry["launcher"], entry["checked"]) == ("board", True)


@pytest.mark.parametrize(
    ("moved", "named"),
    [
        ("test.harness.tester.Tester._compare_outputs", "Tester has no _compare_outputs"),
        ("test.suite.flow._load_cortex_m", "flow has no _load_cortex_m"),
    ],
)
def test_upstream_has_moved(testers, monkeypatch, moved, named):
    monkeypatch.delattr(f"executorch.backends.{moved}")
    result = testers.run("--hil-upstream")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines([f"*does not fit the testers of executorch*{named}*"])
