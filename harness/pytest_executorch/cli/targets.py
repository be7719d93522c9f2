"""`et-hil targets`."""

import argparse

from ..config.sizes import show_size
from ..config.target_files import load_target, shipped_targets
from .common import Commands, print_table


def add_commands(commands: Commands) -> None:
    targets = commands.add_parser("targets", help="list the shipped targets, or check your own")
    targets.add_argument("names", nargs="*", metavar="TARGET", help="names or YAML files")
    targets.set_defaults(run=list_targets)


def list_targets(arguments: argparse.Namespace) -> int:
    targets = [load_target(name) for name in arguments.names or shipped_targets()]
    rows = [
        (
            target.name,
            target.cpu,
            target.npu.accelerator if target.npu else "-",
            ", ".join(f"{name} {show_size(region.size)}" for name, region in target.memory.items()),
            target.description,
        )
        for target in targets
    ]
    print_table(("Target", "CPU", "NPU", "Memory", "Description"), rows)
    return 0
