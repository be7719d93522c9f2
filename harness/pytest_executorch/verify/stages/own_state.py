"""With feedback: lets a device feed its own outputs back, and judges it on what that gave."""

from contextlib import suppress

from ...device.device import LoadedProgram
from ...errors import FirmwareError
from ...pte.edges import program_inputs, read_edges
from ...pte.values import Sample
from ..case import Case
from ..feedback import streamed


def with_its_own_state(case: Case, loaded: LoadedProgram) -> Case:
    """Each call is a job of its own, since a job's inputs are sent ahead of its outputs."""
    assert case.references.refed
    method, edges = case.method, read_edges(case.program, case.method)
    given, found = case.calls.given, list[Sample]()

    def call(_: Sample) -> Sample:
        repeated = found[0 if case.load.has_state else -1 :]  # A job starts with fresh buffers.
        coded = [program_inputs(method, edges, one) for one in repeated]
        return case.returned(case.real(loaded.run(coded, [method] * len(coded)).outputs[-1]))

    with suppress(FirmwareError):  # The whole run meets it again, and knows at which call.
        for inputs in streamed(given, case.calls.feedback, call):
            found.append(inputs)
    return case.references.refed([*found, *(given[at] for at in range(len(found), len(given)))])
