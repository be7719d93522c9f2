"""The memory that a user's firmware lends the agent."""

from collections.abc import Sequence

from ...config.target import Target
from ...errors import BuildError
from ...protocol.load import Load
from ..image import Image
from ..placement import place


def named_pools(reported: Sequence[tuple[str, int]], image: Image) -> dict[str, int]:
    """Sizes in the firmware's order, each under a name of its own."""
    if not reported:
        raise BuildError(f"the firmware gives hil_agent_init() no pools.\nImage: {image.elf}")
    names = [name.lower() for name, _ in reported]
    return {
        name if name and names.count(name) == 1 else f"pool {number}": size
        for number, (name, (_, size)) in enumerate(zip(names, reported, strict=True))
    }


def place_in_application(target: Target, image: Image, load: Load, work_bytes: int) -> None:
    """Raises BuildError if the program does not fit."""
    npu = target.npu if load.backends else None
    for region in (npu.program_region, npu.scratch_region) if npu else ():
        if region not in image.pools:
            raise BuildError(
                f"the NPU of {target.name} needs a pool named '{region}', and the firmware gives "
                f"the agent only {', '.join(image.pools)}."
            )
    try:
        place(target, image, load, work_bytes)
    except BuildError as error:
        advice = "Those are the pools that your firmware gives hil_agent_init(): enlarge one."
        if not (image.program_in_flash or load.backends):
            advice += " Or build the program in, and list it there under `programs`."
        raise BuildError(error.fault.with_hints(advice)) from None
