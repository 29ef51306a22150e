"""Uses fake_cuda.c, both before and after MPI_Init."""

import ctypes

import dimsim_trace

cuda = ctypes.CDLL("libcuda.so.1")
cuda.cuInit(0)
cuda.launch(b"early", 7)

from mpi4py import MPI  # noqa: E402

outer = cuda.nvtxRangeStartA(b"outer")
with dimsim_trace.region("ours"):
    cuda.nvtxRangePushA(b"theirs")
    cuda.copy(False, 4096)
    cuda.launch(b"_Z5scaleIdEvPT_", 13)
    cuda.synchronize()
    cuda.nvtxRangePop()
    crossing = cuda.nvtxRangeStartA(b"crossing")
cuda.nvtxRangeEnd(crossing)
cuda.copy(True, 100)
cuda.nvtxMarkA(b"done")
cuda.nvtxRangeEnd(outer)
MPI.COMM_WORLD.Barrier()
dimsim_trace.pause()
cuda.launch(b"unwanted", 7)
dimsim_trace.resume()
