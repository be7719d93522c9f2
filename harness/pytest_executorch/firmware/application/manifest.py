"""What an application's image says about the agent in it."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator

from ...errors import BuildError
from ...protocol.frames import VERSION
from ...pte.method import is_primitive
from ...versions import installed
from ..templates import c_name

# Every release keeps this mark, and the keys `protocol` and `release`.
_MARK = "pytest-executorch agent "
_STORED = re.compile(re.escape(_MARK.encode()) + rb"(\{[^\0]*\})\0")


class Manifest(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    protocol: int = VERSION
    release: str
    identity: str
    runtime: str
    description: str
    operators: tuple[str, ...]  # Bundled ones may be in their C spelling.
    backends: tuple[str, ...] = ()
    custom: tuple[str, ...] = ()  # The operators whose kernels are the user's.
    kernel_files: tuple[str, ...] = ()  # A digest of each file of those kernels.
    firmware: str = ""  # The agent's own version, for baselines.
    executorch: str = ""  # The release of its libraries, and a digest of them.
    libraries: str = ""
    can_list_programs: bool = False

    @model_validator(mode="before")
    @classmethod
    def _migrated(cls, fields: Any) -> Any:
        """Release 0.1.0 stored neither version apart."""
        named = re.match(r"ExecuTorch (\S+)", str(fields.get("description")))
        implied = {
            "firmware": f"agent-{fields.get('release')}",
            "executorch": named[1] if named else "",
        }
        return implied | fields

    @property
    def text(self) -> str:
        return _MARK + self.model_dump_json()

    def lacks(self, kernels: Sequence[str], backends: Sequence[str]) -> list[str]:
        has_primitives = self.runtime == "executorch"  # They are part of its executor.
        needed = [name for name in kernels if not (has_primitives and is_primitive(name))]
        held = set(map(c_name, (*self.operators, *self.backends)))
        return [name for name in (*needed, *backends) if c_name(name) not in held]


def release() -> str:
    return str(installed("pytest-executorch"))


def find_manifest(stored: bytes, elf: Path) -> Manifest:
    """In the bytes that an image loads."""
    found = _STORED.search(stored)
    if found is None:
        raise BuildError(
            f"{elf} has no agent in it. Add the sources that `et-hil agent` writes to its build, "
            "and call hil_agent_poll(): the linker drops an agent that nothing calls."
        )
    try:
        fields = json.loads(found[1])
        if fields["protocol"] != VERSION:
            raise BuildError(
                f"the agent in {elf} is from pytest-executorch {fields['release']} and speaks "
                f"protocol {fields['protocol']}, but this is {release()}, which speaks protocol "
                f"{VERSION}. Run `et-hil agent` again, and rebuild the firmware."
            )
        return Manifest.model_validate(fields)
    except (ValueError, KeyError):
        raise BuildError(f"the agent's description in {elf} is damaged: rebuild it.") from None
