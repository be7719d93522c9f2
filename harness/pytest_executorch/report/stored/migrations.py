"""Brings what earlier releases stored up to today's formats. No other code knows the old ones."""

import re
from collections.abc import Collection
from typing import Any

from ...fault import Fault, Figure, Kind, Origin, Site

_ORIGIN = re.compile(
    r"(?:module '(?P<path>.*)' \((?P<kind>[^()]*)\)|(?P<root>\w+)\.forward)?(?:, )?"
    r"(?:(?P<file>.*):(?P<line>\d+))?",
    re.DOTALL,
)
_INSTRUCTION = re.compile(r"\binstruction (\d+) of \d+, (\S+)")
_SAMPLE = re.compile(r"^(?:  sample +|That was on (?:sample|call) )(\d+)", re.MULTILINE)
_FIGURES_OF_A_CAUSE: dict[str, tuple[Figure, str]] = {
    "accuracy": ("score", r" is (-?\d+(?:\.\d+)?(?:e[-+]\d+)?%?), "),
    "quantize": ("sqnr_db", r"has an SQNR of (-?\d+\.\d) dB"),
    "audit": ("calls", r": expected 0, found (\d+)"),
    "build": ("bytes", r"it needs (\d[\d,]*) bytes"),
}
_WORDS_FOR_FIRMWARE = {
    r"^your firmware ": "the runner ",
    r"the runner needs more than its .* layout\.stack\.": "too little stack",
    r"the stack that your firmware gives .* in your firmware\.": "too little stack",
}
_MEMBERS_OF_A_RUN = {
    *("bundle.json", "program.pte", "inputs.npz", "actual.npz", "log.txt", "runner.elf")
}


def bundle_manifest(manifest: dict[str, Any], members: Collection[str]) -> dict[str, Any]:
    """Formats 1 to 3 hold their origins and their failure as text."""
    if manifest["format"] >= 4:
        return manifest
    # No checksum covers a member's name, so its absence does not show that there was none.
    is_check = manifest["stage"] in ("quantize", "audit", "lower", "device")
    had_expected = is_check or not set(members) <= _MEMBERS_OF_A_RUN
    return {
        "reference": "expected" if had_expected else None,
        **manifest,
        "origins": {index: _origin(text) for index, text in manifest["origins"].items()},
        "faults": [_fault(manifest)] if manifest["stage"] else [],
    }


def _origin(text: str) -> Origin:
    if not (found := _ORIGIN.fullmatch(text)):
        raise ValueError(f"{text!r:.80} is no module and line")
    module, line = "" if found["root"] else found["path"], found["line"]
    return Origin(
        module, found["root"] or found["kind"], found["file"], int(line) if line else None
    )


def _fault(manifest: dict[str, Any]) -> Fault:
    stage, numbers = manifest["stage"], manifest.get("sample_numbers")
    text = manifest["message"].removeprefix(f"stage '{stage}': ")
    sample = int(found[1]) if (found := _SAMPLE.search(text)) else None
    if numbers:
        sample = numbers.index(sample) if sample in numbers else None
    site = Site(sample=sample)
    if blamed := _INSTRUCTION.search(text):
        site = Site(instruction=int(blamed[1]), operator=blamed[2], sample=sample)
    return Fault.of_text(stage, Kind.OTHER, text, sites=(site,), device=manifest["target"])


def figures_in(stage: str, cause: str) -> dict[Figure, float]:
    """Until 0.2.0, a known failure had its figures only in its sentence."""
    name, pattern = _FIGURES_OF_A_CAUSE.get(stage, (None, ""))
    if name is None or not (found := re.search(pattern, cause)):
        return {}
    number = found[1].replace(",", "")
    return {name: float(number.removesuffix("%")) / (100 if number.endswith("%") else 1)}


def with_one_name_for_firmware(cause: str) -> str:
    """Until 0.2.0, a known failure in a user's firmware was worded like one in the runner."""
    for wording, same in _WORDS_FOR_FIRMWARE.items():
        cause = re.sub(wording, same, cause)
    return cause


def report_entry(entry: Any) -> Any:
    """Until 0.2.0, only a test's entry had these two. They are now computed from its checks."""
    checks = entry.get("checks") if isinstance(entry, dict) else None
    if not isinstance(checks, list) or not all(isinstance(check, dict) for check in checks):
        return entry
    own = {"operators": entry.get("operators", []), "ran_to_end": entry.get("checked", False)}
    return entry | {"checks": [own | check for check in checks]}
