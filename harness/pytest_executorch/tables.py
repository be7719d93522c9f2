"""Lays out a table as lines of text."""

from collections.abc import Iterable, Sequence

_UNLIMITED_WIDTH = 100_000


def table_lines(
    rows: Iterable[Sequence[object]],
    *,
    has_figures: bool = False,
    word_columns: int = 1,
    width: int | None = None,
) -> list[str]:
    """With `has_figures`, the columns after the words align right. Cells fold to fit a `width`."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, show_header=False)
    for row in rows:
        table.add_row(*(Text(str(cell)) for cell in row))
    for number, column in enumerate(table.columns):
        is_figure = has_figures and number >= word_columns
        column.overflow, column.justify = "fold", "right" if is_figure else "left"
    lines = Console(width=width or _UNLIMITED_WIDTH, height=1).render_lines(table, pad=False)
    return ["".join(segment.text for segment in line).rstrip() for line in lines]
