"""A failure bundle: a stored case, which repeats its failure without the model's code."""

import io
import json
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, get_args

from ...errors import ConfigError, Stage, WeakCheckWarning, failure_stage
from ...files import replacing
from ...pte.archives import BoundedZip
from ...pte.containers import read_file
from ...pte.named_data import read_data
from ...pte.outputs import Output, returned_outputs
from ...pte.program import Program
from ...pte.reader import read_methods
from ...pte.samples import load_samples, save_samples
from ...verify.case import Case, Recompute
from ...verify.compare import Tolerance
from ...verify.verdict import Verdict
from ...versions import versions
from ..failure import exception_for

FORMAT = 3
BUNDLE_MARK = rb"PK\x03\x04.{26}bundle\.json"  # The manifest is its first member.

_MANIFEST = "bundle.json"
_EXPECTED = "expected.npz"
_OTHER_MEMBERS = (_MANIFEST, "program.pte", "inputs.npz", "actual.npz", "log.txt", "runner.elf")


@dataclass(frozen=True)
class Bundle:
    case: Case
    stage: str | None
    message: str
    target: str
    launcher: str
    runtime: str
    # It holds no code to build, so a replay is given the kernels of these operators again.
    custom_operators: Sequence[str] = ()
    kernel_files: Sequence[str] = ()
    sample_numbers: Sequence[int] = ()  # What the message calls the samples, if not 0, 1, 2...


def write_bundle(verdict: Verdict, path: Path) -> bool:
    """Writes a zip file, whole or not at all. False if the failure left no case to repeat."""
    case, run, error = verdict.case, verdict.deciding_run, exception_for(verdict)
    if case is None or isinstance(error, WeakCheckWarning):  # A weak check has nothing wrong.
        return False
    where, job = (run.where, run.job) if run else (verdict.where, None)
    floats = case.float_outputs if case.is_check and case.expected is None else None
    manifest = {
        # A release that knew no custom kernels would clear the failure on a built-in one.
        "format": FORMAT if verdict.kernels_to_repeat else 2,
        "custom_operators": list(verdict.custom_kernels),
        "kernel_files": list(map(str, verdict.kernels_to_repeat)),
        **{key: getattr(where, key) for key in ("target", "launcher", "runtime", "toolchain")},
        "stage": failure_stage(error),
        "message": str(error or ""),
        "versions": versions(),
        "method": case.method_name,
        "calls": list(case.calls),
        "sample_numbers": list(map(int, case.numbers)),
        "data_files": len(case.program.data),
        "cpu": case.program.cpu,
        "origins": case.program.origins,
        "outputs": [
            {"name": one.name, "step": one.step, "zero_point": one.zero_point}
            for one in case.outputs
        ],
        "reference": None if case.expected is None else case.reference,
        "min_sqnr_db": case.min_sqnr_db if floats else None,
        "tolerance": _replay_tolerance(case, verdict),
    }
    actual = run.outputs if run else None
    arrays = {"inputs": case.samples, "expected": case.expected, "float": floats, "actual": actual}
    with (
        replacing(path, BUNDLE_MARK) as stream,
        zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        archive.writestr(_MANIFEST, json.dumps(manifest, indent=2))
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


def _replay_tolerance(case: Case, verdict: Verdict) -> dict[str, float | None]:
    """A replay has no model, so it can clear only a kernel. Otherwise the outputs must match."""
    tolerance = case.tolerance
    blames_model = any(one.instruction is None or one.operator for one in verdict.findings[-1:])
    if blames_model:
        tolerance = Tolerance(tolerance.steps, tolerance.absolute, tolerance.relative)
    return {k: None if limit is None else float(limit) for k, limit in asdict(tolerance).items()}


def read_bundle(path: Path, recompute: Recompute, kernels: Sequence[Path] = ()) -> Bundle:
    """Reads members by name into memory. Nothing is extracted, and the stored ELF is never run."""
    try:
        with BoundedZip(io.BytesIO(read_file(path))) as archive:
            bundle = _read(archive, path, recompute)
        return replace(bundle, case=replace(bundle.case, kernels=kernels))
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror or error}") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ConfigError(f"{path} is not a failure bundle, or is truncated: {error}") from None
    except (KeyError, ValueError, TypeError, AttributeError, OverflowError) as error:
        raise ConfigError(f"{path} is not a failure bundle, or is damaged: {error}") from None


def _read(archive: BoundedZip, path: Path, recompute: Recompute) -> Bundle:
    manifest: dict[str, Any] = json.loads(archive.unpack(_MANIFEST))
    if manifest["format"] not in range(1, FORMAT + 1):
        raise ConfigError(
            f"{path} has bundle format {manifest['format']}, and this version reads up to "
            f"{FORMAT}. Upgrade pytest-executorch."
        )
    pte = archive.unpack("program.pte")
    program = Program(
        pte,
        read_methods(pte, f"the program in {path}"),
        cpu=manifest["cpu"],
        origins={int(index): str(origin) for index, origin in manifest["origins"].items()},
    )
    members = map(_data_member, range(manifest.get("data_files", 0)))
    program = program.with_data(
        tuple(read_data(archive.unpack(name), f"{name} in {path}") for name in members)
    )
    calls = [str(name) for name in manifest.get("calls", ())]
    method, inputs = str(manifest["method"]), load_samples(io.BytesIO(archive.unpack("inputs.npz")))
    expected = None
    if _had_expected(archive, manifest):
        expected = load_samples(io.BytesIO(archive.unpack(_EXPECTED)))
    floor = manifest.get("min_sqnr_db")
    floats = () if floor is None else load_samples(io.BytesIO(archive.unpack("float.npz")))
    if not inputs or (expected is not None and len(expected) != len(inputs)):
        raise ValueError("it lacks some of its samples")
    if calls and (len(calls) != len(inputs) or calls[0] != method or expected or floats):
        raise ValueError("its calls do not match its samples")
    outputs = [
        Output(
            str(output["name"]),
            output["step"] and float(output["step"]),
            zero_point=output.get("zero_point") and int(output["zero_point"]),
        )
        for output in manifest["outputs"]
    ]
    case = Case(
        program,
        inputs,
        outputs or returned_outputs(program.method(method)),
        method,
        expected=expected,
        reference=str(manifest.get("reference") or "expected"),
        tolerance=Tolerance(**manifest["tolerance"]),
        mismatch_stage="lower" if manifest["stage"] == "lower" else "device",
        float_outputs=floats,
        calibration=(),
        min_sqnr_db=floor and float(floor),
        recompute=recompute,
        calls=calls,
    )
    return Bundle(
        case,
        manifest["stage"],
        **{key: str(manifest[key]) for key in ("message", "target", "launcher", "runtime")},
        custom_operators=list(map(str, manifest.get("custom_operators", ()))),
        kernel_files=list(map(str, manifest.get("kernel_files", ()))),
        sample_numbers=list(map(int, manifest.get("sample_numbers", ()))),
    )


def _had_expected(archive: zipfile.ZipFile, manifest: dict[str, Any]) -> bool:
    """No checksum covers a member's name, so its absence does not show that there was none."""
    if "reference" in manifest:
        return manifest["reference"] is not None
    # An older manifest does not say. Only a check has a stage or graphs.
    is_check = manifest["stage"] in get_args(Stage)
    return is_check or not set(archive.namelist()) <= set(_OTHER_MEMBERS)
