"""Sampled runs of one repeated region whose inner phases are known."""

from typing import NamedTuple

import numpy as np

from dimsim.trace import CYCLES, INSTRUCTIONS, NONE, Bursts, Frame, Regions, Samples, Trace

MISSES = "PAPI_L2_DCM"
INSTANCE_NS = 10_000_000
PAUSE_NS = 50_000


class Part(NamedTuple):
    share: float
    mips: float
    misses_per_s: float = 1e6
    routine: str = ""


PARTS = (
    Part(0.3, 3000, 1e6, "fill"),
    Part(0.45, 1000, 2e7, "gather"),
    Part(0.25, 4000, 5e6, "fft"),
)


def sampled(parts=PARTS, instances=300, period=0.7, jitter=0.02, seed=0, stalled=0, rotation=0):
    """`period` is in instances. The first `stalled` ones hang in their first part.

    With `rotation`, misses take turns with the other counters every so many readings.
    """
    random = np.random.default_rng(seed)
    nominal = np.array([part.share * INSTANCE_NS for part in parts] + [PAUSE_NS])
    lengths = nominal * random.lognormal(0, jitter, (instances, len(nominal)))
    lengths[:stalled, 0] *= 8
    corners = np.append(0, np.cumsum(lengths)).astype(np.int64)
    begin, end = corners[: -1 : len(nominal)], corners[len(parts) :: len(nominal)]
    steps = random.uniform(0.5, 1.5, int(2 * corners[-1] / period / INSTANCE_NS))
    ticks = np.cumsum(steps * period * INSTANCE_NS).astype(np.int64)
    ticks = ticks[ticks < corners[-1]]
    time = np.concatenate([ticks, begin, end])
    part = (np.searchsorted(corners, time, "right") - 1) % len(nominal)
    site = np.where(np.arange(len(time)) < len(ticks), part, NONE)
    order = np.argsort(time, kind="stable")

    def readings(counts):
        running = np.interp(time[order], corners, np.append(0, np.cumsum(counts)))
        return np.diff(running.astype(np.int64), prepend=0)

    def work(per_second):
        return np.tile(nominal * [*per_second, 0] / 1e9, instances)

    counters = {
        INSTRUCTIONS: readings(work(part.mips * 1e6 for part in parts)),
        CYCLES: readings(2 * lengths),
        MISSES: readings(work(part.misses_per_s for part in parts)),
    }
    if rotation:
        turn = np.arange(len(time)) // rotation % 2
        counters = {k: np.where(turn == (k == MISSES), v, -1) for k, v in counters.items()}
    names = [part.routine or "kernel" for part in parts] + ["main"]
    return Trace(
        ranks=1,
        runtime_ns=int(corners[-1]),
        bursts=Bursts(begin=begin, end=end),
        regions=Regions(begin=begin, end=end),
        region_names=("step",),
        samples=Samples(time=time[order], site=site[order]),
        sample_counters=counters,
        sites=tuple((Frame(name, "solver.c", 10 * (i + 1)),) for i, name in enumerate(names)),
    )
