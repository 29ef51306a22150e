"""A Jacobi stencil on a ring of ranks, in NumPy and in two ports to CuPy.

    mpiexec -n 4 python stencil.py numpy|resident|copying ROWS STEPS [ROUNDS]

`resident` keeps the grid on the GPU and copies only its edges; `copying` sends all of it there and
back in each step. Rank 0 prints, as JSON, the time of each round of STEPS steps and a checksum.
"""

import json
import sys
from collections.abc import Callable

import numpy as np
from dimsim_trace import region
from mpi4py import MPI

COLUMNS = 8192
WARM_UP_STEPS = 2
KERNEL = """
extern "C" __global__ void relax(const double* old, double* next, int rows, int columns) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y + 1;
    if (x < 1 || x >= columns - 1 || y > rows) return;
    size_t at = (size_t)y * columns + x;
    next[at] = (old[at - columns] + old[at + columns] + old[at - 1] + old[at + 1]) * 0.25;
}
"""


def initial(rows: int, allocate: Callable = np.empty) -> np.ndarray:
    grid = allocate((rows + 2, COLUMNS))
    grid[:] = 1.0 + MPI.COMM_WORLD.rank
    grid[:, 0] = 100.0
    return grid


class InNumpy:
    """Of `edges`, the first and last row are received, and their neighbours are sent."""

    def __init__(self, rows: int) -> None:
        self.edges, self.spare = initial(rows), initial(rows)

    def relax(self) -> None:
        old, inner = self.edges, self.spare[1:-1, 1:-1]
        np.add(old[:-2, 1:-1], old[2:, 1:-1], out=inner)
        inner += old[1:-1, :-2]
        inner += old[1:-1, 2:]
        inner *= 0.25
        self.edges, self.spare = self.spare, old


class Resident:
    def __init__(self, rows: int, rows_on_host: int = 2) -> None:
        import cupy
        import cupyx

        self.edges = initial(rows_on_host, cupyx.empty_pinned)
        self.grid, self.spare = initial(rows, cupy.empty), initial(rows, cupy.empty)
        self.kernel = cupy.RawKernel(KERNEL, "relax")
        self.blocks = COLUMNS // 64, -(-rows // 4)
        self.shape = np.int32(rows), np.int32(COLUMNS)

    def launch(self) -> None:
        self.kernel(self.blocks, (64, 4), (self.grid, self.spare, *self.shape))
        self.grid, self.spare = self.spare, self.grid

    def relax(self) -> None:
        self.grid[0].set(self.edges[0])
        self.grid[-1].set(self.edges[-1])
        self.launch()
        self.grid[1].get(out=self.edges[1])
        self.grid[-2].get(out=self.edges[-2])


class Copying(Resident):
    def __init__(self, rows: int) -> None:
        super().__init__(rows, rows_on_host=rows)

    def relax(self) -> None:
        self.grid.set(self.edges)
        self.launch()
        self.grid.get(out=self.edges)


def exchange(comm: MPI.Comm, edges: np.ndarray) -> None:
    above, below = (comm.rank - 1) % comm.size, (comm.rank + 1) % comm.size
    comm.Sendrecv(edges[1], above, recvbuf=edges[-1], source=below)
    comm.Sendrecv(edges[-2], below, recvbuf=edges[0], source=above)


def main(version: str, rows: str, steps: str, rounds: str = "1") -> None:
    comm = MPI.COMM_WORLD
    solver = {"numpy": InNumpy, "resident": Resident, "copying": Copying}[version](
        int(rows) // comm.size
    )
    relaxing, heat, times = region("relax"), np.zeros(1), []

    def run(count: int) -> None:
        for step in range(1, count + 1):
            exchange(comm, solver.edges)
            with relaxing:
                solver.relax()
            if step % 10 == 0:
                comm.Allreduce(solver.edges[1].sum(keepdims=True), heat)
        comm.Barrier()

    run(WARM_UP_STEPS)
    for _ in range(int(rounds)):
        start = MPI.Wtime()
        with region("steps"):
            run(int(steps))
        times.append((MPI.Wtime() - start, heat[0]))
    if comm.rank == 0:
        print(json.dumps({"seconds": [time for time, _ in times], "heat": times[0][1]}))


if __name__ == "__main__":
    main(*sys.argv[1:])
