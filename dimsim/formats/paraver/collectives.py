"""Makes collective rows of the details at the entries of a .prv's MPI calls."""

import numpy as np

from dimsim.formats.paraver._scanner import OWN_RANK
from dimsim.formats.paraver.messages import calls_apart
from dimsim.trace import NONE, CollectiveFlag, Collectives, Operation, Trace
from dimsim.trace.matching import match_collectives
from dimsim.trace.mpi import CallKind, calls_of_kind, functions_where, kind_of, operation_of
from dimsim.trace.table import Column

ROOTED = (
    Operation.BCAST, Operation.REDUCE,
    Operation.GATHER, Operation.GATHERV, Operation.SCATTER, Operation.SCATTERV,
)  # fmt: skip
_NO_OPERATION = 255


def with_collectives(
    trace: Trace, details: dict[str, Column], members: dict[int, Column], *, starts_mid_run: bool
) -> Trace:
    """Adds the communicators, a row per collective call that names one, and MPI_Init's rows."""
    communicators, world = _with_world(list(members.values()), trace.ranks)
    trace = trace.replace(communicators=communicators)
    operations = np.array([_operation(name) for name in trace.function_names], np.uint8)
    rows = _merged_by_call(details)
    index = {**{number: at for at, number in enumerate(members)}, NONE: world}
    numbers, which = np.unique(rows.pop("communicator"), return_inverse=True)
    communicator = np.array([index.get(n, NONE) for n in numbers.tolist()], np.int32)[which]
    operation = operations[trace.calls.function[rows["call"]]]
    operation[(operation == Operation.SETUP) & (numbers[which] == NONE)] = _NO_OPERATION
    done_call = _stated_completions(trace, rows["call"], rows.pop("done_after"))
    turn = rows.pop("turn")
    described = Collectives(
        communicator=communicator, operation=operation, done_call=done_call, instance=turn, **rows
    )
    described = described.take((operation != _NO_OPERATION) & _is_member(trace, described))

    init = np.flatnonzero(calls_of_kind(trace, CallKind.INIT))
    setup = Collectives(
        call=init,
        operation=np.full(len(init), Operation.SETUP),
        communicator=np.full(len(init), world),
        instance=np.zeros(len(init)),
    )
    every = Collectives.concatenate([described.replace(root=_roots(trace, described)), setup])
    every = _with_completions(trace, every.take(np.argsort(every.call, kind="stable")))
    if len(described) and NONE not in described.instance:
        return trace.replace(collectives=_met_as_stated(every))
    return match_collectives(trace.replace(collectives=every), starts_mid_run=starts_mid_run)


def _met_as_stated(rows: Collectives) -> Collectives:
    """`instance` holds each call's turn on its communicator, as dimsim writes it in a cut."""
    met = (rows.communicator.astype(np.int64) << 32) + rows.instance
    instance = np.unique(met, return_inverse=True)[1]
    root = np.full(len(rows), NONE)
    np.maximum.at(root, instance, rows.root)
    return rows.replace(instance=instance, root=root[instance])


def _operation(function: str) -> int:
    """For a call that names a communicator. dimsim writes one where a communicator is made."""
    operation = Operation.SETUP if kind_of(function) is CallKind.OTHER else operation_of(function)
    return _NO_OPERATION if operation is None else operation


def _stated_completions(trace: Trace, call: Column, after: Column) -> Column:
    """NONE where the file is silent; the call itself where it says that none completed it."""
    later = calls_apart(trace, call, after)
    return np.where(after == NONE, NONE, np.where(later == NONE, call, later))


def _with_world(communicators: list[Column], ranks: int) -> tuple[tuple[Column, ...], int]:
    everybody = np.arange(ranks)
    for index, members in enumerate(communicators):
        if np.array_equal(members, everybody):
            return tuple(communicators), index
    return (*communicators, everybody), len(communicators)


def _merged_by_call(details: dict[str, Column]) -> dict[str, Column]:
    """Details spread over several records give a row for each, and the last has them all."""
    last = np.diff(details["call"], append=-1) != 0
    return {name: values[last] for name, values in details.items()}


def _rank_of(trace: Trace, calls: Column) -> Column:
    return trace.locations.rank[trace.calls.location[calls]]


def _is_member(trace: Trace, rows: Collectives) -> Column:
    sizes = [len(members) for members in trace.communicators]
    first = np.repeat(np.arange(len(sizes)) * trace.ranks, sizes)
    memberships = np.append(np.sort(first + np.concatenate(trace.communicators)), -1)
    asked = rows.communicator.astype(np.int64) * trace.ranks + _rank_of(trace, rows.call)
    found = memberships[np.searchsorted(memberships[:-1], asked)]
    return (rows.communicator != NONE) & (found == asked)


def _roots(trace: Trace, rows: Collectives) -> Column:
    """As world ranks. Events flag the root's own row; type 4 records give its place as a member."""
    rooted = np.isin(rows.operation, ROOTED, kind="table")
    root = np.where(rooted & (rows.root == OWN_RANK), _rank_of(trace, rows.call), NONE)
    sizes = np.array([len(members) for members in trace.communicators])
    placed = rooted & (rows.root >= 0) & (rows.root < sizes[rows.communicator])
    first = (np.cumsum(sizes) - sizes)[rows.communicator[placed]]
    root[placed] = np.concatenate(trace.communicators)[first + rows.root[placed]]
    return root


def _with_completions(trace: Trace, rows: Collectives) -> Collectives:
    """Extrae does not name a non-blocking collective's wait: it is the next without a message."""
    immediate = functions_where(
        trace, lambda name: name.startswith("MPI_I") and kind_of(name) is CallKind.COLLECTIVE
    )[trace.calls.function[rows.call]] | (rows.done_call != NONE)
    done = np.where(rows.done_call == rows.call, NONE, rows.done_call)
    guessed = immediate & (rows.done_call == NONE)
    if guessed.any():
        waits = functions_where(trace, lambda name: name.startswith("MPI_Wait"))
        is_free = np.append(waits[trace.calls.function], False)
        is_free[trace.messages.recv_call] = False
        done[guessed] = _oldest_first(trace, rows.call[guessed], np.flatnonzero(is_free))
    return rows.replace(
        done_call=np.where(immediate, done, rows.call),
        flags=immediate * CollectiveFlag.NONBLOCKING.value,
    )


def _oldest_first(trace: Trace, started: Column, waits: Column) -> Column:
    """For each start, the first wait after it on its location that no earlier start took."""
    location = trace.calls.location
    done = np.full(len(started), NONE)
    for own in np.split(np.arange(len(started)), np.flatnonzero(np.diff(location[started])) + 1):
        turn = np.arange(len(own))
        wait = np.maximum.accumulate(np.searchsorted(waits, started[own]) - turn) + turn
        own, wait = own[wait < len(waits)], waits[wait[wait < len(waits)]]
        done[own] = np.where(location[wait] == location[started[own]], wait, NONE)
    return done
