"""Decides which pool holds each of a job's buffers, or says why they do not fit."""

from itertools import product

from ..config.target import Target
from ..errors import BuildError
from ..fault import Kind
from ..protocol.load import Load
from ..protocol.messages import Buffer, Placement, guarded
from ..pte.ethos_u import npu_uses_planned_memory
from .image import Image
from .misfit import explain_misfit


def place(target: Target, image: Image, load: Load, work_bytes: int) -> Placement:
    pools = list(image.pools)
    anywhere: list[int | None] = list(range(len(pools)))
    program_pools = scratch_pools = planned_pools = anywhere
    if load.backends and target.npu:
        program_pools = [pools.index(target.npu.program_region)]
        scratch_pools = [pools.index(target.npu.scratch_region)]
        if any(map(npu_uses_planned_memory, load.methods)):
            planned_pools = scratch_pools
    if image.program_in_flash:
        program_pools = [None]

    work_bytes += guarded(0) * sum(len(method.unplanned) for method in load.methods)

    # Earlier buffers get the first pick of the pools, which are listed fastest first.
    needs = {
        "planned": (load.planned_room, planned_pools),
        "scratch": (load.scratch_bytes, scratch_pools),
        "program": (len(load.payload), program_pools),
        "costs": (load.costs_bytes, anywhere),
        "results": (load.results_bytes, anywhere),
    }
    rooms = {name: size and guarded(size) for name, (size, _) in needs.items()}
    rooms["planned"] = needs["planned"][0]
    if image.program_in_flash:
        rooms["program"] = 0
    for choice in product(*(allowed for _, allowed in needs.values())):
        buffers = {
            name: Buffer(pool, size)
            for (name, (size, _)), pool in zip(needs.items(), choice, strict=True)
        }
        left = list(image.pools.values())
        for name, buffer in buffers.items():
            if buffer.pool is not None:
                left[buffer.pool] -= rooms[name]
        # Work memory runs to its pool's end and also serves temporaries, so it gets the roomiest.
        if min(left) >= 0 and max(left) >= guarded(work_bytes):
            return Placement(**buffers, work=Buffer(left.index(max(left)), work_bytes))

    stored = "the .pte and its data" if load.data_part[1] else "the .pte"
    sizes = {
        "planned memory": load.planned_bytes,
        "NPU scratch": load.scratch_bytes,
        stored: 0 if image.program_in_flash else len(load.payload),
    }
    sizes["the runtime"] = sum(rooms.values()) + guarded(work_bytes) - sum(sizes.values())
    needed = ", ".join(f"{size:,} for {name}" for name, size in sizes.items() if size)
    available = ", ".join(f"{size:,} in {name}" for name, size in image.pools.items())
    reach = ""
    if load.backends and target.npu:
        reach = (
            f" In {target.npu.memory_mode} mode the NPU needs the .pte in "
            f"{target.npu.program_region} and its scratch in {target.npu.scratch_region}."
        )
    raise BuildError(
        f"the program does not fit {target.name}: it needs {sum(sizes.values()):,} bytes of RAM "
        f"({needed}), and {sum(image.pools.values()):,} are available ({available}).{reach}"
        + "".join(f"\n  {line}" for line in explain_misfit(target, image, load)),
        Kind.DOES_NOT_FIT,
        figures={"bytes": sum(sizes.values())},
    )
