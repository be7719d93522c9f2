"""Leaves a failure's bundle in the report's folder, with the command that repeats it."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..config.settings import PytestSettings
from ..config.target_files import load_target, shipped_targets
from ..errors import HarnessError
from ..report.stored.bundle import write_bundle
from ..report.stored.folder import bundle_name
from ..verify.verdict import Verdict
from .recording import Attempt


def leave_bundles(
    attempt: Attempt, causes: Sequence[BaseException], folder: Path, settings: PytestSettings
) -> Iterator[str]:
    """Only for the error that failed the test, and not for one that the test expected."""
    for index, verdict in attempt.failed.items():
        if verdict.score or verdict.error not in causes:  # No bundle holds a whole data set.
            continue
        name = bundle_name(attempt.entry, index + 1)
        try:
            if write_bundle(verdict, folder / name):
                attempt.entry.checks[index].bundle = name
                words = ["et-hil", "replay", str(folder / name), *_options(verdict, settings)]
                yield f"Repeat it without the model's code:\n{shlex.join(words)}"
        except HarnessError as trouble:
            yield f"No failure bundle could be written: {trouble}"


def _options(verdict: Verdict, settings: PytestSettings) -> Iterator[str]:
    """What the bundle does not record about the bench."""
    if settings.timeout:
        yield f"--hil-timeout={settings.timeout:g}"
    yield from (f"--kernels={path}" for path in verdict.kernels_to_repeat)
    if verdict.cross_check:
        return
    for given in settings.targets:
        if given not in shipped_targets() and load_target(given).name == verdict.where.target:
            yield from (f"--target={given}", f"--hil-runtime={verdict.where.runtime}")
    if settings.launcher:
        yield f"--hil-launcher={settings.launcher}"
    for flag, path in (("--hil-boards", settings.boards), ("--hil-fvp", settings.fvp)):
        if path:
            yield f"{flag}={path}"
    yield from (f"--executorch-sdk={sdk}" for sdk in settings.sdks)
