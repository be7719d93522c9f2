"""Where to look first, so that few pieces need compiling, and those are small."""

from collections import Counter
from collections.abc import Iterator

from ...fault import Fault
from ..pieces.cutting import neighbourhood
from ..pieces.piece import Piece

_WIDEST = 0.75  # A guess that holds more of the model saves too little.
_RARE_PLACES = 6
_FEWEST_HALVED = 6


def guesses(piece: Piece, fault: Fault) -> Iterator[set[str]]:
    """What the failure blames, and what is around it. The blame may be absent, or mistaken."""
    suspects = _suspects(piece, fault)
    near = neighbourhood(piece, suspects)
    found = [set(suspects[:1]), neighbourhood(piece, suspects[:1]), set(suspects), near]
    found += [neighbourhood(piece, near), *_rare_places(piece)]
    for number, guess in enumerate(found):
        if 0 < len(guess) <= _WIDEST * len(piece.operators) and guess not in found[:number]:
            yield guess


def halves(piece: Piece) -> Iterator[set[str]]:
    """The first, the last and the middle one, for a fault that lies across the first two."""
    names = [op.name for op in piece.operators]
    size = (len(names) + 1) // 2
    for start in (0, len(names) - size, size // 2) if len(names) >= _FEWEST_HALVED else ():
        yield set(names[start : start + size])


def _suspects(piece: Piece, fault: Fault) -> list[str]:
    """The operators whose module and line the failure names. Many may share one line."""
    origins = {site.origin for site in fault.sites if site.origin}
    cited = [op for op in piece.operators if op.origin in origins]
    named = [s for s in cited or piece.operators if s.operator.rstrip("_") in fault.operators]
    return [op.name for op in named or cited]


def _rare_places(piece: Piece) -> list[set[str]]:
    """Around one operator of each kind, the rarest first: a network repeats what works."""
    counts = Counter(op.operator for op in piece.operators)
    firsts = {op.operator: op.name for op in reversed(piece.operators)}
    rarest = sorted(counts, key=counts.__getitem__)[:_RARE_PLACES]
    return [neighbourhood(piece, [firsts[operator]]) for operator in rarest]
