"""Node-aware collectives: one leader a node talks across the network for the others."""

from collections.abc import Callable

import numpy as np

from dimsim.replay.collectives.algorithms import Algorithm, binomial_bcast, binomial_reduce
from dimsim.replay.collectives.rounds import Pairs, Round, among
from dimsim.trace import Operation
from dimsim.trace.table import Column


def two_level(operation: Operation, node: Column, across: Algorithm) -> list[Round]:
    """`node` is each member's. A node's first member leads it, so the root is a leader."""
    order = np.argsort(node, kind="stable")
    starts = np.flatnonzero(np.diff(node[order], prepend=-1))
    sizes = np.diff(starts, append=len(node))
    leaders = np.sort(order[starts])

    def inside(algorithm: Callable[[int], list[Round]]) -> list[Round]:
        rounds: list[Round] = []
        for size in np.unique(sizes).tolist():
            first = starts[sizes == size, None]
            rounds += [
                own._replace(
                    senders=order[first + own.senders].ravel(),
                    receivers=order[first + own.receivers].ravel(),
                )
                for own in algorithm(size)
                if isinstance(own, Pairs)
            ]
        return rounds

    up = [] if operation is Operation.BCAST else inside(binomial_reduce)
    down = [] if operation is Operation.REDUCE else inside(binomial_bcast)
    return up + among(leaders, across(len(leaders))) + down
