"""How well each form of a model did on a data set."""

import math
from dataclasses import dataclass

# How many of a model's highest outputs may hold the label.
TOP_METRICS = {"top1": 1, "top5": 5}
FORMS = ("float", "quantized", "device")

_ANSWERS_IN_A_LINE = 3
_Figure = float | None


@dataclass(frozen=True)
class ChangedAnswer:
    """The class that each form of the model chose for one sample."""

    sample: int
    label: int
    float: int | None
    quantized: int | None
    device: int


@dataclass(frozen=True)
class Losses:
    """How many samples only the float model gets right, and how many only the device."""

    lost: int
    gained: int

    @property
    def chance(self) -> float:
        """That so many fall to the float model, if both were equally good. This is a sign test."""
        changed = self.lost + self.gained
        whole = math.lgamma(changed + 1) - changed * math.log(2)
        return sum(
            math.exp(whole - math.lgamma(gained + 1) - math.lgamma(changed - gained + 1))
            for gained in range(self.gained + 1)
        )


@dataclass(frozen=True)
class Shard:
    index: int
    count: int
    whole: str  # A digest of the program and the whole data set, which its siblings share.


@dataclass(frozen=True)
class Score:
    """A figure is None where that form of the model does not exist."""

    metric: str
    samples: int
    device: float
    quantized: _Figure
    float: _Figure
    changed: int | None = None  # None if there are no classes, or no model to differ from.
    changed_answers: tuple[ChangedAnswer, ...] = ()  # The first few.
    shard: Shard | None = None


def show_score(metric: str, value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.2%}" if metric in TOP_METRICS else f"{value:.4g}"


def describe_changed(score: Score) -> str:
    shown = [_describe_answer(one) for one in score.changed_answers[:_ANSWERS_IN_A_LINE]]
    hidden = (score.changed or 0) - len(shown)
    return ", ".join(shown) + (f" and {hidden:,} more" if hidden else "")


def _describe_answer(one: ChangedAnswer) -> str:
    known = [(name, getattr(one, name)) for name in ("label", *FORMS)]
    answers = ", ".join(f"{name} {answer}" for name, answer in known if answer is not None)
    return f"sample {one.sample} ({answers})"
