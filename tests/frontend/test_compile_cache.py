"""A stale hit is a false pass: whatever determines a program has to be in its key."""

import gc
import os
import subprocess
import sys
from contextlib import nullcontext

import pytest
import torch
from torch import nn

from models.known_faults import CASES
from pytest_executorch import ConfigError, Harness, PortableFlow, versions
from pytest_executorch.cache import Cache
from pytest_executorch.config.settings import Settings
from pytest_executorch.config.target_files import load_target
from pytest_executorch.frontend.compiler import compilation as compiler_module
from pytest_executorch.frontend.compiler import executorch_calls
from pytest_executorch.frontend.compiler import shortcuts as shortcuts_module
from pytest_executorch.frontend.compiler.compilation import Compilation, Compiler
from pytest_executorch.frontend.compiler.installation import installation_fingerprint
from pytest_executorch.frontend.graph.structure import Inputs
from pytest_executorch.frontend.options import CompileOptions
from tests.support import ROOT, Function, randn

exir = executorch_calls.exir
X = randn(2, 4)


class KeyMade(Exception):
    pass


def network(last=nn.LeakyReLU, nudge=0.0):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 4), last())
    model[0].weight.data[3, 3] += nudge
    return model


def add_to_output(amount):
    def change(graph):
        output = graph.graph.output_node()
        with graph.graph.inserting_before(output):
            added = graph.graph.call_function(
                torch.ops.aten.add.Tensor, (output.args[0][0], amount)
            )
        output.args = ((added,),)

    return change


@pytest.fixture
def key_of(cache_dir, monkeypatch):
    def stop(compilation, *arguments):
        raise KeyMade(compilation.key)

    monkeypatch.setattr(Compilation, "stored", stop)
    installation = installation_fingerprint(Cache(cache_dir))

    def key(
        model=None,
        x=X,
        target="corstone-300",
        flow="cortex-m",
        tools=installation,
        shortcuts=True,
        **options,
    ):
        compiler = Compiler(load_target(target), Settings(shortcuts=shortcuts), Cache(cache_dir))
        monkeypatch.setattr(compiler_module, "installation_fingerprint", lambda cache: tools)
        with pytest.raises(KeyMade) as caught:
            Compilation(
                compiler,
                model or network(),
                Inputs(x),
                CompileOptions(flow=flow, **options),
            )
        return caught.value.args[0]

    return key


def test_each_thing_that_determines_a_program_changes_its_key(key_of):
    from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass

    def initializing(name):
        return exir.ExecutorchBackendConfig(passes=[InitializedMutableBufferPass([name])])

    def batch(most):
        return ({0: torch.export.Dim("batch", max=most)},)

    variants = [
        {},
        {"model": network(nn.Tanh)},
        {"model": network(lambda: nn.LeakyReLU(0.0100001))},
        {"model": network(nudge=1e-6)},
        *({"model": Function(lambda x, c=c: x + torch.tensor([c]))} for c in (1.0, 2.0)),
        {"x": X + 1e-6},
        {"x": X.t().contiguous().t()},
        {"calibration": [(X * 2,)]},
        {"calibration": [(X * 2,), (X,)]},
        {"flow": "portable"},
        {"flow": "ethos-u"},
        {"flow": "ethos-u", "target": "corstone-300-u65"},
        {"explicit_layout": True},
        *({"dynamic_shapes": batch(most)} for most in (8, 9)),
        {"edge_config": exir.EdgeCompileConfig()},
        {"edge_config": exir.EdgeCompileConfig(preserve_ops=[torch.ops.aten.linear.default])},
        *({"backend_config": initializing(name)} for name in "ab"),
        *({"before_quantize": [add_to_output(amount)]} for amount in (1, 2)),
        {"target": "cortex-m4"},
        {"shortcuts": False},
        {"tools": "another installation"},
    ]
    keys = [key_of(**variant) for variant in variants]
    assert None not in keys
    assert len(set(keys)) == len(variants)
    assert [key_of(**variant) for variant in variants] == keys


def test_the_vela_file_counts_by_content(key_of, tmp_path):
    keys = []
    for name, content in [("a.ini", "one"), ("b.ini", "one"), ("a.ini", "two")]:
        (tmp_path / name).write_text(content)
        keys.append(key_of(flow="ethos-u", vela_ini=tmp_path / name))
    assert keys[0] == keys[1] != keys[2]


def test_what_cannot_be_fingerprinted_has_no_key(key_of):
    class MyFlow(PortableFlow):
        pass

    @torch.library.custom_op("tests::mystery", mutates_args=())
    def mystery(x: torch.Tensor) -> torch.Tensor:
        return x + 1

    mystery.register_fake(torch.empty_like)
    assert key_of(flow=MyFlow()) is None
    assert key_of(backend_config=exir.ExecutorchBackendConfig(passes=[add_to_output(1)])) is None
    assert key_of(model=Function(lambda x: torch.ops.tests.mystery(x))) is None


def test_an_edit_to_an_editable_checkout_is_noticed(tmp_path, monkeypatch):
    source = tmp_path / "checkout/backends/lower.py"
    source.parent.mkdir(parents=True)
    (tmp_path / "src/edited_package").mkdir(parents=True)
    (tmp_path / "src/edited_package/backends").symlink_to(source.parent)
    monkeypatch.syspath_prepend(tmp_path / "src")
    keys = []
    for content in ("shift = 1", "shift = 2", "shift = 1"):
        source.write_text(content)
        os.utime(source, (0, 0))  # The same size and modification time.
        keys.append(installation_fingerprint(Cache(tmp_path / "cache"), ("edited_package",)))
    assert keys[0] == keys[2] != keys[1]


def test_references_are_kept_by_sample(corstone):
    model, (x,) = CASES["control_conv_relu"]()
    first, second = (corstone.check(model, (x,), samples=[(x * k,)]) for k in (0.5, 0.25))
    assert not torch.equal(first.sample_outputs[1], second.sample_outputs[1])


def test_a_warm_check_runs_the_device_and_imports_no_compiler(cache_dir):
    script = """
import sys
from models.known_faults import CASES
from pytest_executorch import Harness, process
launched, spawn = [], process.spawn
process.spawn = lambda command, **keys: launched.append(str(command[0])) or spawn(command, **keys)
Harness("corstone-300", launcher="qemu", cache_dir=sys.argv[1]).check(*CASES["control_conv_relu"]())
print(*[name for name in sys.modules if name.startswith(("executorch.", "torchao"))])
print(*[name.rpartition("/")[2] for name in launched[-3:] if "gcc" not in name][-1:])
print(sum("qemu" in name for name in launched))
"""
    # This process has imported ExecuTorch by itself, and so has other keys.
    command = [sys.executable, "-c", script, cache_dir]
    _, output = (subprocess.check_output(command, cwd=ROOT, timeout=300) for _ in range(2))
    assert output.decode().splitlines() == ["", "runner.elf", "1"]


@pytest.mark.parametrize("name", ["conv_silu_inplace_conv", "attention_sdpa"])
def test_the_shortcuts_change_no_byte(corstone, cache_dir, name, monkeypatch):
    quick = corstone.compile(*CASES[name]())
    monkeypatch.setattr(shortcuts_module, "SHORTCUTS", [None])
    harness = Harness("corstone-300", launcher="qemu", cache_dir=cache_dir, shortcuts=False)
    plain = harness.compile(*CASES[name]())
    assert (plain.pte, plain.origins) == (quick.pte, quick.origins)


@pytest.mark.parametrize("seed", range(12))
def test_an_observer_finds_the_very_same_range_with_its_shortcut(seed):
    from pytest_executorch.frontend.compiler.executorch_calls import HistogramObserver

    # From a few values, whose histogram is mostly gaps, to counts that float32 has to round.
    values = randn(3 ** (seed % 6 * 2 + 1), seed=seed) ** (seed % 4 + 1)
    observer = HistogramObserver()
    observer(values)
    observer.histogram *= 1 + 999 * (seed % 3)
    plain = observer._non_linear_param_search()
    with shortcuts_module.search_histograms_in_numpy():
        assert observer._non_linear_param_search() == plain


def test_an_untried_torch_gets_no_shortcut(monkeypatch):
    taken = []
    monkeypatch.setattr(shortcuts_module, "SHORTCUTS", [lambda: taken.append(1) or nullcontext()])
    for version in ("2.13.0+cpu", "2.130.0", "2.14.1"):
        monkeypatch.setattr(torch, "__version__", version)
        with shortcuts_module.shortcuts(True):
            assert taken == [1]


@pytest.mark.skipif(
    not torch.__version__.startswith(shortcuts_module.TRIED_TORCH), reason="untried"
)
def test_checks_leave_no_graphs_or_generated_code_behind(corstone, monkeypatch):
    def left_after_a_check():
        corstone.check(network(), (X,))
        gc.collect()
        graphs = sum(issubclass(type(one), torch.fx.GraphModule) for one in gc.get_objects())
        return graphs, len(torch.fx.graph_module._loader.eval_cache)

    monkeypatch.setattr(Compilation, "_key", lambda self: None)
    assert left_after_a_check() == left_after_a_check()


@pytest.mark.parametrize("version", ["1.4.1", "0.7.0", None])
def test_an_unsupported_version_gets_a_clear_message(version, monkeypatch):
    monkeypatch.setattr(versions, "installed", lambda name: version)
    with pytest.raises(ConfigError, match=r"supports 1\.5 and 1\.6"):
        Harness("corstone-300")
