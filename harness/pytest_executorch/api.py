"""The library's front door, and what the `hil` fixture gives."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from functools import cached_property
from pathlib import Path
from typing import Any, Self, Unpack

from .cache import Cache
from .config.schema import suggestion
from .config.settings import Settings
from .config.target import Target
from .config.target_files import load_target
from .device.device import Device
from .errors import CannotRun, ConfigError
from .firmware.toolchain import has_host_compiler
from .frontend.compiler import Compilation, Compiler
from .frontend.flows import resolve_flow
from .frontend.inputs import InputsLike, as_input_list, as_inputs, flatten
from .frontend.model import Model
from .frontend.options import CompileKeywords, CompileOptions
from .frontend.shortcuts import graphs_released
from .pte.audit import find_float_ops
from .pte.program import Program
from .pte.reader import read_methods
from .pte.structure import input_structure
from .report.bundle import Bundle, read_bundle
from .results import Result, result_of
from .verify.check import Check
from .verify.evidence import Evidence
from .verify.options import CheckKeywords, CheckOptions, Tolerance
from .verify.run import run_program
from .versions import executorch_series


class Harness:
    """Takes models to a verdict on one target. The keywords mirror the pytest options."""

    def __init__(
        self,
        target: str | Path | Target,
        *,
        launcher: str | None = None,
        runtime: str | None = None,
        flow: str | None = None,
        sdks: Iterable[str | Path] = (),
        boards: str | Path | None = None,
        board_tags: Iterable[str] = (),
        fvp: str | Path | None = None,
        cache_dir: str | Path | None = None,
        timeout: float | None = None,
        seed: int = 0,
        cross_check: bool = True,
    ) -> None:
        executorch_series()
        self.target = target if isinstance(target, Target) else load_target(target)
        self._settings = Settings(
            launcher=launcher,
            runtime=runtime,
            flow=flow,
            sdks=tuple(map(Path, [sdks] if isinstance(sdks, str | Path) else sdks)),
            boards=Path(boards) if boards else None,
            board_tags=(board_tags,) if isinstance(board_tags, str) else tuple(board_tags),
            fvp=Path(fvp) if fvp else None,
            timeout=timeout,
            seed=seed,
            cross_check=cross_check,
        )
        cache = Cache(cache_dir)
        self._compiler = Compiler(self.target, cache)
        self._device = Device(self.target, self._settings, cache)
        self._host = _Host(self._device, self._settings, cache)
        self._observer: Callable[[Evidence], None] = lambda evidence: None

    def observed_by(self, observer: Callable[[Evidence], None]) -> Self:
        """The same harness, which also hands over the evidence of each check and run."""
        view = copy.copy(self)
        view._observer = observer
        return view

    def compile(
        self, model: Model, inputs: InputsLike, **options: Unpack[CompileKeywords]
    ) -> Program:
        """Compiles for the target, and checks nothing."""
        _require_known(options, CompileKeywords)
        with graphs_released():
            return _program(self._compile(model, inputs, options))

    def check(self, model: Model, inputs: InputsLike, **options: Unpack[CheckKeywords]) -> Result:
        """Compiles, runs on the target and compares. Raises CheckFailed for a wrong result."""
        with self._gathering() as evidence:
            _require_known(options, CheckKeywords)
            tolerance = Tolerance(**_fields_of(Tolerance, options))
            check_options = CheckOptions(tolerance=tolerance, **_fields_of(CheckOptions, options))
            compilation = self._compile(model, inputs, options)
            evidence.program = program = _program(compilation)
            check = Check(compilation, program, check_options, self._settings.seed, evidence)
            check.run(lambda: self._host.device)
        return result_of(evidence)

    def run(
        self,
        program: Program | bytes | str | Path,
        inputs: InputsLike = (),
        *,
        method: str = "forward",
        samples: Iterable[InputsLike] = (),
    ) -> Result:
        """Runs a ready program on the target, and compares with nothing."""
        with self._gathering() as evidence:
            evidence.program = loaded = Program.load(program)
            evidence.method, entry = method, loaded.method(method)
            if loaded.compiled and loaded.compiled.is_quantized:
                evidence.float_ops = find_float_ops(loaded, entry)
            structure = input_structure(loaded, entry)
            calls = [as_inputs(inputs), *as_input_list(samples, "samples")]
            evidence.samples = [flatten(call, structure) for call in calls]
            run_program(evidence)
        return result_of(evidence)

    def replay(self, bundle: Bundle | str | Path) -> Result:
        """Repeats a failure bundle. Raises CheckFailed if the outputs are still wrong."""
        with self._gathering() as evidence:
            stored = bundle if isinstance(bundle, Bundle) else read_bundle(Path(bundle))
            evidence.program, evidence.method = stored.program, stored.method
            evidence.samples, evidence.expected = stored.inputs, stored.expected
            evidence.outputs, evidence.tolerance = stored.outputs, stored.tolerance
            run_program(evidence, "lower" if stored.stage == "lower" else "device")
        return result_of(evidence)

    def _compile(self, model: Model, inputs: InputsLike, given: Mapping[str, Any]) -> Compilation:
        options = CompileOptions(**_fields_of(CompileOptions, given))
        insisted = self._settings.flow
        flow = resolve_flow(options.flow or insisted or "cortex-m")
        if insisted and flow.name != insisted:
            raise CannotRun(f"the test is for the {flow.name} flow, but {insisted} was insisted on")
        return Compilation(self._compiler, model, as_inputs(inputs), flow, options)

    @contextmanager
    def _gathering(self) -> Iterator[Evidence]:
        evidence = Evidence(self._device)
        try:
            with graphs_released():
                yield evidence
        except BaseException as error:
            evidence.error = error
            raise
        finally:
            self._observer(evidence)


class _Host:
    """ExecuTorch's own kernels on this computer, for what the bundled runtime cannot see."""

    def __init__(self, device: Device, settings: Settings, cache: Cache) -> None:
        self._is_due = settings.cross_check and device.runtime.name == "bundled"
        self._settings = Settings(timeout=settings.timeout)
        self._cache = cache

    @cached_property
    def device(self) -> Device | None:
        if not self._is_due or not has_host_compiler():
            return None
        return Device(load_target("host"), self._settings, self._cache)


def _program(compilation: Compilation) -> Program:
    pte, compiled = compilation.pte, compilation.compiled
    return Program(pte, read_methods(pte), compiled, compiled.cpu, compiled.origins)


def _fields_of(kind: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    return {field.name: options[field.name] for field in fields(kind) if field.name in options}


def _require_known(options: Mapping[str, Any], keywords: Any) -> None:
    known = keywords.__annotations__
    for name in options:
        if name not in known:
            raise ConfigError(f"unknown option '{name}'. {suggestion(name, known)}")
