"""`et-hil cache`."""

import argparse

from ..cache import Cache
from ..config.settings import DEFAULT_CACHE_LIMIT
from ..config.sizes import parse_size
from ..errors import ConfigError
from .common import Commands, add_options, print_table, settings_from


def add_commands(commands: Commands) -> None:
    parser = commands.add_parser("cache", help="show, prune or clear the cache")
    parser.add_argument("action", nargs="?", choices=("show", "prune", "clear"), default="show")
    parser.add_argument("--limit", metavar="SIZE", help="what prune leaves (default: 2G)")
    add_options(parser, "cache_dir")
    parser.set_defaults(run=manage)


def manage(arguments: argparse.Namespace) -> int:
    cache = Cache(settings_from(arguments).cache_dir)
    try:
        limit = parse_size(arguments.limit or DEFAULT_CACHE_LIMIT)
    except ValueError as error:
        raise ConfigError(f"--limit: {error}") from None
    if arguments.action != "show":
        with cache.in_use(alone=True):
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
