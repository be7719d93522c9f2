"""The installed versions that a result depends on."""

from functools import cache
from importlib import metadata

from packaging.version import InvalidVersion, Version

from .errors import ConfigError

TESTED_EXECUTORCH = ((1, 5), (1, 6))

_TESTED = " and ".join("{}.{}".format(*series) for series in TESTED_EXECUTORCH)


@cache
def installed(distribution: str) -> str | None:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None


def versions() -> dict[str, str]:
    names = ("pytest-executorch", "executorch", "torch", "torchao", "ethos-u-vela", "tosa-tools")
    return {name: version for name in names if (version := installed(name))}


def is_same_release(one: str, other: str) -> bool:
    return one.split(".")[:2] == other.split(".")[:2]


def executorch_series() -> tuple[int, int]:
    """The installed major and minor version. Raises ConfigError if it is absent or too old."""
    version = _executorch()
    return version.major, version.minor


def untested_executorch() -> str | None:
    """A warning for a newer or a development version."""
    version = _executorch()
    if executorch_series() in TESTED_EXECUTORCH and not version.is_prerelease:
        return None
    return f"warning: executorch {version} is untested; this release was tried with {_TESTED}"


def _executorch() -> Version:
    text = installed("executorch")
    try:
        if (version := Version(text or "")).release[:2] >= TESTED_EXECUTORCH[0]:
            return version
    except InvalidVersion:
        pass
    found = f"executorch {text} is installed" if text else "executorch is not installed"
    raise ConfigError(
        f"{found}, but pytest-executorch supports {_TESTED}. "
        "Install one: pip install 'executorch>=1.5.1,<1.7'"
    )
