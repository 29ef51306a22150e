"""Pair sends with receives, and collective calls with each other, in MPI's order."""

from dataclasses import dataclass

import numpy as np

from dimsim.trace._matching import pair_in_order
from dimsim.trace.checks import describe_collective
from dimsim.trace.model import Trace
from dimsim.trace.table import Column, Table, column
from dimsim.trace.tables import NONE, Collectives, MessageFlag, Messages

_LARGEST_SHIFT = 3
_CALLS_COMPARED = 64


@dataclass(frozen=True, eq=False, kw_only=True)
class Halves(Table):
    """One side of some messages, in the order in which each rank started or posted them."""

    sender: Column = column(np.int32)  # world ranks; for a wildcard receive, the real sender
    receiver: Column = column(np.int32)
    communicator: Column = column(np.int32)
    tag: Column = column(np.int32)
    bytes: Column = column(np.int64)
    call: Column = column(np.int32)  # started the send, or posted the receive
    done_call: Column = column(np.int32, NONE)
    probe_call: Column = column(np.int32, NONE)
    flags: Column = column(np.uint8)

    @property
    def keys(self) -> tuple[Column, Column, Column, Column]:
        return self.sender, self.receiver, self.communicator, self.tag


def match_messages(sends: Halves, receives: Halves) -> Messages:
    """A row per receive, in the order given, then a row per send that nobody received."""
    send = pair_in_order(sends.keys, receives.keys)
    found = send >= 0
    everything_found = bool(found.all())

    def of_send(values: Column, otherwise: Column | int) -> Column:
        if everything_found:
            return values[send]
        return np.where(found, np.append(values, 0)[send], otherwise)

    received = Messages(
        sender=receives.sender,
        receiver=receives.receiver,
        tag=receives.tag,
        communicator=receives.communicator,
        bytes=of_send(sends.bytes, receives.bytes),
        send_call=of_send(sends.call, NONE),
        send_done_call=of_send(sends.done_call, NONE),
        post_call=receives.call,
        recv_call=receives.done_call,
        probe_call=receives.probe_call,
        flags=of_send(sends.flags, 0) | receives.flags,
    )
    if np.count_nonzero(found) == len(sends):
        return received
    left_over = np.ones(len(sends), bool)
    left_over[send[found]] = False
    lost = sends.take(left_over)
    unreceived = Messages(
        sender=lost.sender,
        receiver=lost.receiver,
        tag=lost.tag,
        communicator=lost.communicator,
        bytes=lost.bytes,
        send_call=lost.call,
        send_done_call=lost.done_call,
        flags=lost.flags,
    )
    return Messages.concatenate([received, unreceived])


def match_collectives(trace: Trace, *, starts_mid_run: bool = False) -> Trace:
    """Numbers the instances: the k-th call on a communicator meets each other member's k-th.

    A root that only its own row names is copied to the others. A cut can start between two
    members' calls of one instance; `starts_mid_run` lines the members up by time first.
    """
    rows = trace.collectives
    if not len(rows):
        return trace
    location = trace.calls.location[rows.call]
    rank = trace.locations.rank[location]
    member = rows.communicator.astype(np.int64) * trace.ranks + rank
    if location.max() >= trace.ranks:
        order = np.lexsort((trace.calls.begin[rows.call], member))
    else:
        order = np.argsort(member, kind="stable")
    starts = np.flatnonzero(np.diff(member[order], prepend=-1))
    counts = np.diff(starts, append=len(order))
    communicator = rows.communicator[order[starts]]
    first_turn = np.zeros(len(starts), np.int64)
    if starts_mid_run:
        first_turn = _first_turns(trace, np.split(order, starts[1:]), communicator)

    instances = np.zeros(len(trace.communicators), np.int64)
    np.maximum.at(instances, communicator, first_turn + counts)
    first_instance = (np.cumsum(instances) - instances)[communicator] + first_turn
    instance = np.empty(len(rows), np.int32)
    instance[order] = np.repeat(first_instance - starts, counts) + np.arange(len(order))

    root = np.full(instances.sum(), NONE, np.int32)
    named = rows.root >= 0
    root[instance[named]] = rows.root[named]
    disputed = np.flatnonzero(named & (rows.root != root[instance]))
    if len(disputed):
        trace = trace.with_warnings(
            f"members name different roots in {len(np.unique(instance[disputed])):,} of the "
            f"collectives; for one, {describe_collective(trace, int(disputed[0]))} names rank "
            f"{rows.root[disputed[0]]}, but a replay takes rank {root[instance[disputed[0]]]}"
        )
    return trace.replace(collectives=rows.replace(instance=instance, root=root[instance]))


def _first_turns(trace: Trace, members: list[Column], communicator: Column) -> Column:
    """How many of its communicator's instances each member made before the trace began."""
    turns = np.zeros(len(members), np.int64)
    for group in np.split(np.arange(len(members)), np.flatnonzero(np.diff(communicator)) + 1):
        reference = trace.collectives.take(members[group[0]][:_CALLS_COMPARED])
        for index in group[1:]:
            own = trace.collectives.take(members[index][:_CALLS_COMPARED])
            shifts = sorted(range(-_LARGEST_SHIFT, _LARGEST_SHIFT + 1), key=abs)
            misfits = [_misfit(trace, reference, own, shift) for shift in shifts]
            turns[index] = shifts[misfits.index(min(misfits))]
        turns[group] -= turns[group].min()
    return turns


def _misfit(
    trace: Trace, reference: Collectives, own: Collectives, shift: int
) -> tuple[float, ...]:
    """How badly `own[k]` fits `reference[k + shift]`: other operations first, then time apart."""
    mine = np.arange(max(0, -shift), min(len(own), len(reference) - shift))
    if not len(mine):
        return (np.inf, np.inf)
    different = np.mean(own.operation[mine] != reference.operation[mine + shift])
    apart = trace.calls.end[own.call[mine]] - trace.calls.end[reference.call[mine + shift]]
    return (float(different), float(np.median(np.abs(apart))))


def is_point_to_point(messages: Messages) -> Column:
    """A mask that leaves out the parts of neighbourhood collectives."""
    return (messages.flags & MessageFlag.NEIGHBOURHOOD.value) == 0
