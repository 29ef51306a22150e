"""A particle step with known phases, for clustering and folding.

    mpiexec -n 2 python phases.py [--steps N] [--balanced]

Each step has two compute bursts. In `forces`, the last rank has three times the particles of the
first, unless --balanced shares the same particles evenly. The second burst is alike on all ranks
and has three parts with no MPI call between them. Rank 0 prints the times that it measured itself.
"""

import argparse
import json
import math
import time

import numpy as np
from mpi4py import MPI

PAIRS = 120_000  # per rank, on average
CELLS = 30_000


def forces(pairs: int) -> float:
    energy = 0.0
    for pair in range(pairs):
        energy += 1.0 / (1.0 + pair * 0.5)
    return energy


def advance() -> float:
    position = 0.0
    for _ in range(2 * CELLS):
        position = 0.999 * position + 0.001
    return position


def collide() -> float:
    speed = 0.0
    for cell in range(CELLS):
        speed += math.sin(cell) * math.cos(cell)
    return speed


def tally() -> float:
    total = 0
    for cell in range(CELLS):
        total += cell & 7
    return total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--balanced", action="store_true")
    options = parser.parse_args()
    comm = MPI.COMM_WORLD
    loads = np.ones(comm.size) if options.balanced else np.linspace(1, 3, comm.size)
    pairs = round(PAIRS * loads[comm.rank] / loads.mean())
    parts = (advance, collide, tally)
    total, moments = np.zeros(1), np.zeros((options.steps, len(parts) + 1))
    comm.Barrier()
    start = time.perf_counter()
    for step in range(options.steps):
        comm.Allreduce(np.array([forces(pairs)]), total)
        moments[step, 0] = time.thread_time()
        for index, part in enumerate(parts, 1):
            part()
            moments[step, index] = time.thread_time()
        comm.Barrier()
    loop_s = time.perf_counter() - start
    elapsed = moments[:, 1:] - moments[:, :1]
    ends = np.median(elapsed / elapsed[:, -1:], axis=0)
    if comm.rank == 0:
        part_ends = {part.__name__: end for part, end in zip(parts, ends, strict=True)}
        print(json.dumps({"loop_s": loop_s, "part_ends": part_ends}))


if __name__ == "__main__":
    main()
