"""A failure bundle: a stored case, which repeats its failure without the model's code."""

import io
import json
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError

from ...errors import ConfigError, WeakCheckWarning
from ...fault import Fault, Kind, Origin
from ...files import replacing
from ...pte.archives import BoundedZip
from ...pte.containers import read_file
from ...pte.named_data import read_data
from ...pte.outputs import Output, returned_outputs
from ...pte.program import Program
from ...pte.reader import read_methods
from ...pte.samples import load_samples, save_samples
from ...pte.values import Samples
from ...verify.case import Calls, Case, ReferenceKind, References
from ...verify.compare import HALF_A_STEP, Tolerance
from ...verify.criteria import Criteria
from ...verify.oracle import Oracle
from ...verify.verdict import Verdict
from ...versions import versions
from ..failure import exception_for
from . import migrations
from .schema import first_problem

FORMAT = 4
BUNDLE_MARK = rb"PK\x03\x04.{26}bundle\.json"  # The manifest is its first member.

_MANIFEST = "bundle.json"


class BundleManifest(BaseModel):
    model_config = ConfigDict(defer_build=True)

    format: int = FORMAT
    target: str
    launcher: str
    runtime: str
    toolchain: str
    stage: str | None
    message: str
    faults: Sequence[Fault]  # There are none if the model was not at fault.
    versions: dict[str, str]
    method: str
    calls: Sequence[str] = ()  # Each one's method, in a plain run of several.
    sample_numbers: Sequence[int] = ()  # What the message calls them, if not 0, 1, 2 and so on.
    data_files: int = 0
    cpu: str | None
    origins: dict[int, Origin]
    outputs: Sequence[Output]
    reference: ReferenceKind | None
    min_sqnr_db: float | None = None  # If only a float reference judges it.
    tolerance: Tolerance
    # It holds no code to build, so a replay is given the kernels of these operators again.
    custom_operators: Sequence[str] = ()
    kernel_files: Sequence[str] = ()


@dataclass(frozen=True)
class Bundle:
    case: Case
    manifest: BundleManifest


def write_bundle(verdict: Verdict, path: Path) -> bool:
    """Writes a zip file, whole or not at all. False if the failure left no case to repeat."""
    case, run, error = verdict.case, verdict.deciding_run, exception_for(verdict)
    if case is None or isinstance(error, WeakCheckWarning):  # A weak check has nothing wrong.
        return False
    where, job = (run.where, run.job) if run else (verdict.where, None)
    expected, fault = case.references.expected, verdict.fault
    floats = case.references.floats if case.is_check and expected is None else None
    manifest = BundleManifest(
        **{key: getattr(where, key) for key in ("target", "launcher", "runtime", "toolchain")},
        stage=fault.stage if fault else None,
        message=str(error or ""),
        faults=verdict.faults or ([fault] if fault else []),
        versions=versions(),
        method=case.method.name,
        calls=case.calls.methods if case.calls.noun == "call" else (),
        sample_numbers=list(map(int, case.calls.numbers)),
        data_files=len(case.program.data),
        cpu=case.program.cpu,
        origins=case.program.origins,
        outputs=[Output(o.name, o.step, zero_point=o.zero_point) for o in case.outputs],
        reference=None if expected is None else case.references.kind,
        min_sqnr_db=case.min_sqnr_db if floats else None,
        tolerance=_replay_tolerance(case.criteria.tolerance, verdict),
        custom_operators=list(verdict.custom.files),
        kernel_files=list(map(str, verdict.kernels_to_repeat)),
    )
    actual = run.outputs if run else None
    arrays = {"inputs": case.samples, "expected": expected, "float": floats, "actual": actual}
    with (
        replacing(path, BUNDLE_MARK) as stream,
        zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        archive.writestr(_MANIFEST, json.dumps(manifest.model_dump(), indent=2))
        archive.writestr("program.pte", case.program.pte)
        for number, file in enumerate(case.program.data):
            archive.writestr(_data_member(number), file.ptd)
        for name, samples in arrays.items():
            if samples is not None:
                with archive.open(f"{name}.npz", "w", force_zip64=True) as member:
                    save_samples(samples, member)
        for name, text in (case.graphs.texts() if case.graphs else {}).items():
            archive.writestr(f"graphs/{name}.txt", text)
        archive.writestr("log.txt", "\n".join(job.transcript.logs if job else ()))
        if job and (elf := (job.running or job.image).elf).is_file():
            archive.write(elf, "runner.elf")
    return True


def _data_member(number: int) -> str:
    return f"data/{number}.ptd"


def _replay_tolerance(tolerance: Tolerance, verdict: Verdict) -> Tolerance:
    """A replay has no model, so it can clear only a kernel. Otherwise the outputs must match."""
    fault = verdict.faults[0] if verdict.has_wrong_outputs else None
    if fault and not (
        fault.stage == "device"
        and fault.site.instruction is not None
        and fault.kind is not Kind.WRONG_SERIALIZATION
    ):
        failed = [one for one in verdict.comparisons if not one.passed]
        is_slight = failed and all(one.output.step and one.error == 1 for one in failed)
        steps = min(tolerance.steps, HALF_A_STEP) if is_slight else tolerance.steps
        tolerance = Tolerance(steps, tolerance.absolute, tolerance.relative)
    return Tolerance(*(None if limit is None else float(limit) for limit in astuple(tolerance)))


def read_bundle(path: Path, oracle: Oracle | None, kernels: Sequence[Path] = ()) -> Bundle:
    """Reads members by name into memory. Nothing is extracted, and the stored ELF is never run."""
    try:
        with BoundedZip(io.BytesIO(read_file(path))) as archive:
            data = json.loads(archive.unpack(_MANIFEST))
            if data["format"] not in range(1, FORMAT + 1):
                raise ConfigError(
                    f"{path} has bundle format {data['format']}, and this version reads up to "
                    f"{FORMAT}. Upgrade pytest-executorch."
                )
            manifest = BundleManifest(**migrations.bundle_manifest(data, archive.namelist()))
            return Bundle(_case(archive, manifest, path, oracle, kernels), manifest)
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror or error}") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ConfigError(f"{path} is not a failure bundle, or is truncated: {error}") from None
    except (KeyError, ValueError, TypeError, AttributeError, OverflowError) as error:
        cause = first_problem(error) if isinstance(error, ValidationError) else error
        raise ConfigError(f"{path} is not a failure bundle, or is damaged: {cause}") from None


def _case(
    archive: BoundedZip,
    manifest: BundleManifest,
    path: Path,
    oracle: Oracle | None,
    kernels: Sequence[Path],
) -> Case:
    def samples(name: str) -> Samples:
        return load_samples(io.BytesIO(archive.unpack(f"{name}.npz")))

    pte, members = archive.unpack("program.pte"), map(_data_member, range(manifest.data_files))
    methods = read_methods(pte, f"the program in {path}")
    program = Program(pte, methods, cpu=manifest.cpu, origins=manifest.origins).with_data(
        tuple(read_data(archive.unpack(name), f"{name} in {path}") for name in members)
    )
    inputs, names = samples("inputs"), manifest.calls
    expected = samples("expected") if manifest.reference else None
    floats = () if manifest.min_sqnr_db is None else samples("float")
    if not inputs or (expected is not None and len(expected) != len(inputs)):
        raise ValueError("it lacks some of its samples")
    if names and (len(names) != len(inputs) or names[0] != manifest.method or expected or floats):
        raise ValueError("its calls do not match its samples")
    calls = Calls(inputs, names, noun="call") if names else Calls.of(inputs, manifest.method)
    outputs = manifest.outputs or returned_outputs(program.method(manifest.method))
    references = References(expected, manifest.reference or "expected", floats=floats)
    criteria = Criteria(manifest.tolerance, manifest.min_sqnr_db)
    return Case.to_run(program, calls, kernels, outputs).to_check(references, criteria, oracle)
