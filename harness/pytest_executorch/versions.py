"""The installed versions that a result depends on."""

from functools import cache
from importlib import metadata

from .errors import ConfigError

SUPPORTED_EXECUTORCH = ((1, 5), (1, 6))


@cache
def installed(distribution: str) -> str | None:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None


def versions() -> dict[str, str]:
    names = ("pytest-executorch", "executorch", "torch", "torchao", "ethos-u-vela", "tosa-tools")
    return {name: version for name in names if (version := installed(name))}


def executorch_series() -> tuple[int, int]:
    """The installed major and minor version. Raises ConfigError unless it is supported."""
    version = installed("executorch")
    for series in SUPPORTED_EXECUTORCH:
        if f"{version}.".startswith("{}.{}.".format(*series)):
            return series
    found = f"executorch {version} is installed" if version else "executorch is not installed"
    supported = " and ".join("{}.{}".format(*series) for series in SUPPORTED_EXECUTORCH)
    raise ConfigError(
        f"{found}, but pytest-executorch supports {supported}. "
        "Install one: pip install 'executorch>=1.5.1,<1.7'"
    )
