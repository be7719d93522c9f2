"""Chooses a target's runtime. One that was asked for and is absent is an error."""

from collections.abc import Sequence
from pathlib import Path

from ..cache import Cache
from ..config.settings import Settings
from ..config.target import Target
from ..errors import ConfigError
from .application.fixed_runtime import FixedRuntime
from .bundled import BundledRuntime
from .custom.runtime import with_kernels
from .executorch.ethos_u import driver_suits
from .executorch.host import HostRuntime
from .executorch.processor import Processor
from .executorch.sdk import Sdk, read_sdk
from .executorch.sdk_runtime import SdkRuntime
from .executorch.wheel import installed_wheel
from .runtime import Runtime


def select_runtime(target: Target, settings: Settings, cache: Cache) -> Runtime:
    return with_kernels(_plain_runtime(target, settings, cache), target.kernels, cache)


def _plain_runtime(target: Target, settings: Settings, cache: Cache) -> Runtime:
    if target.firmware and not target.firmware.build:
        return FixedRuntime(target.firmware.elf, settings.runtime)
    if settings.runtime == "bundled":
        return BundledRuntime()
    if target.native:
        return HostRuntime(cache)
    if sdk := find_sdk(settings.sdks, target):
        return SdkRuntime(sdk, cache)
    if settings.runtime is None:
        return BundledRuntime()
    if not settings.sdks:
        raise ConfigError(
            f"the executorch runtime needs libraries built for {target.cpu}: "
            "give their folder with --executorch-sdk or HIL_EXECUTORCH_SDK"
        )
    sdks = map(read_sdk, settings.sdks)
    given = " and ".join(f"{sdk.root} was built for {sdk.processor}" for sdk in sdks)
    need = f"{target.name} needs ExecuTorch libraries for {Processor.of_target(target)}"
    raise ConfigError(f"{need}, but {given}.")


def find_sdk(directories: Sequence[Path], target: Target) -> Sdk | None:
    """None if no SDK suits the target's CPU and float ABI. A broken one is an error."""
    wanted = Processor.of_target(target)
    sdks = [read_sdk(directory) for directory in directories]
    suitable = [sdk for sdk in sdks if sdk.processor.runs_on(wanted)]
    if not suitable:
        return None
    wheel_version = installed_wheel().version

    def merit(sdk: Sdk) -> tuple[bool, bool, int]:
        is_current = _release(sdk.version) == _release(wheel_version)
        return is_current, driver_suits(sdk, target), sdk.processor.fpu_rank

    best = max(suitable, key=merit)
    if _release(best.version) != _release(wheel_version):
        raise ConfigError(
            f"the SDK {best.root} is ExecuTorch {best.version}, but the installed package that "
            f"compiles the programs is {wheel_version}: use the same release for both."
        )
    return best


def _release(version: str) -> list[str]:
    return version.split(".")[:2]
