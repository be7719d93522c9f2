"""Where a user's project has the agent."""

from pathlib import Path

from ...config.firmware import Firmware
from ...errors import ConfigError
from ..generated_folder import record_name

_SEARCHED = ("*", "*/*", "*/*/*")
_RECORD = record_name("agent")


def agent_folder(firmware: Firmware) -> Path:
    """The one that the target names, or else the one near it."""
    if firmware.agent:
        return firmware.agent
    found = [p.parent for depth in _SEARCHED for p in firmware.folder.glob(f"{depth}/{_RECORD}")]
    if len(found) > 1:
        raise ConfigError(
            f"there are agents in {' and '.join(map(str, sorted(found)))}: name the one that the "
            "build compiles in the target's firmware.agent"
        )
    return found[0] if found else firmware.folder / "hil-agent"
