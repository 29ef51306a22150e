"""Measure this CPU's ceilings, with a thread pinned to each core."""

import os
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from dimsim.compute.roofline import _loops
from dimsim.compute.roofline.ceilings import DRAM, Ceilings
from dimsim.compute.roofline.topology import cache_shares, processor_name, usable_cpus
from dimsim.errors import InputError

_TRIAL_S = 0.02
_LEAST_DRAM_BYTES = 2**28
_BUSY_SHARE = 0.8  # of the wall time; a thread that gets less shares its core
_PAGE = 4096

# Does its work so many times on the calling thread, and returns the amount done.
Loop = Callable[[int], float]


def measure_cpu(threads: int | None = None, *, trials: int = 7) -> Ceilings:
    """The best of several short trials of each loop, on `threads` cores or on all."""
    cpus, cores = usable_cpus()
    threads = cores if threads is None else threads
    if not 1 <= threads <= len(cpus):
        raise InputError(f"threads must be from 1 to {len(cpus)}, the CPUs that may be used here")
    shares = cache_shares(cpus[:threads])
    vectors, has_fma = _loops.instruction_sets()[0]
    with ThreadPoolExecutor(threads) as pool:
        team = _Team(pool, cpus[:threads], trials)
        compute = {
            f"{precision} {'FMA' if fused else 'vector'}": team.rate(
                [partial(_loops.arithmetic, 0, fused, precision == "FP32")] * threads
            )
            for precision in ("FP32", "FP64")
            for fused in ((True, False) if has_fma else (False,))
        }
        compute["FP64 scalar"] = team.rate([_loops.scalar_arithmetic] * threads)
        bandwidth = {
            level: team.bandwidth(size) for level, size in working_sets(shares, threads).items()
        }
    warnings = []
    if not shares:
        warnings.append("this system does not tell its cache sizes, so only DRAM was measured")
    if team.was_disturbed:
        warnings.append("other programs used these cores, so the ceilings may be too low")
    return Ceilings(f"{processor_name()} ({vectors})", compute, bandwidth, threads, tuple(warnings))


def working_sets(shares: dict[str, int], threads: int) -> dict[str, int]:
    """A thread's bytes for each level: well inside it, and well beyond the one before."""
    sizes = {}
    inner = 0
    for level, share in shares.items():
        size = min(share // 2, 4 * inner) if inner else share // 2
        # A last level hardly larger than the one before holds its victims, and adds to it.
        if size < 2 * inner:
            size = inner + share // 2
        if size >= 1.25 * inner and size >= _PAGE:
            sizes[level] = size
        inner = max(inner, share)
    return sizes | {DRAM: max(8 * inner, _LEAST_DRAM_BYTES // threads)}


class _Team:
    def __init__(self, pool: ThreadPoolExecutor, cpus: Sequence[int], trials: int) -> None:
        self.pool = pool
        self.cpus = cpus
        self.trials = trials
        self.was_disturbed = False

    def bandwidth(self, size: int) -> float:
        # Each array is first touched on its own core, which puts it in that core's memory.
        arrays = list(self.pool.map(partial(_touched_array, size=size), self.cpus))
        return max(
            self.rate([partial(_loops.sweep, 0, array, update) for array in arrays])
            for update in (False, True)
        )

    def rate(self, loops: Sequence[Loop]) -> float:
        repeats = 1
        while (seconds := self._together(loops, repeats)[1]) < _TRIAL_S / 8:
            repeats *= 8
        repeats = max(1, round(repeats * _TRIAL_S / seconds))
        trials = (self._together(loops, repeats) for _ in range(self.trials))
        rate, busy = max((amount / wall_s, cpu_s / wall_s) for amount, cpu_s, wall_s in trials)
        self.was_disturbed |= busy < _BUSY_SHARE
        return rate

    def _together(self, loops: Sequence[Loop], repeats: int) -> tuple[float, float, float]:
        """The amount that all did, a thread's mean CPU time, and the time from first to last."""
        ready = threading.Barrier(len(loops), timeout=30)

        def run(cpu: int, loop: Loop) -> tuple[float, float, float, float]:
            _pin(cpu)
            ready.wait()
            begin, cpu_begin = time.perf_counter(), time.thread_time()
            amount = loop(repeats)
            return amount, time.thread_time() - cpu_begin, begin, time.perf_counter()

        amounts, cpu_s, begins, ends = zip(*self.pool.map(run, self.cpus, loops), strict=True)
        return sum(amounts), sum(cpu_s) / len(loops), max(ends) - min(begins)


def _pin(cpu: int) -> None:
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {cpu})


def _touched_array(cpu: int, size: int) -> np.ndarray:
    _pin(cpu)
    padded = np.ones(size + _PAGE, np.uint8)
    start = -padded.ctypes.data % _PAGE
    return padded[start : start + size]
