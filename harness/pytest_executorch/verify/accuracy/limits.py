"""The accuracy stage: what a test asks of a score."""

import math
from dataclasses import dataclass
from numbers import Real

from ...errors import ConfigError
from ...fault import Fault, Kind
from .score import FORMS, TOP_METRICS, Losses, Score, describe_changed, show_score

# With no max_drop, a loss fails if it is both.
_LARGE_DROP, _BEYOND_CHANCE = 0.05, 0.001


@dataclass(frozen=True)
class AccuracyLimits:
    metric: str
    minimum: float | None = None
    max_drop: float | None = None

    def __post_init__(self) -> None:
        for name, limit in (("minimum", self.minimum), ("max_drop", self.max_drop)):
            if limit is None:
                continue
            if not isinstance(limit, Real) or not math.isfinite(limit):
                raise ConfigError(f"{name} must be a finite number, not {limit!r}")
            # A drop of 1 cannot be exceeded, so whoever writes that means one point.
            is_share = 0 <= limit < 1 or (limit == 1 and name == "minimum")
            if self.metric in TOP_METRICS and not is_share:
                raise ConfigError(f"{name} is a share, such as 0.05 for 5%, not {limit!r}")
        if (self.max_drop or 0) < 0:
            raise ConfigError(f"max_drop must be 0 or more, not {self.max_drop!r}")

    def judge(self, score: Score, losses: Losses | None, where: object) -> list[Fault]:
        device, problems = score.device, []
        if self.minimum is not None and _exceeds(self.minimum, device):
            problems.append(f"below minimum={self.minimum:g}")
        form = "quantized" if score.float is None else "float"
        if self.max_drop is not None and _exceeds(getattr(score, form), device + self.max_drop):
            problems.append(f"more than max_drop={self.max_drop:g} below the {form} model's")
        hints = []
        if self.max_drop is None and not problems and losses and _is_damaged(score, losses):
            problems.append(f"more than {_LARGE_DROP * 100:g} points below the float model's")
            hints.append(
                f"{losses.lost:,} answers turned wrong and {losses.gained:,} turned right, which "
                "chance does not explain. To accept such a loss, give max_drop."
            )
        if not problems:
            return []
        shown = {form: show_score(self.metric, getattr(score, form)) for form in FORMS}
        known = (f"{form} {shown[form]}" for form in FORMS if getattr(score, form) is not None)
        summary, *lines = [
            f"{self.metric} on {where} is {shown['device']}, {' and '.join(problems)}",
            f"  of {score.samples:,} samples: {', '.join(known)}",
        ]
        if score.changed:
            lines.append(f"  the device changed its answer on {describe_changed(score)}")
        fault = Fault("accuracy", Kind.LOW_SCORE, summary, tuple(lines), figures={"score": device})
        return [fault.with_hints(*hints)]


def _is_damaged(score: Score, losses: Losses) -> bool:
    return _exceeds(score.float or 0, score.device + _LARGE_DROP) and losses.chance < _BEYOND_CHANCE


def _exceeds(one: float, other: float) -> bool:
    return one > other and not math.isclose(one, other)
