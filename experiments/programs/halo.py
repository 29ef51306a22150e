"""Heat spreading round a ring of ranks: an ordinary mpi4py program that knows nothing of dimsim.

    mpiexec -n 4 python halo.py [STEPS]

The grid is the same on any number of ranks. In each step every rank sends one row to each of its
two neighbours, so P ranks send 2 * P * STEPS messages of 8 * COLUMNS bytes. Every tenth step ends
with an Allreduce. Later ranks hold a few more rows, which leaves some imbalance to find.
"""

import sys

import numpy as np
from mpi4py import MPI

ROWS, COLUMNS = 1024, 2048
STEPS = int(sys.argv[1]) if len(sys.argv) > 1 else 200
IMBALANCE = 0.2


def own_rows(rank: int, ranks: int) -> int:
    weights = 1 + IMBALANCE * np.linspace(0, 1, ranks)
    return max(1, round(ROWS * weights[rank] / weights.sum()))


def exchange(comm: MPI.Comm, grid: np.ndarray) -> None:
    above, below = (comm.rank - 1) % comm.size, (comm.rank + 1) % comm.size
    requests = [
        comm.Irecv(grid[0], source=above, tag=0),
        comm.Irecv(grid[-1], source=below, tag=1),
        comm.Isend(grid[-2], dest=below, tag=0),
        comm.Isend(grid[1], dest=above, tag=1),
    ]
    MPI.Request.Waitall(requests)


def relax(old: np.ndarray, new: np.ndarray) -> None:
    inner = new[1:-1, 1:-1]
    np.add(old[:-2, 1:-1], old[2:, 1:-1], out=inner)
    inner += old[1:-1, :-2]
    inner += old[1:-1, 2:]
    inner *= 0.25


def main() -> None:
    comm = MPI.COMM_WORLD
    grid = np.full((own_rows(comm.rank, comm.size) + 2, COLUMNS), 1.0)
    grid[:, 0] = 100.0
    spare, heat = grid.copy(), np.zeros(1)
    for step in range(1, STEPS + 1):
        exchange(comm, grid)
        relax(grid, spare)
        grid, spare = spare, grid
        if step % 10 == 0:
            comm.Allreduce(np.array([grid[1:-1].sum()]), heat)
    if comm.rank == 0:
        print(f"heat after {STEPS} steps on {comm.size} ranks: {heat[0]:.6g}")


if __name__ == "__main__":
    main()
