"""Tells a test that has vanished from one that this run merely left out."""

from collections.abc import Collection
from pathlib import Path
from typing import TypedDict

import pytest

from ..report.stored.baseline import Baseline
from .recording import plain_nodeid

WORKER_OUTPUT = "hil_collected"


class Collected(TypedDict):
    vanished: list[str]
    left_out: list[str]  # Recorded tests that the run did not ask for.
    is_partial: bool


class CollectionWatcher:
    """Watches the collection, which under xdist happens only in the workers."""

    def __init__(self, baseline: Baseline, targets: Collection[str]) -> None:
        self.collected = Collected(vanished=[], left_out=[], is_partial=True)
        self.baseline = baseline
        self.targets = targets
        self._collected: set[str] = set()
        self._read_files: set[str] = set()
        self._doubtful_files: set[str] = set()

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._collected.add(plain_nodeid(item))

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        files = self._read_files if report.passed else self._doubtful_files
        files.add(_file_of(report.nodeid))

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        config = session.config
        # These two narrow the collection itself, and not just the selection from it.
        is_narrowed = any("::" in one for one in config.args) or config.getoption("lf", False)
        unselected = self.baseline.tests.keys() - map(plain_nodeid, session.items)
        asked = [(config.invocation_params.dir / argument).resolve() for argument in config.args]
        self.collected = Collected(
            vanished=[
                nodeid
                for nodeid, records in self.baseline.tests.items()
                if not is_narrowed
                and nodeid not in self._collected
                and records[0].target in self.targets
                and self._would_have_seen(_file_of(nodeid), config.rootpath, asked)
            ],
            left_out=[
                nodeid
                for nodeid in unselected
                if nodeid in self._collected
                or self._was_passed_over(_file_of(nodeid), config.rootpath, is_narrowed)
            ],
            is_partial=bool(
                is_narrowed or config.getoption("keyword") or config.getoption("markexpr")
            )
            or len(session.items) < len(self._collected),
        )
        if hasattr(config, "workeroutput"):
            config.workeroutput[WORKER_OUTPUT] = self.collected

    def _was_passed_over(self, file: str, root: Path, is_narrowed: bool) -> bool:
        is_skipped = any(Path(file).is_relative_to(one) for one in self._doubtful_files)
        is_unread = is_narrowed or file not in self._read_files
        return is_unread and not is_skipped and (root / file).is_file()

    def _would_have_seen(self, file: str, root: Path, asked: list[Path]) -> bool:
        path = (root / file).resolve()
        if path.exists():
            return file in self._read_files and file not in self._doubtful_files
        return any(path.is_relative_to(place) for place in asked)


def _file_of(nodeid: str) -> str:
    return nodeid.partition("::")[0]
