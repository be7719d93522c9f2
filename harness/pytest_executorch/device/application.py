"""Learns what a user's firmware has, and finds a program its place there."""

from collections.abc import Callable
from dataclasses import replace

from ..cache import Cache, digest
from ..errors import BuildError
from ..firmware.application.builder import ApplicationBuilder
from ..firmware.application.pools import named_pools, place_in_application
from ..firmware.image import Image
from ..protocol.messages import BuiltIn, Request
from ..protocol.transcript import Message, Script, Transcript
from ..text import listed
from .launcher import Job

Ask = Callable[[Image, Script], Transcript]

_TOO_LARGE = "too-large-for-pools"
_SHOWN_PROGRAMS = 4


class Applications:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._known: dict[str, tuple[dict[str, int], list[BuiltIn]]] = {}  # By family.

    def image(self, builder: ApplicationBuilder, job: Job, ask: Ask) -> Image:
        """Raises BuildError if the program has no place in the firmware."""
        assert job.target.firmware
        plain = builder.image_for(job.load, in_flash=False)
        # Kept between runs, or each would flash the plain image only to ask it again.
        key = digest(plain.family, job.load.payload, [one.name for one in job.load.methods])
        if not self._cache.find(_TOO_LARGE, key):
            image = self._completed(plain, job, ask)
            try:
                return _placed(image, job)
            except BuildError:
                if not job.target.firmware.build or job.load.backends:
                    raise
            _placed(replace(image, program_in_flash=True), job)
            self._cache.get(_TOO_LARGE, key, lambda _: None)
        return _placed(self._completed(builder.image_for(job.load, in_flash=True), job, ask), job)

    def _completed(self, image: Image, job: Job, ask: Ask) -> Image:
        if image.family not in self._known:
            question = [Message(Request.PROGRAMS, key="programs")] * image.can_list_programs
            answer = ask(image, lambda: question)
            assert answer.hello
            programs = BuiltIn.parse_all(bytes(answer.results.get("programs", b"")))
            self._known[image.family] = named_pools(answer.hello.pools, image), programs
        pools, programs = self._known[image.family]
        if not programs:
            return replace(image, pools=pools)
        if (own := BuiltIn.of(job.load.payload)) not in programs:
            raise BuildError(
                f"the image holds another model: the firmware of {job.target.name} has "
                f"{listed([*map(_described, programs)], _SHOWN_PROGRAMS)} built in, and the test "
                f"has {_described(own)}. Export the tested program again and rebuild the "
                "firmware, or check the file that it was built from."
            )
        return replace(image, pools=pools, program_in_flash=True, is_built_in=True)


def _described(program: BuiltIn) -> str:
    return f"a program of {program.size:,} bytes (CRC {program.crc:08x})"


def _placed(image: Image, job: Job) -> Image:
    place_in_application(job.target, image, job.load, job.work_bytes)
    return image
