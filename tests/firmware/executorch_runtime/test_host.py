"""What is particular to the host: the wheel's libraries, and the kernels that it borrows."""

import sys

import pytest

from pytest_executorch.config.target_files import load_target
from pytest_executorch.errors import BuildError
from pytest_executorch.firmware.executorch.host import HostRuntime
from pytest_executorch.firmware.executorch.wheel import installed_wheel
from tests.fakes.sdk import run

HOST = load_target("host")


def test_an_operator_that_only_the_wheel_has_is_refused(build_cache):
    optimized = installed_wheel().root / "lib" / "libexecutorch_kernels_optimized.so"
    assert b"aten::linear.out\0" in optimized.read_bytes()
    with pytest.raises(BuildError, match=r"kernel for aten::linear\.out, so no Cortex-M build"):
        HostRuntime(build_cache).parts(HOST, ["aten::add.out", "aten::linear.out"], ())


def test_the_host_has_a_kernel_for_every_listed_operator(build_cache):
    wheel = installed_wheel()
    parts = HostRuntime(build_cache).parts(HOST, list(wheel.operators), ())
    libraries = b"".join(path.read_bytes() for path in wheel.root.glob("lib/*_kernels_*.so"))
    from_wheel = {name for name in wheel.operators if name.encode() + b"\0" in libraries}
    assert set(wheel.operators) - from_wheel == set(parts.bundled_kernels)
    assert all(name.startswith("cortex_m::") for name in parts.bundled_kernels)


def test_a_delegate_is_refused(build_cache):
    with pytest.raises(BuildError, match="host cannot run a delegate of XnnpackBackend"):
        HostRuntime(build_cache).parts(HOST, [], ["XnnpackBackend"])


def test_choosing_the_parts_imports_nothing_from_executorch(build_cache):
    script = f"""
import sys
from pytest_executorch.firmware.executorch.host import HostRuntime
from pytest_executorch.cache import Cache
from pytest_executorch.config.target_files import load_target

runtime = HostRuntime(Cache({str(build_cache.root)!r}))
runtime.parts(load_target("host"), ["aten::add.out", "cortex_m::pad.out"], ())
print([name for name in sys.modules if name.startswith(("executorch", "torch"))])
"""
    assert run(sys.executable, "-c", script) == "[]\n"
