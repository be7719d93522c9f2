"""What the terminal, the Markdown and the HTML all say about scores and recorded metrics."""

from dataclasses import replace

from ..text import counted, figure
from ..verify.accuracy.score import FORMS, TOP_METRICS, Score, describe_changed, show_score
from .stored.schema import Report
from .summary import Row, rows

SCORE_HEADINGS = ("Metric", "Samples", "Float", "Quantized", "Device", "Changed")
CHANGED_TITLE = "Answers that the device changed"
RECORDED_TITLE = "Recorded metrics"


def score_rows(report: Report) -> list[list[str]]:
    """A name, and the cells under SCORE_HEADINGS. Shards that are put together come first."""
    scored = _scored(report)
    named = [*_joined_shards(scored), *((row.name, score) for row, score in scored)]
    return [
        [
            *(name, score.metric, figure(score.samples)),
            *(show_score(score.metric, getattr(score, form)) for form in FORMS),
            figure(score.changed),
        ]
        for name, score in named
    ]


def changed_answers(report: Report) -> list[str]:
    return [
        f"{row.name}: {describe_changed(score)}" for row, score in _scored(report) if score.changed
    ]


def recorded_metrics(report: Report) -> list[str]:
    return [
        f"{entry.nodeid}: {name} = {figure(one.value)} ({one.better} is better)"
        for entry in report.tests
        for name, one in entry.recorded.items()
    ]


def _scored(report: Report) -> list[tuple[Row, Score]]:
    return [(row, row.check.score) for row in rows(report) if row.check.score]


def _joined_shards(scored: list[tuple[Row, Score]]) -> list[tuple[str, Score]]:
    groups: dict[tuple[str, object], dict[int, Score]] = {}
    for row, score in scored:
        if shard := score.shard:
            test = row.entry.nodeid.partition("[")[0]
            name = f"{test} '{row.check.name}'" if row.check.name else test
            key = (row.entry.bench, score.metric, shard.count, shard.whole)
            groups.setdefault((f"{name} on {row.entry.target}", key), {})[shard.index] = score
    return [_joined(name, list(shards.values())) for (name, _), shards in groups.items()]


def _joined(name: str, shards: list[Score]) -> tuple[str, Score]:
    """Weighted by samples, which is exact only for a metric that is a mean over them."""
    first, samples = shards[0], sum(one.samples for one in shards)
    assert first.shard
    means = {
        form: sum(getattr(one, form) * one.samples for one in shards) / samples
        if all(getattr(one, form) is not None for one in shards)
        else None
        for form in FORMS
    }
    changed = None if first.changed is None else sum(one.changed or 0 for one in shards)
    kind = "" if first.metric in TOP_METRICS else "mean of "
    name += f" ({kind}{len(shards)} of {counted(first.shard.count, 'shard')})"
    return name, replace(first, samples=samples, changed=changed, **means)  # type: ignore[arg-type]
