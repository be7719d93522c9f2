"""`et-hil new-target`."""

import argparse
import os
import re
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import ValidationError

from ..config.linker_script import LinkerScript, ScriptRegion
from ..config.sizes import show_size
from ..config.target import Cpu, Fpu, Target
from ..config.target_files import load_target
from ..errors import ConfigError
from ..files import ALREADY_CHECKED, write_atomically
from ..report.stored.schema import first_problem
from ..text import printable
from .common import Commands

_HEADING = "# Written by `et-hil new-target`"
# The shipped target whose machine runs each core's code, where that is not the core's own.
_RUNS_AS = {
    "cortex-m0": "cortex-m0plus",
    "cortex-m23": "cortex-m33",
    "cortex-m35p": "cortex-m33",
    "cortex-m55": "corstone-300",
    "cortex-m85": "corstone-310",
}
_SMALLEST_POOL, _MOST_POOLS = 16 << 10, 8
# Memory that has another job, or that a board need not have.
_NO_POOL = re.compile(r"flash|rom|itc|code|text|b(ac)?ku?p|share|usb|idt|ext|sdram|psram|spi")


def add_commands(commands: Commands) -> None:
    parser = commands.add_parser("new-target", help="write a target file from a linker script")
    option = parser.add_argument
    option(
        "--cpu",
        required=True,
        type=_cpu,
        choices=get_args(Cpu),
        metavar="CPU",
        help="such as cortex-m4",
    )
    option("--linker-script", required=True, type=Path, metavar="FILE", help="the chip's, for GCC")
    option("--out", type=Path, metavar="FILE", help="default: print it")
    option("--fpu", choices=get_args(Fpu), help="default: the one that such a core usually has")
    option("--clock", metavar="RATE", help="the core's, such as 80MHz, for times in milliseconds")
    option("--search", type=Path, action="append", default=[], metavar="DIR", help="for INCLUDE")
    parser.set_defaults(run=new_target)


def new_target(arguments: argparse.Namespace) -> int:
    source, out = arguments.linker_script, arguments.out
    if out and out.suffix.lower() not in (".yaml", ".yml"):
        raise ConfigError(f"a target file's name ends in .yaml, and {out} does not")
    like = load_target(_RUNS_AS.get(arguments.cpu, arguments.cpu))
    assert like.qemu
    qemu = like.qemu.model_dump(include={"machine", "stand_in"}, exclude_none=True)
    if like.cpu != arguments.cpu:
        qemu.setdefault("stand_in", f"a {like.cpu.title()} runs its code")
    fpu = arguments.fpu or ("none" if arguments.cpu == "cortex-m23" else like.fpu)
    clock = {"clock": arguments.clock} if arguments.clock else {}
    memory, left_out = _memory_and_layout(LinkerScript(source, arguments.search), source)
    data = {"cpu": arguments.cpu, "fpu": fpu, **clock, **memory, "qemu": qemu}
    try:
        Target(name="new", **data)
    except ValidationError as error:
        raise ConfigError(f"no target can be made of {source}: {first_problem(error)}") from None
    lines = [f"{_HEADING}, from {printable(source.name)}."]
    lines += [f"# Left out: {printable(', '.join(left_out))}."] * bool(left_out)
    text = "\n".join([*lines, yaml.safe_dump(data, sort_keys=False, default_flow_style=None)])
    text = re.sub(r"'(0x\w+)'", r"\1", text)
    if out:
        if os.path.lexists(out):  # Even one that this command wrote is there to be edited.
            raise ConfigError(f"{out} exists already. Delete it, or give another name.")
        write_atomically(out, text, ALREADY_CHECKED)
    print(text, f"Wrote {out}. Use it as --target={out}." if out else "", sep="")
    return 0


def _cpu(text: str) -> str:
    return "cortex-" + text.strip().lower().removeprefix("cortex-").replace("+", "plus")


def _memory_and_layout(script: LinkerScript, source: Path) -> tuple[dict[str, Any], list[str]]:
    """Also the regions that it leaves out."""
    regions = {one.name: one for one in script.regions if one.size}
    writable = [one for one in regions.values() if _is_ram(one)]
    fixed = [one for one in regions.values() if one not in writable] or writable
    inside = [one for one in fixed if not re.search("ext|spi", one.name.lower())] or fixed
    code = regions.get(script.region_of(".text", "text") or "") or max(
        inside, key=lambda one: one.size, default=None
    )
    data = regions.get(script.region_of(".bss", "bss", ".data", "datas") or "") or next(
        iter(writable), None
    )
    if code is None or data is None:
        raise ConfigError(f"{source} has no region for RAM, among {', '.join(regions) or 'none'}")
    pools = [data]
    for one in writable:
        is_apart = all(_are_apart(one, other) for other in (code, *pools))
        if is_apart and one.size >= _SMALLEST_POOL and len(pools) < _MOST_POOLS:
            pools.append(one)
    kept = {_name_of(one): one for one in (code, *pools)}
    layout = {"code": _name_of(code), "data": _name_of(data), "pools": [*map(_name_of, pools)]}
    memory = {
        name: {"origin": f"{one.origin:#010x}", "size": show_size(one.size)}
        for name, one in kept.items()
    }
    others = [
        f"{one.name} ({show_size(one.size)})"
        for one in regions.values()
        if one not in kept.values()
    ]
    return {"memory": memory, "layout": layout}, others


def _is_ram(region: ScriptRegion) -> bool:
    name, allowed = region.name.lower(), region.attributes.partition("!")[0]
    is_writable = "w" in allowed or bool(re.search("ram" if allowed else "ram|data|tcm", name))
    return is_writable and not _NO_POOL.search(name)


def _are_apart(one: ScriptRegion, other: ScriptRegion) -> bool:
    return one.origin + one.size <= other.origin or other.origin + other.size <= one.origin


def _name_of(region: ScriptRegion) -> str:
    return re.sub(r"[^a-z0-9_]", "_", region.name.lower())
