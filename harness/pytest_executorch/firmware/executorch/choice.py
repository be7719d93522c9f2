"""Picks the SDK that suits a target."""

from collections.abc import Sequence
from pathlib import Path

from ...cache import Cache
from ...config.target import Target
from ...errors import ConfigError
from .ethos_u import driver_suits
from .processor import Processor
from .sdk import Sdk, read_sdk
from .wheel import installed_wheel


def find_sdk(directories: Sequence[Path], target: Target, cache: Cache) -> Sdk | None:
    """None if no SDK suits the target's CPU and float ABI. A broken one is an error."""
    if target.native:
        return None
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


def describe_mismatch(directories: Sequence[Path], target: Target, cache: Cache) -> str:
    """Why find_sdk() found nothing."""
    need = f"{target.name} needs ExecuTorch libraries for {Processor.of_target(target)}"
    if not directories:
        return f"{need}: name them with --executorch-sdk or HIL_EXECUTORCH_SDK."
    sdks = [read_sdk(directory) for directory in directories]
    given = " and ".join(f"{sdk.root} was built for {sdk.processor}" for sdk in sdks)
    return f"{need}, but {given}."


def _release(version: str) -> list[str]:
    return version.split(".")[:2]
