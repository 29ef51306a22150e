"""mpi4py's pickling methods, with regions, events, an import and a collection."""

import gc

import dimsim_trace
from mpi4py import MPI

comm = MPI.COMM_WORLD
PAYLOAD = list(range(50_000))


@dimsim_trace.region("talk")
def talk():
    if comm.rank == 0:
        comm.send(PAYLOAD, dest=1, tag=1)  # the send
        comm.isend("small", dest=1, tag=2).wait()
    else:
        assert comm.recv(source=0, tag=1) == PAYLOAD
        assert comm.irecv(source=MPI.ANY_SOURCE, tag=2).wait() == "small"


with dimsim_trace.region("größer"):
    talk()  # the caller
    dimsim_trace.event("step", 3)
    assert comm.bcast(comm.rank, root=1) == 1
    assert comm.allreduce(1) == 2
    assert comm.allgather(comm.rank) == [0, 1]
with dimsim_trace.region("housekeeping"):
    import decimal  # noqa: F401

    gc.collect()
dimsim_trace.pause()
comm.Barrier()
dimsim_trace.resume()
