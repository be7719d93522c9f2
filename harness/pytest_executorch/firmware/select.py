"""Chooses a target's runtime. One that was asked for and is absent is an error."""

from ..cache import Cache
from ..config.settings import Settings
from ..config.target import Target
from ..errors import ConfigError
from .bundled import BundledRuntime
from .executorch import HostRuntime, SdkRuntime, describe_mismatch, find_sdk
from .runtime import Runtime


def select_runtime(target: Target, settings: Settings, cache: Cache) -> Runtime:
    if settings.runtime == "bundled":
        return BundledRuntime()
    if target.native:
        return HostRuntime(cache)
    if sdk := find_sdk(settings.sdks, target, cache):
        return SdkRuntime(sdk, cache)
    if settings.runtime is None:
        return BundledRuntime()
    if not settings.sdks:
        raise ConfigError(
            f"the executorch runtime needs libraries built for {target.cpu}: "
            "give their folder with --executorch-sdk or HIL_EXECUTORCH_SDK"
        )
    raise ConfigError(describe_mismatch(settings.sdks, target, cache))
