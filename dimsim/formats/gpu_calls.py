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


def gpu_waits(trace: Trace) -> Intervals:
    """From the overheads and, in a format that counts waiting as useful, from the regions."""
    trace = with_waiting_regions(trace)
    names = [number for number, name in enumerate(trace.overhead_names) if name == GPU_WAIT]
    return trace.overheads.take(np.isin(trace.overheads.name, names))


def with_waiting_regions(trace: Trace) -> Trace:
    """Regions such as `cuStreamSynchronize` become waits."""
    waiting = np.array([waits_for_gpu(name) for name in trace.region_names], bool)
    return with_gpu_waits(trace, trace.regions.take(waiting[trace.regions.name]))


def with_gpu_waits(trace: Trace, waits: Intervals) -> Trace:
    """Turns the parts of bursts inside `waits`, which may nest, into waits for the GPU."""
    if not len(waits):
        return trace
    from dimsim.trace.splitting import innermost, split_bursts

    waits = waits.take(np.lexsort((waits.begin, waits.location)))
    trace, origin = split_bursts(trace, waits)
    inside = innermost(trace, [Regions(**waits.columns())]) >= 0
    spun = np.isin(origin, origin[inside])  # their counters include the waiting
    return with_waits_added(trace, trace.bursts.take(inside)).replace(
        bursts=trace.bursts.take(~inside),
        counters={k: np.where(spun, UNKNOWN_COUNT, v)[~inside] for k, v in trace.counters.items()},
    )


def with_waits_added(trace: Trace, waits: Intervals) -> Trace:
    """The caller takes the same time out of the bursts."""
    names = (*trace.overhead_names, *[GPU_WAIT] * (GPU_WAIT not in trace.overhead_names))
    name = np.full(len(waits), names.index(GPU_WAIT))
    added = Overheads(location=waits.location, begin=waits.begin, end=waits.end, name=name)
    overheads = Overheads.concatenate([trace.overheads, added])
    return trace.replace(
        overheads=overheads.take(np.lexsort((overheads.begin, overheads.location))),
        overhead_names=names,
    )
