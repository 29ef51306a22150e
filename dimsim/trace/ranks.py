"""Some ranks of a run as a trace of their own."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from dimsim.errors import InputError
from dimsim.trace.model import Trace
from dimsim.trace.table import Column
from dimsim.trace.tables import NONE, Operation
from dimsim.trace.window import keep_calls

LOST_PARTNERS = "the ranks that were cut out communicate with those that are left"
_LOCATED = ("bursts", "overheads", "regions", "device_work", "events", "samples")


def new_ranks(kept: Iterable[int], ranks: int) -> Column:
    """Each rank's new number, NONE if it goes; the spare last entry keeps NONE as it is."""
    chosen = sorted(set(kept))
    if not chosen or chosen[0] < 0 or chosen[-1] >= ranks:
        wrong = f"there is no rank {max(chosen, key=abs)}" if chosen else "no rank is chosen"
        raise InputError(f"{wrong}: the trace has ranks 0 to {ranks - 1}")
    numbers = np.full(ranks + 1, NONE, np.int32)
    numbers[chosen] = np.arange(len(chosen))
    return numbers


def keep_ranks(trace: Trace, ranks: Iterable[int]) -> Trace:
    """They are numbered from 0 again; `metadata["original_ranks"]` has the old numbers."""
    new_rank = new_ranks(ranks, trace.ranks)
    stays = new_rank[trace.locations.rank] != NONE
    if stays.all():
        return trace
    new_location = np.cumsum(stays) - 1
    trace = keep_calls(trace, np.flatnonzero(stays[trace.calls.location]))
    rows = {name: stays[getattr(trace, name).location] for name in ("calls", *_LOCATED)}
    changes: dict[str, Any] = {}
    for name, kept in rows.items():
        table = getattr(trace, name).take(kept)
        changes[name] = table.replace(location=new_location[table.location])

    messages, collectives, peers = trace.messages, trace.collectives, trace.peer_bytes
    messages = messages.replace(
        sender=new_rank[messages.sender], receiver=new_rank[messages.receiver]
    )
    inside = (messages.sender != NONE) & (messages.receiver != NONE)
    members = [new_rank[own] for own in trace.communicators]
    shrunk = np.array([NONE in own for own in members], bool)[collectives.communicator]
    crossing = not inside.all() or (shrunk & (collectives.operation != Operation.SETUP)).any()
    locations = trace.locations.take(stays)
    return trace.replace(
        **changes,
        ranks=int(new_rank.max()) + 1,
        locations=locations.replace(rank=new_rank[locations.rank]),
        counters={name: own[rows["bursts"]] for name, own in trace.counters.items()},
        sample_counters={name: own[rows["samples"]] for name, own in trace.sample_counters.items()},
        messages=messages.take(inside),
        communicators=tuple(own[own != NONE] for own in members),
        collectives=collectives.replace(root=new_rank[collectives.root]),
        peer_bytes=peers.replace(peer=new_rank[peers.peer]).take(new_rank[peers.peer] != NONE),
        not_replayable=trace.not_replayable or (LOST_PARTNERS if crossing else ""),
        metadata=with_original_ranks(dict(trace.metadata), new_rank),
    )


def with_original_ranks(metadata: dict[str, Any], new_rank: Column) -> dict[str, Any]:
    kept = np.flatnonzero(new_rank != NONE).tolist()
    earlier = metadata.get("original_ranks")
    if isinstance(earlier, list) and len(earlier) == len(new_rank) - 1:
        kept = [earlier[rank] for rank in kept]
    return {**metadata, "original_ranks": kept}
