"""The text of a .pcf."""

from collections.abc import Iterator, Mapping

import numpy as np

from dimsim.formats.paraver import codes
from dimsim.formats.paraver.labels import verbatim
from dimsim.formats.paraver.numbering import Numbering, is_reserved

_OPTIONS = """DEFAULT_OPTIONS

LEVEL               THREAD
UNITS               NANOSEC
LOOK_BACK           100
SPEED               1
FLAG_ICONS          ENABLED
NUM_OF_STATE_COLORS 1000
YMAX_SCALE          37


DEFAULT_SEMANTIC

THREAD_FUNC          State As Is
"""
_MPI_TYPES = {
    codes.POINT_TO_POINT: "MPI Point-to-point",
    codes.COLLECTIVE: "MPI Collective Comm",
    codes.OTHER_MPI: "MPI Other",
    codes.ONE_SIDED: "MPI One-sided",
    codes.MPI_IO: "MPI I/O",
}
_DETAIL_TYPES = {
    codes.BYTES_SENT: "Send Size in MPI Global OP",
    codes.BYTES_RECEIVED: "Recv Size in MPI Global OP",
    codes.IS_ROOT: "Root in MPI Global OP",
    codes.COMMUNICATOR: "Communicator in MPI Global OP",
    codes.COLLECTIVE_TURN: "Number shared by the calls of one collective",
    codes.COMPLETED_AFTER: "Calls until the collective is completed",
    codes.SEND_PLACE: "Next message: which call at that instant sends",
    codes.POST_PLACE: "Next message: which call at that instant posts",
    codes.RECEIVE_PLACE: "Next message: which call at that instant receives",
    codes.SEND_DONE_AFTER: "Next message: which call from the send on completes it",
    codes.PROBED_BEFORE: "Next message: calls from its probe to its receive",
    codes.MESSAGE_FLAGS: "Next message: flags",
    codes.TURN: "Next message: turn in the receiving call",
}


def one_line(name: str) -> str:
    """A name must not start a line of its own."""
    return "".join(letter if letter.isprintable() else " " for letter in name).strip() or "?"


def _block(types: Mapping[int, str], values: Mapping[int, str] | None = None) -> str:
    lines = ["EVENT_TYPE", *(f"0    {kind}    {one_line(name)}" for kind, name in types.items())]
    if values:
        lines += ["VALUES", *(f"{value}   {one_line(name)}" for value, name in values.items())]
    return "\n".join(lines) + "\n"


def pcf_text(numbering: Numbering) -> str:
    trace = numbering.trace
    states = dict(enumerate(codes.STATE_NAMES))
    states |= zip(numbering.overhead_states.tolist(), trace.overhead_names, strict=True)
    blocks = [
        _OPTIONS,
        "STATES\n" + "".join(f"{state}    {one_line(name)}\n" for state, name in states.items()),
        *_mpi_blocks(numbering),
        *(_block({kind: name}) for name, kind in numbering.counter_types.items()),
        *_stack_blocks(numbering),
    ]
    kinds = np.array(list(trace.event_types), np.int64)
    for kind in kinds[~is_reserved(kinds)].tolist():
        name, values = trace.event_types[kind]
        blocks.append(_block({kind: name}, values))
    return "\n\n".join(blocks)


def _mpi_blocks(numbering: Numbering) -> Iterator[str]:
    names = numbering.trace.function_names
    for kind, title in _MPI_TYPES.items():
        own = np.flatnonzero(numbering.function_types == kind).tolist()
        if own:
            values = {int(numbering.function_values[at]): names[at] for at in own}
            yield _block({kind: title}, {0: "Outside MPI", **values})
    if names:
        yield _block(_DETAIL_TYPES)


def _stack_blocks(numbering: Numbering) -> Iterator[str]:
    trace = numbering.trace
    routines = {0: "End"} | {value: verbatim(name) for name, value in numbering.routines.items()}
    lines = {0: "End"} | {value: verbatim(name) for name, value in numbering.source_lines.items()}
    callers = range(1, numbering.depth_of(trace.calls.site) + 1)
    if callers:
        yield _block({codes.CALLER + n: f"Caller at level {n}" for n in callers}, routines)
        yield _block({codes.CALLER_LINE + n: f"Caller line at level {n}" for n in callers}, lines)
    depths = range(numbering.depth_of(trace.samples.site))
    if depths:
        functions = {codes.SAMPLED_FUNCTION + n: f"Sampled functions (depth {n})" for n in depths}
        yield _block(functions, routines)
        yield _block({codes.SAMPLED_LINE + n: f"Sampled lines (depth {n})" for n in depths}, lines)
