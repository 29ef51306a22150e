"""Messages from the scanner's sends, receives and probes."""

import numpy as np

from dimsim.formats.otf2.communicators import Communicators
from dimsim.trace import NONE, MessageFlag, Messages, Trace
from dimsim.trace.matching import Halves, match_messages
from dimsim.trace.mpi import functions_where
from dimsim.trace.table import Column


def messages_of(trace: Trace, rows: dict[str, Column], communicators: Communicators) -> Messages:
    sends = _halves(trace, rows["sends"], communicators, sending=True)
    receives = _halves(trace, rows["receives"], communicators, sending=False)
    if rows["probes"].size and len(receives):
        communicator, peer, tag, call = rows["probes"]
        as_receives = np.array([communicator, peer, tag, 0 * call, call, call, call])
        probes = _halves(trace, as_receives, communicators, sending=False)
        receives = _with_probes(trace, receives, probes)
    flags = np.zeros(len(trace.function_names), np.uint8)
    for flag, stem in ((MessageFlag.SYNCHRONOUS, "ssend"), (MessageFlag.BUFFERED, "bsend")):
        flags[functions_where(trace, (f"MPI_{stem.title()}", f"MPI_I{stem}").__contains__)] = flag
    return match_messages(sends.replace(flags=flags[trace.calls.function[sends.call]]), receives)


def _halves(trace: Trace, rows: Column, communicators: Communicators, *, sending: bool) -> Halves:
    """Leaves out cancelled requests, receives that never completed, and MPI_PROC_NULL."""
    reference, peer, tag, size, call, done_call, probe_call = rows[:, rows[0] >= 0]
    location = trace.calls.location[call]
    own = trace.locations.rank[location]
    communicator, other = communicators.resolve(reference, own, peer)
    halves = Halves(
        sender=own if sending else other,
        receiver=other if sending else own,
        communicator=communicator,
        tag=tag,
        bytes=size,
        call=call,
        done_call=done_call,
        probe_call=probe_call,
    )
    kept = np.flatnonzero(other != NONE)
    if (location >= trace.ranks).any():  # a rank's threads share its order
        kept = kept[np.argsort(trace.calls.begin[call[kept]], kind="stable")]
    return halves.take(kept)


def _with_probes(trace: Trace, receives: Halves, probes: Halves) -> Halves:
    """A probe found the message of the next receive that is posted with its envelope."""
    both = Halves.concatenate([probes, receives])
    order = np.lexsort((both.call, trace.calls.begin[both.call], *both.keys))
    place = np.where(order >= len(probes), np.arange(len(order)), len(order) - 1)
    following = order[np.minimum.accumulate(place[::-1])[::-1]]
    found = (order < len(probes)) & (following >= len(probes))
    for key in both.keys:
        found &= key[order] == key[following]
    receive, first = np.unique(following[found] - len(probes), return_index=True)
    probe_call = receives.probe_call.copy()
    probe_call[receive] = both.call[order[found][first]]
    return receives.replace(probe_call=probe_call)
