"""Ties a .prv's messages and collective details to its MPI calls."""

import numpy as np

from dimsim.formats.paraver import _linking
from dimsim.formats.paraver._scanner import OWN_RANK
from dimsim.trace import NONE, CollectiveFlag, Collectives, MessageFlag, Messages, Operation, Trace
from dimsim.trace.matching import match_collectives
from dimsim.trace.mpi import CallKind, calls_of_kind, functions_where, kind_of, operation_of
from dimsim.trace.table import Column

BLOCKING_SENDS = ("MPI_Send", "MPI_Ssend", "MPI_Bsend", "MPI_Rsend")
IMMEDIATE_SENDS = ("MPI_Isend", "MPI_Issend", "MPI_Ibsend", "MPI_Irsend")
BLOCKING_RECEIVES = ("MPI_Recv", "MPI_Mrecv")
EXCHANGES = ("MPI_Sendrecv", "MPI_Sendrecv_replace")
ROOTED = (
    Operation.BCAST, Operation.REDUCE,
    Operation.GATHER, Operation.GATHERV, Operation.SCATTER, Operation.SCATTERV,
)  # fmt: skip
_SEND_FLAGS = {
    "MPI_Ssend": MessageFlag.SYNCHRONOUS,
    "MPI_Issend": MessageFlag.SYNCHRONOUS,
    "MPI_Bsend": MessageFlag.BUFFERED,
    "MPI_Ibsend": MessageFlag.BUFFERED,
}
_NO_OPERATION = 255


def _roles(function: str) -> int:
    sends, posts, completes = _linking.SENDS, _linking.POSTS, _linking.COMPLETES
    kind = kind_of(function)
    if function in BLOCKING_SENDS + IMMEDIATE_SENDS:
        return sends | _linking.MAY_COMPLETE
    if function in BLOCKING_RECEIVES:
        return posts | completes
    if function in EXCHANGES:
        return sends | posts | completes
    if function in ("MPI_Irecv", "MPI_Imrecv"):
        return posts
    if function == "MPI_Start" or function.startswith("MPI_Isendrecv"):
        return sends | posts
    if function == "MPI_Startall":
        return sends | posts | _linking.SEVERAL
    if kind is CallKind.COMPLETION:
        return completes | (_linking.SEVERAL if function.endswith(("all", "some")) else 0)
    return _linking.MAY_COMPLETE if kind is CallKind.PROBE else 0


def tie_messages(trace: Trace, records: dict[str, Column]) -> Messages:
    """The four times of each record are its only link to the calls. Uses `records` up."""
    roles = np.array([_roles(name) for name in trace.function_names], np.uint8)
    finder = _linking.CallFinder(trace.calls, trace.calls.offsets(len(trace.locations)), roles)
    sender, receiver = records.pop("sender"), records.pop("receiver")
    send = finder.find(
        _linking.SENDS, sender, records.pop("logical_send"), records.pop("physical_send")
    )
    arrival = records.pop("physical_receive")
    post = finder.find(_linking.POSTS, receiver, records.pop("logical_receive"), arrival)
    receive = finder.find(_linking.COMPLETES, receiver, arrival, arrival, post)
    del arrival, finder

    function = np.append(trace.calls.function, np.int16(NONE))

    def is_one_of(call: Column, names: tuple[str, ...]) -> Column:
        return np.append(functions_where(trace, names.__contains__), False)[function[call]]

    post = np.where((post == NONE) & is_one_of(receive, BLOCKING_RECEIVES), receive, post)
    flags = np.array([*(_SEND_FLAGS.get(name, 0) for name in trace.function_names), 0], np.uint8)
    return Messages(
        sender=trace.locations.rank[sender],
        receiver=trace.locations.rank[receiver],
        send_call=send,
        send_done_call=np.where(is_one_of(send, BLOCKING_SENDS + EXCHANGES), send, NONE),
        post_call=post,
        recv_call=receive,
        flags=flags[function[send]],
        **records,
    )


def with_collectives(
    trace: Trace, details: dict[str, Column], members: dict[int, Column], *, starts_mid_run: bool
) -> Trace:
    """Adds the communicators, a row per collective call that names one, and MPI_Init's rows."""
    communicators, world = _with_world(list(members.values()), trace.ranks)
    trace = trace.replace(communicators=communicators)
    operations = np.array(
        [_NO_OPERATION if (op := operation_of(n)) is None else op for n in trace.function_names],
        np.uint8,
    )
    rows = _merged_by_call(details)
    index = {**{number: at for at, number in enumerate(members)}, NONE: world}
    numbers, which = np.unique(rows.pop("communicator"), return_inverse=True)
    communicator = np.array([index.get(n, NONE) for n in numbers.tolist()], np.int32)[which]
    operation = operations[trace.calls.function[rows["call"]]]
    described = Collectives(communicator=communicator, operation=operation, **rows)
    described = described.take((operation != _NO_OPERATION) & _is_member(trace, described))

    init = np.flatnonzero(calls_of_kind(trace, CallKind.INIT))
    setup = Collectives(
        call=init,
        operation=np.full(len(init), Operation.SETUP),
        communicator=np.full(len(init), world),
    )
    every = Collectives.concatenate([described.replace(root=_roots(trace, described)), setup])
    every = _with_completions(trace, every.take(np.argsort(every.call, kind="stable")))
    return match_collectives(trace.replace(collectives=every), starts_mid_run=starts_mid_run)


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
    """Nothing names a non-blocking collective's wait: it is the next one without a message."""
    immediate = functions_where(
        trace, lambda name: name.startswith("MPI_I") and kind_of(name) is CallKind.COLLECTIVE
    )[trace.calls.function[rows.call]]
    done = np.where(immediate, NONE, rows.call)
    if immediate.any():
        waits = functions_where(trace, lambda name: name.startswith("MPI_Wait"))
        is_wait = waits[trace.calls.function]
        is_free = np.append(is_wait, False)
        is_free[trace.messages.recv_call] = False
        started = rows.call[immediate]
        done[immediate] = _oldest_first(trace, started, np.flatnonzero(is_free))
    return rows.replace(done_call=done, flags=immediate * CollectiveFlag.NONBLOCKING.value)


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
