"""One iterative solver, with a choice of planted faults for `dimsim explain` to find.

    dimsim trace -n 4 -o run -- python faults.py imbalance|chain|bandwidth|none [STEPS]

imbalance  the last rank has twice the first one's cells to assemble
chain      each rank relaxes only once the rank before it has finished and sent its edge
bandwidth  ranks exchange their whole 4 MB state where one edge would do
"""

import sys

import numpy as np
from dimsim_trace import region
from mpi4py import MPI

FAULTS = ("imbalance", "chain", "bandwidth", "none")
CELLS = 100_000
EDGE, WHOLE_STATE = 128, 500_000  # doubles


def compute(cells: np.ndarray, passes: int) -> None:
    for _ in range(passes):
        np.sin(cells, out=cells)


def exchange(comm: MPI.Comm, outgoing: np.ndarray, incoming: np.ndarray) -> None:
    left, right = (comm.rank - 1) % comm.size, (comm.rank + 1) % comm.size
    comm.Sendrecv(outgoing, dest=right, recvbuf=incoming, source=left)
    comm.Sendrecv(outgoing, dest=left, recvbuf=incoming, source=right)


def relax(comm: MPI.Comm, cells: np.ndarray, in_turn: bool) -> None:
    if in_turn and comm.rank > 0:
        comm.Recv(cells[:EDGE], source=comm.rank - 1)
    with region("relax"):
        compute(cells, passes=2)
    if in_turn and comm.rank < comm.size - 1:
        comm.Send(cells[-EDGE:], dest=comm.rank + 1)


def main(fault: str, steps: int) -> None:
    comm = MPI.COMM_WORLD
    # The same total as without the fault, spread from 2/3 to 4/3 of the mean.
    load = np.linspace(2 / 3, 4 / 3, comm.size)[comm.rank] if comm.size > 1 else 1
    assembled = np.ones(round(CELLS * (load if fault == "imbalance" else 1)))
    cells, residual = np.ones(CELLS), np.zeros(1)
    outgoing, incoming = np.ones((2, WHOLE_STATE if fault == "bandwidth" else EDGE))
    for _ in range(steps):
        with region("assemble"):
            compute(assembled, passes=6)
        exchange(comm, outgoing, incoming)
        relax(comm, cells, in_turn=fault == "chain")
        comm.Allreduce(cells[:1], residual)


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in FAULTS:
        sys.exit(__doc__)
    main(sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 50)
