"""From a failing model to its reproducer."""

import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from numbers import Real
from pathlib import Path
from typing import cast

from ...cache import Cache, digest
from ...device.station import Station
from ...errors import CannotRun, ConfigError
from ...fault import Kind
from ...progress import announce
from ...report.stored.bundle import write_bundle
from ...text import listed
from ...verify.plan import Plan
from ...verify.verdict import Verdict
from ..cases.checks import Subject, is_ready
from ..compiler.compilation import Compiler
from ..graph.structure import InputsLike, as_inputs
from ..model.exported import Model
from ..options import parse_options, repeatable
from ..pieces.literals import Unwritable
from ..pieces.piece import Piece
from . import search
from .as_test import piece_as_test
from .capture import capture
from .reproducer import Reproducer
from .script import flow_name, gaps_of, header, needs_a_device, script
from .trials import Stopped, Trials, judge

# The rest is for the values, without which the best so far would hold the user's weights.
_SHARE_FOR_OPERATORS = 0.75
_SHOWN_NAMES = 6
_BUNDLE = "bundle.zip"


def shrink(
    station: Station,
    subject: Subject,
    inputs: InputsLike | None,
    budget: float,
    keywords: Mapping[str, object],
) -> Reproducer:
    started = time.monotonic()
    if isinstance(budget, bool) or not isinstance(budget, Real) or not float(budget) > 0:
        raise ConfigError(f"budget must be a positive number of seconds, not {budget!r}")
    if is_ready(subject):
        raise ConfigError("a ready program has no graph to cut: shrink the model that it came from")
    if inputs is None:
        raise ConfigError("a model needs example inputs, such as (x,)")
    model = cast(Model, subject)
    example, options = as_inputs(inputs), parse_options(repeatable(keywords))
    compiler, plan = (
        Compiler(station.target, station.settings, station.cache),
        Plan.to_check(station),
    )

    verdict = judge(compiler, plan, model, example, options)
    if (fault := verdict.fault) is None:
        raise _nothing_to_shrink(verdict)
    whole = capture(compiler, model, example, options, fault)
    trials = Trials(compiler, plan, fault, whole, verdict)
    with announce(trials.status):
        ending = _search(trials, started, budget)

    piece, verdict = trials.best, trials.verdict
    notes = list(_notes(whole, trials, ending))
    try:
        source = script(piece, verdict, station.target, notes)
    except Unwritable as error:
        raise ConfigError(f"the model's graph holds a {error}, which no file can hold") from None
    test = None
    with suppress(Unwritable):
        test = piece_as_test(piece, header(fault, verdict, notes))
    is_on_device = needs_a_device(fault) and verdict.case is not None
    return Reproducer(
        stage=fault.stage,
        operators=[step.operator for step in piece.operators],
        source=source,
        test=test,
        bundle=_bundle(verdict, source, station.cache) if is_on_device else None,
        notes=notes,
        has_captured_values=any(_captured(piece)),
        is_finished=ending is None,
        trials=trials.count,
    )


def _search(trials: Trials, started: float, budget: float) -> Stopped | None:
    """Why it ended early, if it did."""
    ending = None
    try:
        trials.deadline = started + budget * _SHARE_FOR_OPERATORS
        if not search.first_cut(trials):
            raise ConfigError(
                "the model fails, but its exported graph does not fail in the same way, so there "
                "is nothing to cut. Does torch.export record all that the module does?"
            )
        search.fewer_operators(trials)
    except Stopped as stopped:
        ending = stopped
    try:
        trials.deadline = started + budget
        if ending is None:
            search.fewer_options(trials)
        search.random_values(trials)
        # On a few numbers the real kernel might be right by chance, and no trial would tell.
        if trials.fault.kind is not Kind.BROKEN_RULE or trials.fault.facts["stops_the_run"]:
            search.smaller_shapes(trials)
    except Stopped as stopped:
        ending = ending or stopped
    return ending


def _nothing_to_shrink(verdict: Verdict) -> BaseException:
    if isinstance(verdict.error, CannotRun) and verdict.case:
        return ConfigError(f"there is no failure to shrink: the model was {verdict.error}")
    return verdict.error or ConfigError(
        f"there is no failure to shrink: the model passes on {verdict.where}"
    )


def _notes(whole: Piece, trials: Trials, ending: Stopped | None) -> Iterator[str]:
    piece = trials.best
    if not trials.is_confirmed:
        yield f"This is the whole model, not checked in this form, since {ending}."
    elif ending:
        yield f"It may shrink further. The search ended early, since {ending}."
    if flow_name(piece) == "portable" and flow_name(whole) in ("cortex-m", "ethos-u"):
        yield "The model failed in int8. The same fault shows in float, which a host can run."
    if piece.is_own_reference:
        yield "Its reference is the converted model itself, with its activations left in float."
    if gaps := list(gaps_of(piece, trials.verdict)):
        yield f"The file cannot show the fault, since it cannot hold {' or '.join(gaps)}."
    weights, inputs = _captured(piece)
    if weights:
        yield f"It holds weights of your model: {listed(weights, _SHOWN_NAMES)}."
    if inputs:
        yield "It holds inputs captured from your data, or computed from it by your model."
    if not (weights or inputs):
        yield "Its tensors are seeded random numbers, in the ranges of the model's own."


def _captured(piece: Piece) -> tuple[list[str], list[str]]:
    """The names of such weights, and of such inputs."""
    names = dict.fromkeys(name for name, value in piece.named_values() if value.draw is None)
    return [n for n in names if n in piece.constants], [n for n in names if n in piece.inputs]


def _bundle(verdict: Verdict, source: str, cache: Cache) -> Path:
    key = digest(source, verdict.where, verdict.case and verdict.case.program.pte)
    return cache.get("reproducers", key, lambda at: write_bundle(verdict, at / _BUNDLE)) / _BUNDLE
