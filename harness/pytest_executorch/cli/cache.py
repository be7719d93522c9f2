"""`et-hil cache`."""

import argparse
from typing import TYPE_CHECKING

from ..errors import ConfigError
from .common import add_cache_option, print_table

if TYPE_CHECKING:
    from .common import Commands


def add_commands(commands: "Commands") -> None:
    parser = commands.add_parser("cache", help="show, prune or clear the cache")
    parser.add_argument("action", nargs="?", choices=("show", "prune", "clear"), default="show")
    parser.add_argument("--limit", metavar="SIZE", help="what prune leaves (default: 2G)")
    add_cache_option(parser)
    parser.set_defaults(run=manage)


def manage(arguments: argparse.Namespace) -> int:
    from ..cache import DEFAULT_LIMIT_BYTES, Cache
    from ..config.schema import parse_size

    cache = Cache(arguments.hil_cache)
    try:
        limit = parse_size(arguments.limit or DEFAULT_LIMIT_BYTES)
    except ValueError as error:
        raise ConfigError(f"--limit: {error}") from None
    if arguments.action != "show":
        freed = cache.prune(limit if arguments.action == "prune" else 0)
        print(f"Freed {freed:,} bytes.")
    sizes: dict[str, list[int]] = {}
    for entry in cache.entries():
        sizes.setdefault(entry.kind, []).append(entry.size)
    print(f"{cache.root} holds {sum(map(sum, sizes.values())):,} bytes.")
    if sizes:
        rows = [(kind, len(each), f"{sum(each):,}") for kind, each in sorted(sizes.items())]
        print_table(("Kind", "Entries", "Bytes"), rows)
    return 0
