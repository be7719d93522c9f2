"""`et-hil agent`."""

import argparse
import re
from pathlib import Path

from ..cache import Cache
from ..config.target_files import load_target
from ..errors import ConfigError
from ..firmware.application.sources import agent_sources
from ..firmware.bundled import kernel_files
from ..firmware.generated_folder import holding
from ..firmware.select import select_runtime
from ..pte.program import Program
from ..text import counted
from .common import Commands, add_options, settings_from


def add_commands(commands: Commands) -> None:
    parser = commands.add_parser("agent", help="write the agent's sources, for your own firmware")
    option = parser.add_argument
    option("--out", type=Path, required=True, metavar="DIR", help="a folder of the agent's own")
    option(
        "programs", type=Path, nargs="*", metavar="FILE", help="programs whose operators it gets"
    )
    option("--operators", default="", metavar="LIST", help="more operators, separated by commas")
    option("--target", default="corstone-300", metavar="NAME", help="chooses the SDK and kernels")
    add_options(parser, "sdks", "runtime", "cache_dir")
    parser.set_defaults(run=write_agent)


def write_agent(arguments: argparse.Namespace) -> int:
    settings = settings_from(arguments)
    target = load_target(arguments.target).model_copy(update={"firmware": None})
    if target.native:
        raise ConfigError(f"the agent is for a Cortex-M, and {target.name} is this computer")
    runtime = select_runtime(target, settings, Cache(settings.cache_dir))
    if settings.sdks and runtime.name == "bundled" and not settings.runtime:
        raise ConfigError(f"no given SDK suits {target.name}: name your target with --target")
    programs = [Program.load(path) for path in arguments.programs]
    named = re.findall(r"[^,\s]+", arguments.operators)
    kernels = sorted({*named, *(name for program in programs for name in program.kernels)})
    backends = sorted({backend for program in programs for backend in program.backends})
    if backends and runtime.name == "bundled":
        raise ConfigError(f"{', '.join(backends)} needs ExecuTorch's libraries (--executorch-sdk)")
    if not (kernels or programs):
        if runtime.name != "bundled":
            raise ConfigError("with an SDK, name the programs or the --operators that are needed")
        kernels = sorted(kernel_files())
    with holding(arguments.out, agent_sources(target, runtime, kernels, backends)):
        operators = counted(len(kernels), "operator")
        print(f"Wrote the agent to {arguments.out}, with {operators} ({runtime.description}).")
    return 0
