"""Runs where the tests run: puts what each test found on its reports, as plain data."""

from collections.abc import Generator
from dataclasses import dataclass

import pytest

from ..bench.overview import Overview
from ..errors import failure_stage
from ..report.checks import add_check
from ..report.model import Entry
from . import stash

ENTRY_ATTRIBUTE = "hil_entry"
_ENTRY = pytest.StashKey[Entry]()


@dataclass(eq=False)
class Recorder:
    overviews: dict[str, Overview]

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if stash.TARGET not in item.stash:
            return report
        if call.when == "setup":
            one = self.overviews[item.stash[stash.TARGET]]
            item.stash[_ENTRY] = Entry(nodeid=item.nodeid, outcome="interrupted", **vars(one))
        entry = item.stash[_ENTRY]
        for evidence in item.stash.get(stash.EVIDENCE, [])[len(entry.checks) :]:
            add_check(entry, evidence)
        if call.excinfo:
            entry.stage = entry.stage or failure_stage(call.excinfo.value)
        if call.when != "call":
            setattr(report, ENTRY_ATTRIBUTE, entry.model_dump())
        return report
