"""`et-hil doctor --run`: one known program through each launcher, runtime and board."""

import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..config.inventory import load_inventory
from ..config.settings import NO_LAUNCHER, NPU_MODEL, Settings
from ..config.target import Target
from ..config.target_files import load_target, shipped_targets
from ..device.fvp import find_fvp
from ..device.station import Station
from ..errors import CannotRun, CheckFailed, ConfigError, HarnessError
from ..firmware.executorch.host import host_obstacle
from ..firmware.select import find_sdk
from ..frontend.oracle.torch_oracle import TorchOracle
from ..pte.program import Program
from ..report.failure import exception_for
from ..verify.case import Calls, Case, References
from ..verify.criteria import Criteria
from ..verify.plan import Plan, verify
from ..verify.verdict import Verdict
from ..versions import installed

# x * x + x on 64 floats, as ExecuTorch 1.5 exports it. A lab host needs no torch to run it.
KNOWN_PROGRAM = Path(__file__).with_name("square_plus.pte")

_USUAL_TARGET = "corstone-300"


@dataclass(frozen=True)
class Setup:
    target: Target
    settings: Settings  # With one launcher, one runtime and at most one board.
    is_best_runtime: bool

    def __str__(self) -> str:
        board = "".join(f" {name}" for name in self.settings.board_tags)
        launcher, runtime = self.settings.launcher, self.settings.runtime
        return f"{self.target.name} ({launcher}{board}, {runtime} runtime)"


@dataclass(frozen=True)
class Outcome:
    subject: str
    status: str  # 'passed', 'FAILED' or 'not run'.
    summary: str
    details: Sequence[str] = ()  # For the file alone.


def setups(names: Sequence[str], settings: Settings) -> list[Setup]:
    """Of the named targets. With none named, QEMU serves one target, and one more for each SDK."""
    if settings.launcher in (NO_LAUNCHER, NPU_MODEL):
        raise ConfigError(f"--run needs a launcher: leave out --hil-launcher={settings.launcher}")
    inventory = load_inventory(settings.boards) if settings.boards else None
    targets = {one.name: one for one in map(load_target, names or shipped_targets())}
    if inventory and not names:
        targets |= {target.name: target for target in inventory.targets.values()}
    emulated = set(targets) if names else _usually_emulated(list(targets.values()), settings)
    modelled = _with_an_fvp(list(targets.values()), settings.fvp, bool(names))

    found = []
    for target in targets.values():
        boards = inventory.boards_for(target) if inventory else []
        ways = [replace(settings, launcher="board", board_tags=(one.name,)) for one in boards]
        is_set_up = {
            "native": target.native and (names or not host_obstacle()),
            "qemu": target.qemu and target.name in emulated and not (target.board and boards),
            "fvp": target.name in modelled,
        }
        ways += [replace(settings, launcher=name) for name, is_so in is_set_up.items() if is_so]
        ways = [way for way in ways if settings.launcher in (None, way.launcher)]
        if names and not ways:  # Trying it gives the reason.
            ways = [replace(settings, launcher=settings.launcher or "board")]
        runtimes = _runtimes(target, settings) if ways else []
        found += [
            Setup(target, replace(way, runtime=runtime, cross_check=False), runtime == runtimes[-1])
            for way in ways
            for runtime in runtimes
        ]
    return found


def try_setup(setup: Setup) -> Iterator[Outcome]:
    """It raises nothing: whatever goes wrong is what the user came to find."""
    try:
        with closing(Station(setup.target, setup.settings)) as station:
            yield _outcome(str(setup), lambda: _check_known_program(station))
            if station.device and station.device.launcher.has_npu and setup.is_best_runtime:
                yield _outcome(f"{setup}, on its NPU", lambda: _check_npu(station))
    except HarnessError as error:
        yield Outcome(str(setup), "FAILED", str(error))


def _usually_emulated(targets: list[Target], settings: Settings) -> set[str]:
    first_served: dict[Path, str] = {}
    for target in targets:
        with suppress(ConfigError):  # The usual target reports it.
            if target.qemu and not target.board and (sdk := find_sdk(settings.sdks, target)):
                first_served.setdefault(sdk.root, target.name)
    return {_USUAL_TARGET, *first_served.values()}


def _with_an_fvp(targets: list[Target], location: Path | None, are_named: bool) -> set[str]:
    """A file that was given serves the target whose FVP has its name, or else the usual one."""
    served = {
        target.name
        for target in targets
        if target.fvp
        and (found := find_fvp(target, location))
        and (are_named or found.name in target.fvp.executables)
    }
    if location and not served:
        return {one.name for one in targets if one.fvp} if are_named else {_USUAL_TARGET}
    return served


def _runtimes(target: Target, settings: Settings) -> list[str]:
    if settings.runtime or target.native:
        return [settings.runtime or "executorch"]
    with suppress(ConfigError):  # Trying a broken SDK gives the reason.
        if not find_sdk(settings.sdks, target):
            return ["bundled"]
    return ["bundled", "executorch"]


def _check_known_program(station: Station) -> Verdict:
    program, x = Program.load(KNOWN_PROGRAM), np.arange(-32, 32, dtype=np.float32) / 4
    run, oracle = Case.to_run(program, Calls.of([[x]]), ()), TorchOracle(station.cache)
    return verify(
        run.to_check(References([[x * x + x]]), Criteria(), oracle),
        Plan.to_run(station).without("fit"),
    )


def _check_npu(station: Station) -> Verdict:
    if not (installed("executorch") and installed("ethos-u-vela")):
        raise CannotRun("compiling for the NPU needs executorch and the extra [ethos-u]")
    from ..frontend.cases.known_model import npu_case

    return verify(npu_case(station), Plan.to_check(station))


def _outcome(subject: str, check: Callable[[], Verdict]) -> Outcome:
    details: list[str] = []
    try:
        verdict = check()
        details += [f"{name}: {value}" for name, value in vars(verdict.where).items()]
        job = verdict.on_target.job if verdict.on_target else None
        details += [f"log: {line}" for line in (job.transcript.logs if job else ())]
        if error := exception_for(verdict):
            raise error
    except CannotRun as error:
        return Outcome(subject, "not run", str(error), details)
    except Exception as error:
        if not isinstance(error, CheckFailed | HarnessError):
            details += traceback.format_exc().splitlines()
        return Outcome(subject, "FAILED", f"{type(error).__name__}: {error}", details)
    ran_on = (job and job.description) or verdict.where.launcher_description
    return Outcome(subject, "passed", ran_on, details)
