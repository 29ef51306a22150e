"""Prints the nanoseconds that an mpi4py call takes in loops that do nothing else, on one rank."""

from collections.abc import Callable

from mpi4py import MPI

BATCHES, ROUNDS = 8, 20_000  # a batch is long enough to hold its share of flushes
comm, outgoing, incoming = MPI.COMM_WORLD, bytearray(8), bytearray(8)


def timed(name: str, calls: int, statements: Callable[[], object]) -> None:
    for _ in range(BATCHES):
        start = MPI.Wtime()
        for _ in range(ROUNDS):
            statements()
        print(f"{name}: {(MPI.Wtime() - start) * 1e9 / ROUNDS / calls}")


def exchange() -> None:
    MPI.Request.Waitall([comm.Irecv(incoming, 0), comm.Isend(outgoing, 0)])


def exchange_objects() -> None:
    request = comm.isend(1, 0)
    comm.recv(source=0)
    request.wait()


timed("Irecv, Isend, Waitall", 3, exchange)
timed("Sendrecv", 1, lambda: comm.Sendrecv(outgoing, 0, recvbuf=incoming, source=0))
timed("isend, recv, wait (pickled)", 3, exchange_objects)
