"""What a call to CUDA, HIP or OpenCL does, from its name."""

import re

GPU_WAIT = "GPU wait"

_WAIT = re.compile(
    r"(cu|cuda|hip)(Device|Stream|Event|Ctx|Thread)Synchronize.*"
    r"|(cu|cuda|hip)Memcpy(?!.*Async).*"
    r"|clFinish|clWaitForEvents"
)
_LAUNCH = re.compile(
    r"(cu|cuda|hip)(Module)?Launch(Cooperative)?(Kernel.*)?|clEnqueueNDRangeKernel"
)


def waits_for_gpu(function: str) -> bool:
    """Synchronising calls and blocking copies."""
    return _WAIT.fullmatch(function) is not None


def launches_kernel(function: str) -> bool:
    return _LAUNCH.fullmatch(function) is not None
