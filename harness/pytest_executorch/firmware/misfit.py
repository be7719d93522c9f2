"""Explains a program that does not fit a target."""

from collections.abc import Iterator

from ..config.target import Target
from ..protocol.load import Load
from ..pte.footprint import describe_peak, describe_storage
from .image import Image


def explain_misfit(target: Target, image: Image, load: Load) -> list[str]:
    largest = max(load.methods, key=lambda method: method.planned_bytes)
    return [
        *describe_peak(load.program, largest),
        *(() if image.program_in_flash else describe_storage(load.program)),
        *_rest_of_ram(target, image),
    ]


def _rest_of_ram(target: Target, image: Image) -> Iterator[str]:
    if (layout := target.layout) is None or target.firmware:
        return
    for name, free in image.pools.items():
        size = target.memory[name].size
        parts = {
            "code": image.flash_bytes if name == layout.code else 0,
            "the stack (layout.stack)": layout.stack if name == layout.data else 0,
            "the heap (layout.heap)": layout.heap if name == layout.data else 0,
        }
        parts["static data"] = size - free - sum(parts.values())
        if size > free:
            uses = ", ".join(f"{part:,} for {use}" for use, part in parts.items() if part > 0)
            yield f"Of the {size:,} bytes in {name}, the firmware takes {size - free:,}: {uses}."
