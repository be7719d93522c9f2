"""A failure bundle: all that it takes to repeat a failure without the model's code."""

import json
import tempfile
import zipfile
import zlib
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ..errors import ConfigError, failure_stage
from ..pte.program import Program
from ..pte.reader import read_methods
from ..pte.values import Leaf, load_samples, save_samples
from ..verify.compare import Output
from ..verify.evidence import Evidence
from ..verify.options import Tolerance
from ..versions import versions

FORMAT = 1
MAX_MEMBER_BYTES = 1 << 30

_MANIFEST = "bundle.json"


@dataclass(frozen=True)
class Bundle:
    target: str
    launcher: str
    runtime: str
    stage: str | None
    message: str
    versions: dict[str, str]
    program: Program
    method: str
    inputs: list[list[Leaf]]
    expected: list[list[Leaf]] | None  # None if the failure came from a run, not a check.
    outputs: list[Output]
    tolerance: Tolerance


def write_bundle(evidence: Evidence, path: Path) -> bool:
    """Writes a zip file, whole or not at all. False if the failure left no program to repeat."""
    program = evidence.program
    if program is None or not evidence.samples:
        return False
    device = evidence.failed_on or evidence.device
    manifest = {
        "format": FORMAT,
        "target": device.target.name,
        "launcher": device.launcher.name,
        "runtime": device.runtime.name,
        "toolchain": device.builder.toolchain.version,
        "stage": failure_stage(evidence.error),
        "message": str(evidence.error or ""),
        "versions": versions(),
        "method": evidence.method,
        "cpu": program.cpu,
        "origins": program.origins,
        "outputs": [asdict(output) for output in evidence.outputs],
        "tolerance": {name: float(value) for name, value in asdict(evidence.tolerance).items()},
    }
    arrays = {"inputs": evidence.samples, "expected": evidence.expected, "actual": evidence.actual}
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, "bundle.zip")
        with zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(_MANIFEST, json.dumps(manifest, indent=2))
            archive.writestr("program.pte", program.pte)
            for name, samples in arrays.items():
                if samples is not None:
                    archive.writestr(f"{name}.npz", save_samples(samples))
            for name, text in evidence.graphs().items():
                archive.writestr(f"graphs/{name}.txt", text)
            delivery = evidence.last_delivery
            archive.writestr("log.txt", "\n".join(delivery.transcript.logs if delivery else ()))
            if delivery and (elf := (delivery.running or delivery.runner).elf).is_file():
                archive.writestr("runner.elf", elf.read_bytes())
        draft.replace(path)
    return True


def read_bundle(path: Path) -> Bundle:
    """Reads members by name into memory. Nothing is extracted, and the stored ELF is never run."""
    try:
        with zipfile.ZipFile(path) as archive:
            return _read(archive, path)
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror or error}") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ConfigError(f"{path} is not a failure bundle, or is truncated: {error}") from None
    except (KeyError, ValueError, TypeError, AttributeError) as error:
        raise ConfigError(f"{path} is not a failure bundle, or is damaged: {error}") from None


def _read(archive: zipfile.ZipFile, path: Path) -> Bundle:
    if any(member.file_size > MAX_MEMBER_BYTES for member in archive.infolist()):
        raise ConfigError(f"{path} holds a file over the limit of {MAX_MEMBER_BYTES:,} bytes")
    manifest: dict[str, Any] = json.loads(archive.read(_MANIFEST))
    if manifest["format"] != FORMAT:
        raise ConfigError(
            f"{path} has bundle format {manifest['format']}, and this version reads {FORMAT}. "
            "Upgrade pytest-executorch."
        )
    pte = archive.read("program.pte")
    program = Program(
        pte,
        read_methods(pte, f"the program in {path}"),
        cpu=manifest["cpu"],
        origins={int(index): str(origin) for index, origin in manifest["origins"].items()},
    )
    has_expected = "expected.npz" in archive.namelist()
    return Bundle(
        **{
            key: str(manifest[key])
            for key in ("target", "launcher", "runtime", "message", "method")
        },
        stage=manifest["stage"],
        versions=dict(manifest["versions"]),
        program=program,
        inputs=load_samples(archive.read("inputs.npz")),
        expected=load_samples(archive.read("expected.npz")) if has_expected else None,
        outputs=[
            Output(str(output["name"]), output["step"] and float(output["step"]))
            for output in manifest["outputs"]
        ],
        tolerance=Tolerance(**manifest["tolerance"]),
    )
