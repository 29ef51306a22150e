"""What a call to CUDA, HIP or OpenCL does, from its name, and the time that the host waits."""

import re

import numpy as np

from dimsim.trace import UNKNOWN_COUNT, Overheads, Regions, Trace
from dimsim.trace.tables import Intervals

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


def with_gpu_waits(trace: Trace, waits: Intervals) -> Trace:
    """Turns the parts of bursts inside `waits`, which do not overlap, into waits for the GPU."""
    if not len(waits):
        return trace
    from dimsim.trace.splitting import innermost, split_bursts

    waits = waits.take(np.lexsort((waits.begin, waits.location)))
    trace, origin = split_bursts(trace, waits)
    inside = innermost(trace, [Regions(**waits.columns())]) >= 0
    names = tuple(dict.fromkeys([*trace.overhead_names, GPU_WAIT]))
    pieces = trace.bursts.take(inside)
    added = Overheads(
        location=pieces.location,
        begin=pieces.begin,
        end=pieces.end,
        name=np.full(len(pieces), names.index(GPU_WAIT)),
    )
    overheads = Overheads.concatenate([trace.overheads, added])
    spun = np.isin(origin, origin[inside])  # their counters include the waiting
    return trace.replace(
        bursts=trace.bursts.take(~inside),
        counters={k: np.where(spun, UNKNOWN_COUNT, v)[~inside] for k, v in trace.counters.items()},
        overheads=overheads.take(np.lexsort((overheads.begin, overheads.location))),
        overhead_names=names,
    )
