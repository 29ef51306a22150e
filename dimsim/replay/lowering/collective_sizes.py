"""The size that a collective's algorithm works with, from the bytes that its members recorded."""

from typing import NamedTuple

import numpy as np

from dimsim.replay.lowering.instances import Instances
from dimsim.trace import NONE, Operation, Trace
from dimsim.trace.table import Column

_PER_PEER = (Operation.ALLTOALLV, Operation.ALLTOALLW)


class Sizes(NamedTuple):
    common: Column  # for each instance: the vector, or the mean block
    largest: Column  # for each instance: the largest block
    own: Column  # for each row: its own block, where blocks differ
    first_peer: Column  # for each row: its place in the next two, or NONE
    peers: Column
    peer_ranks: Column
    peer_bytes: Column


def collective_sizes(trace: Trace, instances: Instances) -> Sizes:
    rows, members = trace.collectives, np.maximum(instances.present, 1)
    count = members[rows.instance]

    def is_one_of(*operations: Operation) -> Column:
        return np.isin(rows.operation, operations, kind="table")

    def most(values: Column) -> Column:
        largest = np.zeros(len(members))
        np.maximum.at(largest, rows.instance, values)
        return largest

    sent, received = rows.sent.astype(float), rows.received.astype(float)
    own = np.select(
        [
            is_one_of(Operation.BARRIER, Operation.SETUP),
            is_one_of(Operation.GATHER, Operation.GATHERV),
            is_one_of(Operation.SCATTER, Operation.SCATTERV),
            is_one_of(Operation.ALLGATHER, Operation.ALLGATHERV, Operation.ALLTOALL),
            is_one_of(*_PER_PEER),
        ],
        # With MPI_IN_PLACE, some tracers record that nothing was sent.
        [
            0.0,
            sent,
            received,
            np.where(most(sent)[rows.instance], sent, received / count),
            sent / count,
        ],
        np.maximum(sent, received),
    )
    uneven = is_one_of(Operation.GATHERV, Operation.ALLGATHERV, *_PER_PEER)
    mean = np.bincount(rows.instance, own) / members
    common, largest = np.where(uneven[instances.any_row], mean, most(own)), most(own)

    # What a Scatterv's root sends to each member is what that member received.
    root_row = instances.root_row[rows.instance]
    dealt = np.flatnonzero(is_one_of(Operation.SCATTERV) & (root_row >= 0))
    sender = np.concatenate([trace.peer_bytes.collective, root_row[dealt]])
    peer = np.concatenate([trace.peer_bytes.peer, instances.rank[dealt]])
    size = np.concatenate([trace.peer_bytes.bytes, rows.received[dealt]])
    order = np.lexsort((peer, sender))
    np.maximum.at(largest, rows.instance[sender], size.astype(float))
    peers = np.bincount(sender, minlength=len(rows))
    return Sizes(
        common,
        largest,
        np.where(uneven, own, common[rows.instance]),
        np.where(peers > 0, np.cumsum(peers) - peers, NONE),
        peers,
        peer[order].astype(np.int32),
        size[order],
    )
