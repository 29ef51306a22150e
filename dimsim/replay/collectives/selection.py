"""Which algorithm a library takes, by operation, number of members and size in bytes."""

from collections.abc import Callable

from dimsim.errors import InputError, suggestion
from dimsim.machine.hardware import Collectives
from dimsim.replay.collectives.algorithms import ALGORITHMS
from dimsim.trace import Operation

TWO_LEVEL = "two_level"
HAS_TWO_LEVELS = (Operation.BARRIER, Operation.BCAST, Operation.REDUCE, Operation.ALLREDUCE)

_KIB = 1024
Rule = Callable[[int, float], str]


def _is_power_of_two(n: int) -> bool:
    return n & (n - 1) == 0


def _always(name: str) -> Rule:
    return lambda n, size: name


def _mpich_bcast(n: int, size: float) -> str:
    if size < 12 * _KIB or n < 8:
        return "binomial"
    return "scatter_doubling" if size < 512 * _KIB and _is_power_of_two(n) else "scatter_ring"


def _mpich_allgather(n: int, block: float) -> str:
    if n * block < 512 * _KIB and _is_power_of_two(n):
        return "recursive_doubling"
    return "bruck" if n * block < 80 * _KIB else "ring"


def _mpich_alltoall(n: int, block: float) -> str:
    if block <= 256 and n >= 8:
        return "bruck"
    return "scattered" if block <= 32 * _KIB else "pairwise"


def _mpich_reduce_scatter(n: int, size: float) -> str:
    return "recursive_halving" if size < 512 * _KIB else "pairwise"


_MPICH: dict[Operation, Rule] = {
    Operation.BARRIER: _always("dissemination"),
    Operation.BCAST: _mpich_bcast,
    Operation.GATHER: _always("binomial"),
    Operation.GATHERV: _always("linear"),
    Operation.SCATTER: _always("binomial"),
    Operation.SCATTERV: _always("linear"),
    Operation.ALLGATHER: _mpich_allgather,
    Operation.ALLGATHERV: _mpich_allgather,
    Operation.ALLTOALL: _mpich_alltoall,
    Operation.ALLTOALLV: _always("scattered"),
    Operation.ALLTOALLW: _always("scattered"),
    Operation.REDUCE: lambda n, size: "binomial" if size <= 2 * _KIB else "rabenseifner",
    Operation.ALLREDUCE: lambda n, size: (
        "recursive_doubling" if size <= 2 * _KIB else "rabenseifner"
    ),
    Operation.REDUCE_SCATTER: _mpich_reduce_scatter,
    Operation.REDUCE_SCATTER_BLOCK: _mpich_reduce_scatter,
    Operation.SCAN: _always("recursive_doubling"),
    Operation.EXSCAN: _always("recursive_doubling"),
}


def _openmpi_bcast(n: int, size: float) -> str:
    if 8 <= n < 16 and size >= 32 * _KIB:
        return "linear"
    large = (16 <= n < 32 and size >= 1024 * _KIB) or (n >= 1024 and size >= 512 * _KIB)
    return "scatter_doubling" if large else "binomial"


def _openmpi_allreduce(n: int, size: float) -> str:
    if n < 4 and 16 * _KIB <= size < 256 * _KIB:
        return "ring"
    small = 16 * _KIB if n < 4 or n >= 256 else 8 * _KIB if n < 64 else 256 * _KIB
    return "recursive_doubling" if size < small else "rabenseifner"


def _openmpi_alltoall(n: int, block: float) -> str:
    if n >= 16 and block < (512 if n < 64 else _KIB):
        return "bruck"
    return "pairwise" if n == 2 or (n >= 64 and block >= 256 * _KIB) else "scattered"


def _openmpi_reduce_scatter(n: int, size: float) -> str:
    return "ring" if n < 4 or (n < 64 and size >= 256 * _KIB) else "recursive_halving"


# The main lines of the tuned component's fixed tables, whose many narrow exceptions are left out.
_OPENMPI: dict[Operation, Rule] = _MPICH | {
    Operation.BARRIER: lambda n, size: "recursive_doubling" if n < 64 else "dissemination",
    Operation.BCAST: _openmpi_bcast,
    Operation.GATHER: lambda n, block: "linear" if n < 8 and block >= 32 * _KIB else "binomial",
    Operation.SCATTER: lambda n, block: (
        "binomial" if n >= 4 and block < (16 * _KIB if n < 32 else 512) else "linear"
    ),
    Operation.ALLGATHER: lambda n, block: (
        "recursive_doubling" if n < 32 or block < _KIB else "ring"
    ),
    Operation.ALLGATHERV: lambda n, block: (
        "bruck" if block < (256 * _KIB if n < 32 else 4 * _KIB) else "ring"
    ),
    Operation.ALLTOALL: _openmpi_alltoall,
    Operation.REDUCE: _always("binomial"),
    Operation.ALLREDUCE: _openmpi_allreduce,
    Operation.REDUCE_SCATTER: _openmpi_reduce_scatter,
    Operation.REDUCE_SCATTER_BLOCK: _always("recursive_halving"),
    Operation.SCAN: _always("linear"),
    Operation.EXSCAN: _always("linear"),
}


def library_choice(library: str, operation: Operation, members: int, size: float) -> str:
    return (_MPICH if library == "mpich" else _OPENMPI)[operation](members, size)


def choose(settings: Collectives, operation: Operation, members: int, size: float) -> str:
    """The machine's own choice, or its library's. Only MPICH is node-aware unless told to be."""
    named = settings.algorithms.get(operation.name.lower())
    if named is None and settings.library == "mpich" and operation in HAS_TWO_LEVELS:
        return TWO_LEVEL
    return named or library_choice(settings.library, operation, members, size)


def check_algorithms(settings: Collectives) -> None:
    for name, algorithm in settings.algorithms.items():
        operation = Operation[name.upper()]
        known = [*ALGORITHMS[operation], *[TWO_LEVEL] * (operation in HAS_TWO_LEVELS)]
        if algorithm not in known:
            raise InputError(
                f"collectives.algorithms.{name}: there is no {algorithm!r}; "
                + suggestion(algorithm, known)
            )
