"""Finds a gate that compared nothing, which no single test can tell."""

from collections.abc import Collection, Iterator

from .stored.baseline import Baseline
from .stored.schema import Entry
from .summary import count_verdicts


def why_uncompared(
    baseline: Baseline,
    entries: list[Entry],
    targets: Collection[str],
    left_out: Collection[str] = (),
    needs_a_record: bool = False,
) -> Iterator[str]:
    """Each reason fails the run. `left_out` are recorded tests that exist, and were not asked for.

    A baseline that knows only other targets passes, unless the run `needs_a_record`.
    """
    # A failed test needs no second reason.
    judged = {entry.nodeid for entry in entries if entry.gate or entry.has_failed}
    recorded = {target: baseline.tests_on(target) for target in sorted(targets)}
    if not judged:
        yield f"No test of this run gave figures: {count_verdicts(entries) or 'it has none'}."
        return
    if not any(recorded.values()) and (needs_a_record or not baseline.tests):
        yield f"The baseline has no record for {' or '.join(recorded)}."
    has_compared = any(judged & tests for tests in recorded.values())
    for target, tests in recorded.items():
        ran = [entry for entry in entries if entry.nodeid in tests]
        is_by_choice = not tests.isdisjoint(left_out) and (has_compared or not ran)
        if not tests or judged & tests or is_by_choice:
            continue
        if ran:
            yield f"No test that is recorded for {target} gave figures: {count_verdicts(ran)}."
        else:
            yield (
                f"No test that is recorded for {target} ran. The baseline has ids such as "
                f"{min(tests)}, and this run such as {min(judged)}. Ids are relative to pytest's "
                "root folder: keep it the same with a pytest configuration file, or --rootdir."
            )
