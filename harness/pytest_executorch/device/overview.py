"""What would run a target's tests, in words."""

from dataclasses import dataclass

from ..cache import Cache
from ..config.settings import Settings
from ..config.target import Target
from ..firmware.select import select_runtime
from ..firmware.toolchain import find_toolchain, has_host_compiler
from .select import select_launcher


@dataclass(frozen=True)
class Overview:
    target: str
    cpu: str
    launcher: str
    launcher_description: str
    runtime: str
    runtime_description: str
    toolchain: str


def describe_runtime(target: Target, settings: Settings, cache: Cache) -> tuple[str, str]:
    runtime = select_runtime(target, settings, cache)
    if runtime.name != "bundled":
        return runtime.name, runtime.description
    second_opinion = "ExecuTorch's also run, on the host"
    if not settings.cross_check:
        second_opinion = "the host cross-check is off"
    elif not has_host_compiler():
        second_opinion = "no host cross-check, for want of gcc and g++"
    return runtime.name, f"{runtime.description}; {second_opinion}"


def overview(target: Target, settings: Settings, cache: Cache) -> Overview:
    """Raises ConfigError for whatever is missing."""
    launcher = select_launcher(target, settings)
    return Overview(
        target.name,
        target.cpu,
        launcher.name,
        launcher.description,
        *describe_runtime(target, settings, cache),
        find_toolchain(target).version,
    )
