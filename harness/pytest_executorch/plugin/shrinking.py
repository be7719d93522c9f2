"""--hil-shrink: leaves each failure's reproducer in the report's folder."""

import hashlib
import re
from collections.abc import Sequence
from typing import Any

import pytest

from ..config.settings import PytestSettings
from ..errors import ConfigError, HarnessError
from ..report.stored.folder import remove_reproducers
from ..text import counted
from .recording import Attempt, plain_nodeid

_FOLDER = "reproducers"
_SHOWN_OPERATORS = 8


def prepare_shrinking(settings: PytestSettings, is_controller: bool) -> None:
    if settings.report is None:
        raise ConfigError("--hil-shrink needs a folder to write in: add --hil-report=DIR")
    if not settings.shrink_budget > 0:
        raise ConfigError(f"--hil-shrink-budget must be positive, not {settings.shrink_budget:g}")
    if is_controller:
        remove_reproducers(settings.report / _FOLDER)


def shrink_failure(
    attempt: Attempt,
    causes: Sequence[BaseException],
    item: pytest.Item,
    when: str,
    settings: PytestSettings,
) -> str:
    """Says what came of it. Each xdist worker shrinks its own failures."""
    from ..frontend.shrinking.evaluations import check_behind

    assert settings.report
    if not (ours := [one for one in attempt.questions if one[0] in causes]):
        return "Not shrunk: only a model that is given to check, compile or evaluate can be cut."
    error, harness, (model, inputs, given, is_evaluation) = ours[0]
    readable = re.sub(r"[^A-Za-z0-9]+", "_", item.name).strip("_")[:60]
    digest = hashlib.sha256(ascii((plain_nodeid(item), when)).encode()).hexdigest()[:12]
    try:
        options: dict[str, Any] = dict(given)
        if is_evaluation:
            verdict = next(one for one in attempt.failed.values() if one.error is error)
            inputs, options = check_behind(verdict, inputs, options)
        small = harness.shrink(model, inputs, budget=settings.shrink_budget, **options)
        # Not "test_...", or the next run would collect it.
        source, *bundle = small.save(settings.report / _FOLDER / f"repro_{readable}_{digest}.py")
    except HarnessError as trouble:
        return f"Not shrunk: {trouble}"
    except Exception as trouble:  # It would end the whole run, and lose the test's own failure.
        return f"Not shrunk: {trouble!r}"
    names = ", ".join(small.operators[:_SHOWN_OPERATORS])
    names += ", ..." * (len(small.operators) > _SHOWN_OPERATORS)
    lines = [f"Shrunk to {counted(len(small.operators), 'operator')} ({names}): {source}"]
    return "\n".join([*lines, *(f"Its bundle: {path}" for path in bundle), *small.notes])
