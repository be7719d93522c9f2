from functools import cache

import pytest

from pytest_executorch import ConfigError, Harness

from .calls import SDKS, TARGETS


@pytest.fixture(scope="session")
def real(cache_dir):
    """Gives a harness on ExecuTorch's own libraries for a kind of core, or skips."""

    @cache
    def harness(core):
        options = {"launcher": "qemu", "runtime": "executorch", "cache_dir": cache_dir}
        return Harness(TARGETS[core], sdks=SDKS, **options)

    def or_skip(core):
        try:
            return harness(core)
        except ConfigError:
            pytest.skip(f"HIL_EXECUTORCH_SDK has no libraries for {TARGETS[core]}")

    return or_skip
