"""--hil-strict: fails the tests that would otherwise skip, warn, or pass on a stand-in."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

import pytest

from ..config.settings import NPU_MODEL, PytestSettings
from ..errors import CannotRun, WeakCheckWarning
from ..verify.verdict import Verdict
from .recording import REFUSAL


@contextmanager
def raising_weak_checks(item: pytest.Item) -> Iterator[None]:
    """It overrides the project's warning filters, and not pytest.warns."""
    with warnings.catch_warnings():
        if not _has_own_filter(item):
            warnings.simplefilter("error", WeakCheckWarning)
        yield


def skip_or_refuse(item: pytest.Item, verdict: Verdict, settings: PytestSettings) -> None:
    """Ends a test whose check did not run, or in a strict run was weak."""
    error, is_strict = verdict.error, settings.strict
    if is_strict and not error and verdict.where.launcher == NPU_MODEL != settings.launcher:
        refuse(
            item, f"only a model of the NPU ran. To accept that, give --hil-launcher={NPU_MODEL}."
        )
    if is_strict and isinstance(error, WeakCheckWarning) and not _has_own_filter(item):
        refuse(item, f"the check is weak: {'; '.join(verdict.warnings)}")
    if isinstance(error, CannotRun):
        if is_strict and verdict.case:  # With none, --hil-flow has left the test out, as asked.
            refuse(item, str(error))
        skip(str(error))


def refuse(item: pytest.Item, reason: str) -> NoReturn:
    item.stash[REFUSAL] = refusal = pytest.fail.Exception(f"--hil-strict: {reason}", pytrace=False)
    raise refusal from None


def skip(reason: str) -> NoReturn:
    raise pytest.skip.Exception(reason, _use_item_location=True) from None


def _has_own_filter(item: pytest.Item) -> bool:
    filters = (text for marker in item.iter_markers("filterwarnings") for text in marker.args)
    return any(WeakCheckWarning.__name__ in text for text in filters)
