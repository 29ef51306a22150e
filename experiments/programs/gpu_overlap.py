"""A CuPy program in which kernels overlap with copies, host work and MPI.

dimsim trace --gpu -n 2 -o run -- python gpu_overlap.py
"""

import cupy
import cupyx
import numpy as np
from cupy.cuda import nvtx
from mpi4py import MPI

STEPS, CELLS, EDGE = 6, 2**27, 2**18

comm = MPI.COMM_WORLD
left, right = (comm.rank - 1) % comm.size, (comm.rank + 1) % comm.size
smooth = cupy.ElementwiseKernel("float64 x", "float64 y", "y = 0.5 * x + 1", "smooth")
field = cupy.zeros(CELLS)
edge, halo = cupy.zeros(EDGE), cupy.zeros(EDGE)
outgoing, incoming = cupyx.zeros_pinned(EDGE), cupyx.zeros_pinned(EDGE)
computing, copying = cupy.cuda.Stream(non_blocking=True), cupy.cuda.Stream(non_blocking=True)
smooth(field, field)
cupy.cuda.Device().synchronize()
comm.Barrier()

nvtx.RangePush("steps")
for _ in range(STEPS):
    with computing:
        for _ in range(4):
            smooth(field, field)
    nvtx.RangePush("halo")
    edge.get(out=outgoing, stream=copying)
    comm.Sendrecv(outgoing, right, recvbuf=incoming, source=left)
    halo.set(incoming, stream=copying)
    nvtx.RangePop()
    computing.synchronize()
    copying.synchronize()
    nvtx.RangePush("statistics")
    comm.Allreduce(MPI.IN_PLACE, np.array([incoming.std()]))
    nvtx.RangePop()
nvtx.RangePop()
