"""Words and figures that every rendering shares."""

from collections.abc import Sequence


def printable(text: str) -> str:
    """One line, with control and direction characters spelled out so that they do nothing."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def printable_lines(text: str) -> str:
    return "\n".join(printable(line.expandtabs(4)) for line in text.splitlines())


def shorten(text: str, limit: int) -> str:
    """Cuts the middle, since a test id's two ends say the most."""
    if len(text) <= limit:
        return text
    head = (limit - 3) // 3
    return f"{text[:head]}...{text[head + 3 - limit :]}"


def figure(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,}" if isinstance(value, int) else f"{value:.4g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def check_label(number: int, name: str | None) -> str:
    return f"check '{name}'" if name else f"check {number}"


def first(lines: Sequence[str], limit: int) -> list[str]:
    hidden = len(lines) - limit
    return [*lines[:limit], *([f"and {hidden:,} more"] if hidden > 0 else [])]


def listed(names: Sequence[str], limit: int) -> str:
    """As in 'a, b and 3 more'."""
    return " ".join([", ".join(names[:limit]), *first(names, limit)[limit:]])
