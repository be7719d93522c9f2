"""The executorch runtime: on the wheel's libraries for `host`, on the user's for a Cortex-M."""

from .choice import describe_mismatch, find_sdk
from .host import HostRuntime
from .sdk import Sdk
from .sdk_runtime import SdkRuntime

__all__ = ["HostRuntime", "Sdk", "SdkRuntime", "describe_mismatch", "find_sdk"]
