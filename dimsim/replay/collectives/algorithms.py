"""The algorithms, for n members of which member 0 is the root.

A share of 1 is the whole vector for Bcast and the reductions, and one member's block for the rest.
"""

from collections.abc import Callable

import numpy as np

from dimsim.replay.collectives.rounds import Pairs, Round, Shifts, among, reversed_rounds
from dimsim.trace import Operation
from dimsim.trace.table import Column

Algorithm = Callable[[int], list[Round]]

_MESSAGES_IN_FLIGHT = 32  # MPICH's throttle for a scattered all-to-all


def _powers_of_two(below: int) -> list[int]:
    return [1 << bit for bit in range((below - 1).bit_length())]


def _shift(distance: int, share: float = 1.0, combines: bool = False) -> Round:
    return Shifts(range(distance, distance + 1), share, combines)


def _binomial_down(n: int, share: Callable[[Column], Column | float]) -> list[Round]:
    """`share` is given the number of members in each receiver's subtree."""
    rounds: list[Round] = []
    for distance in reversed(_powers_of_two(n)):
        receivers = np.arange(distance, n, 2 * distance)
        rounds.append(
            Pairs(receivers - distance, receivers, share(np.minimum(distance, n - receivers)))
        )
    return rounds


def binomial_bcast(n: int) -> list[Round]:
    return _binomial_down(n, lambda _: 1.0)


def binomial_reduce(n: int) -> list[Round]:
    return reversed_rounds(binomial_bcast(n), combines=True)


def binomial_scatter(n: int, block: float = 1.0) -> list[Round]:
    return _binomial_down(n, lambda subtree: subtree * block)


def linear_down(n: int) -> list[Round]:
    return [Pairs(np.array([0]), np.array([member])) for member in range(1, n)]


def linear_up(n: int, combines: bool = False) -> list[Round]:
    return reversed_rounds(linear_down(n)[::-1], combines)


def dissemination(n: int) -> list[Round]:
    return [_shift(distance) for distance in _powers_of_two(n)]


def ring(n: int, block: float = 1.0, combines: bool = False) -> list[Round]:
    return [_shift(1, block, combines)] * (n - 1)


def pairwise(n: int, block: float = 1.0, combines: bool = False) -> list[Round]:
    return [_shift(distance, block, combines) for distance in range(1, n)]


def scattered(n: int) -> list[Round]:
    starts = range(1, n, _MESSAGES_IN_FLIGHT)
    return [Shifts(range(start, min(start + _MESSAGES_IN_FLIGHT, n))) for start in starts]


def bruck_allgather(n: int, block: float = 1.0) -> list[Round]:
    return [_shift(n - held, min(held, n - held) * block) for held in _powers_of_two(n)]


def bruck_alltoall(n: int) -> list[Round]:
    """Round k forwards the blocks whose distance has bit k set."""
    return [_shift(bit, float(np.count_nonzero(np.arange(n) & bit))) for bit in _powers_of_two(n)]


def _butterfly(n: int, share: Callable[[int], float], combines: bool) -> list[Round]:
    """For a power of two: exchanges with the partner 1, 2, 4 ... away."""
    everyone = np.arange(n)
    return [Pairs(everyone, everyone ^ bit, share(bit), combines) for bit in _powers_of_two(n)]


def _on_a_power_of_two(n: int, inner: Algorithm, share_back: float | None) -> list[Round]:
    """The surplus members hand their vector to a neighbour, and may get a result back."""
    surplus = n - (1 << (n.bit_length() - 1))
    if not surplus:
        return inner(n)
    leavers = np.arange(1, 2 * surplus, 2)
    middle = among(np.delete(np.arange(n), leavers), inner(n - surplus))
    back = [] if share_back is None else [Pairs(leavers - 1, leavers, share_back)]
    return [Pairs(leavers, leavers - 1, 1.0, combines=True), *middle, *back]


def _halving(n: int) -> list[Round]:
    return _butterfly(n, lambda bit: 0.5 / bit, combines=True)


def recursive_doubling(n: int) -> list[Round]:
    return _on_a_power_of_two(n, lambda n: _butterfly(n, lambda _: 1.0, combines=True), 1.0)


def doubling_allgather(n: int, block: float = 1.0) -> list[Round]:
    """Libraries fall back on Bruck's when n is no power of two."""
    if n & (n - 1):
        return bruck_allgather(n, block)
    return _butterfly(n, lambda bit: bit * block, combines=False)


def rabenseifner_allreduce(n: int) -> list[Round]:
    return _on_a_power_of_two(n, lambda n: _halving(n) + reversed_rounds(_halving(n)), 1.0)


def rabenseifner_reduce(n: int) -> list[Round]:
    def scatter_then_gather(n: int) -> list[Round]:
        return _halving(n) + reversed_rounds(binomial_scatter(n, 1 / n))

    return _on_a_power_of_two(n, scatter_then_gather, None)


def doubling_scan(n: int) -> list[Round]:
    return [Pairs(np.arange(n - d), np.arange(d, n), combines=True) for d in _powers_of_two(n)]


def linear_scan(n: int) -> list[Round]:
    return [Pairs(np.array([at]), np.array([at + 1]), combines=True) for at in range(n - 1)]


_ALLGATHER: dict[str, Algorithm] = {
    "recursive_doubling": doubling_allgather,
    "bruck": bruck_allgather,
    "ring": ring,
}
_ALLTOALLV: dict[str, Algorithm] = {"pairwise": pairwise, "scattered": scattered}
_REDUCE_SCATTER: dict[str, Algorithm] = {
    "recursive_halving": lambda n: _on_a_power_of_two(n, _halving, 1 / n),
    "pairwise": lambda n: pairwise(n, 1 / n, combines=True),
    "ring": lambda n: ring(n, 1 / n, combines=True),
}
_SCAN: dict[str, Algorithm] = {"recursive_doubling": doubling_scan, "linear": linear_scan}

ALGORITHMS: dict[Operation, dict[str, Algorithm]] = {
    Operation.BARRIER: {"dissemination": dissemination, "recursive_doubling": recursive_doubling},
    Operation.BCAST: {
        "binomial": binomial_bcast,
        "linear": linear_down,
        "scatter_doubling": lambda n: binomial_scatter(n, 1 / n) + doubling_allgather(n, 1 / n),
        "scatter_ring": lambda n: binomial_scatter(n, 1 / n) + ring(n, 1 / n),
    },
    Operation.GATHER: {
        "binomial": lambda n: reversed_rounds(binomial_scatter(n)),
        "linear": linear_up,
    },
    Operation.GATHERV: {"linear": linear_up},
    Operation.SCATTER: {"binomial": binomial_scatter, "linear": linear_down},
    Operation.SCATTERV: {"linear": linear_down},
    Operation.ALLGATHER: _ALLGATHER,
    Operation.ALLGATHERV: _ALLGATHER,
    Operation.ALLTOALL: {**_ALLTOALLV, "bruck": bruck_alltoall},
    Operation.ALLTOALLV: _ALLTOALLV,
    Operation.ALLTOALLW: _ALLTOALLV,
    Operation.REDUCE: {
        "binomial": binomial_reduce,
        "linear": lambda n: linear_up(n, combines=True),
        "rabenseifner": rabenseifner_reduce,
    },
    Operation.ALLREDUCE: {
        "recursive_doubling": recursive_doubling,
        "rabenseifner": rabenseifner_allreduce,
        "ring": lambda n: ring(n, 1 / n, combines=True) + ring(n, 1 / n),
        "binomial": lambda n: binomial_reduce(n) + binomial_bcast(n),
    },
    Operation.REDUCE_SCATTER: _REDUCE_SCATTER,
    Operation.REDUCE_SCATTER_BLOCK: _REDUCE_SCATTER,
    Operation.SCAN: _SCAN,
    Operation.EXSCAN: _SCAN,
}
