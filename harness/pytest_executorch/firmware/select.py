"""Chooses a target's runtime. One that was asked for and is absent is an error."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..cache import Cache
from ..config.settings import Settings
from ..config.target import Target
from ..errors import ConfigError
from ..pte.ethos_u import BACKEND
from ..versions import is_same_release
from .application.fixed_runtime import FixedRuntime
from .bundled import BundledRuntime
from .custom.runtime import base_of, sdk_of, with_kernels
from .executorch.ethos_u import MissingPart, missing_part
from .executorch.host import HostRuntime
from .executorch.processor import Processor
from .executorch.sdk import ETHOS_U_DELEGATE, ETHOS_U_DRIVER, Sdk, SdkFolder, read_folder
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
    sdks = map(read_folder, settings.sdks)
    given = " and ".join(f"{sdk.root} was built for {sdk.processor}" for sdk in sdks)
    need = f"{target.name} needs ExecuTorch libraries for {Processor.of_target(target)}"
    raise ConfigError(f"{need}, but {given}.")


def libraries_digest(runtime: Runtime) -> str:
    """Empty unless it links ExecuTorch's Cortex-M libraries."""
    if isinstance(base := base_of(runtime), FixedRuntime):
        return base.manifest.libraries
    return base.libraries_digest if isinstance(base, SdkRuntime) else ""


def find_missing_part(runtime: Runtime, target: Target) -> MissingPart | None:
    if target.npu is None or runtime.has_backend(target, BACKEND):
        return None
    return missing_part(sdk_of(runtime), target.npu)


def missing_npu_part(runtime: Runtime, target: Target) -> str | None:
    part = find_missing_part(runtime, target)
    return f"{part.lack}: {part.remedy}" if part else None


def find_sdk(directories: Sequence[Path], target: Target) -> Sdk | None:
    """None if no SDK suits the target's CPU and float ABI. A broken one is an error."""
    wanted = Processor.of_target(target)
    folders = [read_folder(directory) for directory in directories]
    sdks = [Sdk.of(folder) for folder in folders if folder.is_whole]
    if folders and not sdks:
        raise folders[0].incompleteness()
    suitable = [sdk for sdk in sdks if sdk.processor.runs_on(wanted)]
    if not suitable:
        return None
    wheel_version = installed_wheel().version

    def merit(sdk: Sdk) -> tuple[bool, bool, int]:
        is_current = is_same_release(sdk.version, wheel_version)
        has_driver = sdk.driver is not None and sdk.driver.merit(target.npu)[0]
        return is_current, has_driver, sdk.processor.fpu_rank

    best = max(suitable, key=merit)
    if not is_same_release(best.version, wheel_version):
        raise ConfigError(
            f"the SDK {best.root} is ExecuTorch {best.version}, but the installed package that "
            f"compiles the programs is {wheel_version}: use the same release for both."
        )
    if target.npu is None:
        return best
    others = [one for one in folders if one.root != best.root and one.processor.runs_on(wanted)]
    return _with_npu_parts(best, others, target)


def _with_npu_parts(sdk: Sdk, others: list[SdkFolder], target: Target) -> Sdk:
    """The SDK's own come first."""
    libraries, lenders = dict(sdk.libraries), []
    drivers = list(filter(None, [sdk.driver, *(one.driver for one in others)]))
    if driver := max(drivers, key=lambda one: one.merit(target.npu), default=None):
        libraries[ETHOS_U_DRIVER] = driver.library
        lenders.append(driver.root)
    for folder in sorted(others, key=lambda one: one.root not in lenders):
        if ETHOS_U_DELEGATE in folder.libraries.keys() - libraries.keys():
            libraries[ETHOS_U_DELEGATE] = folder.libraries[ETHOS_U_DELEGATE]
            lenders.append(folder.root)
    lent = tuple(root for root in dict.fromkeys(lenders) if root != sdk.root)
    return replace(sdk, libraries=libraries, driver=driver, lenders=lent)
