"""The releases of ExecuTorch whose Cortex-M libraries the harness knows."""

from enum import StrEnum
from functools import cache

from packaging.version import InvalidVersion, Version

from .versions import installed


class Release(StrEnum):
    V1_5_0 = "1.5.0"
    V1_5_1 = "1.5.1"
    V1_6 = "1.6"


_WITHOUT_A_PACKAGE = Release.V1_5_1


def release_in_use() -> Release:
    """A .pte does not say which kernels it will meet, so the installed package does."""
    return _nearest(installed("executorch"))[0]


def describe_release() -> str:
    version = installed("executorch")
    release, is_known = _nearest(version)
    if is_known:
        return f"ExecuTorch {release}"
    why = f"the nearest known to {version}" if version else "since no release is installed"
    return f"ExecuTorch {release}, {why}"


@cache
def _nearest(text: str | None) -> tuple[Release, bool]:
    """Also whether it is that very release."""
    try:
        version = Version(text or "")
    except InvalidVersion:
        return _WITHOUT_A_PACKAGE, False
    earlier = [one for one in Release if Version(one) <= Version(version.base_version)]
    release = earlier[-1] if earlier else Release.V1_5_0
    parts = Version(release).release
    return release, version.release[: len(parts)] == parts and not version.is_prerelease
