"""Writes the Python file: the piece, the steps that compile it, and what shows its fault."""

import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jinja2

from ...config.target import Target
from ...config.vela import read_vela_file
from ...fault import Fault, Kind
from ...pte.ethos_u import vela_options
from ...report.failure import exception_for
from ...text import printable
from ...verify.compare import Tolerance
from ...verify.verdict import Verdict
from ...versions import installed
from ..compiler.flows import Flow
from ..model.passes import pass_name
from ..pieces.literals import Unwritable, literal, tensor_source
from ..pieces.model_source import models_source
from ..pieces.piece import Call, Piece
from .as_test import drawing_helpers

_OWN_NAMESPACES = ("aten", "prims", "quantized_decomposed", "cortex_m", "dim_order_ops", "torchao")
_DILATION = 5  # Its place among a convolution's arguments.
_COLUMNS = 96


def script(piece: Piece, verdict: Verdict, target: Target, notes: Sequence[str]) -> str:
    fault = verdict.fault
    assert fault
    options, imports = piece.options, set[str]()
    gaps = list(gaps_of(piece, verdict))
    configs = {
        name: "None" if gaps else literal(options.get(name), imports)
        for name in ("edge_config", "backend_config")
    }
    vela_ini = options.get("vela_ini") or (target.npu and target.npu.vela_ini)
    compiled_with = vela_options(verdict.case.method) if verdict.case else []
    outputs = verdict.case.outputs if verdict.case else ()
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["literal"] = literal
    return environment.get_template("script.py.j2").render(
        header=header(fault, verdict, notes),
        piece=piece,
        fault=fault,
        stage="device" if fault.kind is Kind.BROKEN_RULE else fault.stage,
        on_device=needs_a_device(fault),
        gaps=gaps,
        imports=sorted(imports),
        helpers=drawing_helpers(piece),
        weights={name: tensor_source(value) for name, value in piece.constants.items()},
        calls=list(map(_call, piece.calls)),
        calibration=list(map(_call, piece.calibration)),
        models=models_source(piece),
        flow=flow_name(piece),
        target=target,
        explicit_layout=bool(options.get("explicit_layout")),
        vela_ini=vela_ini and read_vela_file(Path(vela_ini)),
        sram_bytes=compiled_with and compiled_with[0].arena_cache_size,
        tolerance=Tolerance(*(options.get(name) for name in ("qtol", "atol", "rtol"))),
        steps=[output.step for output in outputs if not output.is_input],
        has_state=any(s.writes for s in piece.operations)
        and {*piece.constants} - {*piece.parameters},
        is_dilated=any(map(_is_dilated, piece.operations)),
        **configs,
    )


def needs_a_device(fault: Fault) -> bool:
    return fault.stage in ("device", "firmware", "build") or fault.kind is Kind.BROKEN_RULE


def gaps_of(piece: Piece, verdict: Verdict) -> Iterator[str]:
    """What the failure needs, and no file can hold."""
    options = piece.options
    if flow_name(piece) is None:
        yield f"your own flow, {type(options['flow']).__name__}"
    if passes := options.get("before_quantize"):
        names = map(pass_name, passes if isinstance(passes, Sequence) else [passes])
        yield f"the passes in before_quantize ({', '.join(names)})"
    failed = (one.output for one in verdict.comparisons if not one.passed)
    if any(output.is_input for output in failed):
        yield "the comparison of an input that the model writes to"
    for name in filter(options.get, ("int8_io", "adapt")):
        yield f"{name}=True, which is a step of the harness's own"
    for name in ("edge_config", "backend_config"):
        try:
            literal(options.get(name), set())
        except Unwritable as error:
            yield f"the {error} in {name}"
    for name in dict.fromkeys(step.operator for step in piece.operators):
        if "::" in name and name.partition("::")[0] not in _OWN_NAMESPACES:
            yield f"the definition of the operator {name}"
    yield from (f"your kernel for {name}" for name in verdict.custom.files)


def flow_name(piece: Piece) -> str | None:
    """None for a flow of the user's own."""
    flow = piece.options["flow"]
    if isinstance(flow, str):
        return flow.lower()
    return flow.name if type(flow).__module__ == Flow.__module__ and flow.name != "custom" else None


def header(fault: Fault, verdict: Verdict, notes: Sequence[str]) -> list[str]:
    versions = ", ".join(f"{name} {installed(name)}" for name in ("executorch", "torch", "torchao"))
    message = str(exception_for(verdict)).splitlines()
    lines = [f"A model that fails at the stage '{fault.stage}', with {versions}:", ""]
    image = fault.facts.get("image")  # A path on this computer is no part of a bug report.
    lines += [f"    {line}" for line in message if not (image and image in line)]
    for note in notes:
        lines += ["", *textwrap.wrap(note, _COLUMNS)]
    return list(map(printable, lines))


def _call(call: Call) -> list[str]:
    return list(map(tensor_source, call.values()))


def _is_dilated(step: Any) -> bool:
    if not step.operator.startswith("aten::conv"):
        return False
    return any(isinstance(one, list) and max(one) > 1 for one in step.args[_DILATION:])
