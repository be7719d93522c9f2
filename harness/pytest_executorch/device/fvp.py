"""Runs an image on one of Arm's Corstone FVPs, over semihosting."""

import math
import os
import shutil
from contextlib import suppress
from functools import partial
from pathlib import Path

from .. import process
from ..config.settings import Settings
from ..config.target import Target
from ..errors import ConfigError
from ..firmware.image import Image
from .launcher import Connection, Job, Launcher
from .semihosting import ProcessConnection

_TELNET_TERMINALS = (0, 1, 2, 5)
_WITH_FPU_AND_HELIUM = {"cpu0.FPU": 1, "cpu0.MVE": 2}
_MOUNT_VARIABLE = "FVP_MOUNT_DIR"
_WRAPPER_BYTES = 1 << 16
_CONTAINER_STOP_SECONDS = 10
_ADVICE = {
    "libpython3": "The FVP cannot find the Python library that it ships with. Keep its 'python' "
    "and 'fmtplib' folders beside 'models', and give --hil-fvp the real file, not a copy.",
    "cannot enable executable stack": "glibc 2.41 and later refuse this FVP's libraries. "
    "Try GLIBC_TUNABLES=glibc.rtld.execstack=2 in the environment.",
}


def find_fvp(target: Target, location: Path | None) -> Path | None:
    """`location` is an executable, or a folder to search in place of PATH."""
    if target.fvp is None:
        return None
    if location is not None and not location.exists():
        raise ConfigError(f"--hil-fvp names {location}, which does not exist")
    if location is not None and location.is_file():
        return location.absolute()
    folders = [location, *sorted(location.glob("models/*")), location / "bin"] if location else []
    search_path = os.pathsep.join(map(str, folders)) or None
    found = (shutil.which(name, path=search_path) for name in target.fvp.executables)
    return next((Path(path).absolute() for path in found if path), None)


def _mounted_folder(executable: Path) -> Path | None:
    """The one folder that an FVP sees, if it is Arm's wrapper for Docker, as on macOS."""
    with suppress(OSError), executable.open("rb") as stream:
        head = stream.read(_WRAPPER_BYTES)
        if head.startswith(b"#!") and _MOUNT_VARIABLE.encode() in head:
            return Path(os.environ.get(_MOUNT_VARIABLE) or Path.home()).absolute()
    return None


def _diagnose(output: str) -> str:
    return "\n".join(text for sign, text in _ADVICE.items() if sign in output)


class FvpLauncher(Launcher):
    name = "fvp"
    default_timeout = 600

    def __init__(self, target: Target, settings: Settings) -> None:
        super().__init__(target, settings)
        if target.fvp is None:
            raise ConfigError(f"there is no FVP for {target.name}: its file has no 'fvp' key")
        if target.firmware and target.firmware.link != "semihosting":
            raise ConfigError(
                f"an FVP is reached over semihosting: give the agent in {target.name}'s firmware "
                "the pipe of hil/semihosting.h, and set firmware.link to semihosting"
            )
        if (executable := find_fvp(target, settings.fvp)) is None:
            raise ConfigError(
                f"no FVP for {target.name} was found: put {target.fvp.executables[0]} on PATH, "
                "or give its place with --hil-fvp"
            )
        if any(name.endswith("ethosu.num_macs") for name in target.fvp.parameters):
            raise ConfigError(
                f"{target.name}: set npu.macs rather than the FVP parameter ethosu.num_macs, "
                "so that the compiler, the firmware and the FVP agree"
            )
        self._executable = executable
        self._mounted = _mounted_folder(executable)
        if self._mounted and not self._mounted.is_dir():
            raise ConfigError(f"{_MOUNT_VARIABLE} names {self._mounted}, which is not a folder")
        self._board, self._parameters = target.fvp.board, target.fvp.parameters
        self.description = executable.name
        self.has_npu = target.npu is not None

    def open(self, image: Image, *others: Image) -> Connection:
        # An FVP's CPU timing is not accurate, so none is taken. The NPU has a counter of its own.
        command, env = partial(self._command, image), self._environment()
        return ProcessConnection(
            *(self.description, image, command, self.timeout),
            env=env,
            diagnose=_diagnose,
            parent_folder=self._mounted,
            grace=_CONTAINER_STOP_SECONDS if self._mounted else 0,
        )

    def _command(self, image: Image, folder: Path, job: Job) -> process.Command:
        board, is_mps4 = f"{self._board}_board.", self._board == "mps4"
        subsystem = f"{board}subsystem." if is_mps4 else ""
        parameters: dict[str, object] = {
            f"{board}visualisation.disable-visualisation": 1,
            **{f"{board}telnetterminal{n}.start_telnet": 0 for n in _TELNET_TERMINALS},
            f"{subsystem}cpu0.semihosting-enable": 1,
            f"{subsystem}cpu0.semihosting-cwd": folder,
            **({"vis_hdlcd.disable_visualisation": 1} if is_mps4 else _WITH_FPU_AND_HELIUM),
        }
        if self.target.npu:
            parameters[f"{subsystem}ethosu.num_macs"] = self.target.npu.macs
        parameters.update(self._parameters)
        copy = shutil.copy(image.elf, folder)  # A container may not see the cache.
        settings = [word for pair in parameters.items() for word in ("-C", "{}={}".format(*pair))]
        # Its own limit only backs ours up, for a child that a wrapper has put out of our reach.
        limit = ("--timelimit", str(math.ceil(self.timeout * (job.samples + 1))))
        return [self._executable, *settings, *limit, "-a", copy]

    def _environment(self) -> dict[str, str]:
        """Recent FVPs embed Python, and have to find their own copy rather than the system's."""
        environment = dict(os.environ)
        parents = self._executable.resolve().parents
        is_in_models = len(parents) > 2 and parents[1].name == "models"
        if is_in_models or (len(parents) > 2 and parents[0].name == "bin"):
            root = parents[2 if is_in_models else 1]
            if (root / "python").is_dir():
                environment["PYTHONHOME"] = str(root / "python")
                environment.pop("PYTHONPATH", None)
            libraries = [path for path in (root / "fmtplib", root / "python/lib") if path.is_dir()]
            search = [*map(str, libraries), environment.get("LD_LIBRARY_PATH", "")]
            if libraries:
                environment["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, search))
        return environment
