"""Why CPU code is slow: the patterns of Treibig, Hager and Wellein (2012), and three more.

Counters may have the names of perf, PAPI or LIKWID.
"""

from collections.abc import Iterator

from dimsim.compute.forest.findings import Counters, Finding, first_known, ratio

IMBALANCE = "largest over mean work"
MPI_SHARE = "share in MPI"
WORKER_NAMES = ("threads", "cores", "ranks", "processes", "procs", "nthreads", "np")

_LINE_BYTES = 64


class _Run:
    def __init__(self, c: Counters, time_s: float) -> None:
        self.counters, self.time_s, self.workers = c, time_s, c(*WORKER_NAMES)
        self.instructions = c(
            "instructions", "PAPI_TOT_INS", "INSTR_RETIRED_ANY", "RETIRED_INSTRUCTIONS"
        )
        cycles = c(
            "cycles", "cpu-cycles", "PAPI_TOT_CYC", "CPU_CLK_UNHALTED_CORE", "CPU_CLOCKS_UNHALTED"
        )
        self.ipc = first_known(ratio(self.instructions, cycles), ratio(1, c("CPI")))
        self.last_level_misses = c("LLC-load-misses", "cache-misses", "PAPI_L3_TCM")
        self.bandwidth = first_known(
            1e6 * c("Memory bandwidth [MBytes/s]"),
            ratio(_LINE_BYTES * self.last_level_misses, time_s),
        )
        self.flops = first_known(
            c("PAPI_DP_OPS", "PAPI_FP_OPS", "PAPI_SP_OPS", "fp_ret_sse_avx_ops.all"),
            1e6 * time_s * c("DP [MFLOP/s]", "SP [MFLOP/s]"),
        )

    def per_thousand(self, events: float) -> float:
        return 1000 * ratio(events, self.instructions)


def cpu_findings(
    counters: Counters, time_s: float, narrower: list[tuple[Counters, float]]
) -> list[Finding]:
    """`narrower` are the runs of the same problem on fewer cores, fewest first."""
    run = _Run(counters, time_s)
    found = [
        *_between_cores(run),
        *_scaling(run, [_Run(*other) for other in narrower]),
        *_memory(run),
    ]
    return [*found, *_in_the_core(run, explained=bool(found))]


def _between_cores(run: _Run) -> Iterator[Finding]:
    c = run.counters
    if c(IMBALANCE) > 1.15:
        yield Finding(
            "load imbalance",
            f"the busiest core does {c(IMBALANCE):.2f} times the mean work",
            "divide the work more evenly, or schedule it dynamically",
        )
    if c(MPI_SHARE) - first_known(1 - ratio(1, c(IMBALANCE)), 0) > 0.2:
        yield Finding(
            "communication",
            f"{100 * c(MPI_SHARE):.0f} % of the time is in MPI, more than imbalance explains",
            "see `dimsim explain` for the waits and what would shorten them",
        )
    taken = run.per_thousand(c.total("HITM"))
    if taken > 0.5:
        yield Finding(
            "false sharing",
            f"{taken:.1f} modified cache lines come from another core per 1,000 instructions",
            "pad or privatise the data that different threads write",
        )


def _scaling(run: _Run, narrower: list[_Run]) -> Iterator[Finding]:
    if not narrower:
        return
    first = narrower[0]
    half = next((other for other in reversed(narrower) if other.workers <= run.workers / 2), first)
    speed_up, more = ratio(half.time_s, run.time_s), run.workers / half.workers
    if not speed_up - 1 < (more - 1) / 3:
        return
    gain = f"{run.workers:g} cores are {speed_up:.2f} times as fast as {half.workers:g}"
    extra = ratio(run.instructions, first.instructions)
    if extra > 1.3:
        yield Finding(
            "synchronisation",
            f"{gain}, and run {extra:.1f} times the instructions of {first.workers:g}",
            "synchronise less often, or give each core more work between barriers",
        )
    elif run.bandwidth > 5e9 and 0.8 < ratio(run.bandwidth, half.bandwidth) < 1 + (more - 1) / 3:
        yield Finding(
            "bandwidth saturation",
            f"{gain}, and memory traffic levels off at {run.bandwidth / 1e9:.3g} GB/s",
            "move fewer bytes (cache blocking, fused loops), or spread over more memory domains",
        )


def _memory(run: _Run) -> Iterator[Finding]:
    c = run.counters
    miss_ratio = ratio(
        c("L1-dcache-load-misses", "PAPI_L1_DCM", "L1D_REPLACEMENT"),
        c("L1-dcache-loads", "PAPI_LD_INS", "MEM_INST_RETIRED_ALL_LOADS"),
    )
    misses = run.per_thousand(
        first_known(run.last_level_misses, run.bandwidth * run.time_s / _LINE_BYTES)
    )
    # Streaming through doubles misses once in eight loads; with 256-bit vectors, once in two.
    if miss_ratio > 0.55 and run.ipc < 1:
        yield Finding(
            "strided access",
            f"{100 * miss_ratio:.0f} % of loads miss L1, at an IPC of {run.ipc:.2f}",
            "make the inner loop walk memory contiguously: swap loops or change the layout",
        )
    elif misses > 10 and run.ipc < 1:
        yield Finding(
            "memory bound",
            f"{misses:.0f} lines come from memory per 1,000 instructions, at IPC {run.ipc:.2f}",
            "block for the cache, fuse loops, or use smaller types",
        )


def _in_the_core(run: _Run, *, explained: bool) -> Iterator[Finding]:
    c = run.counters
    wrong = run.per_thousand(c("branch-misses", "PAPI_BR_MSP", "BR_MISP_RETIRED_ALL_BRANCHES"))
    if wrong > 10:
        yield Finding(
            "branch misprediction",
            f"{wrong:.0f} branches are mispredicted per 1,000 instructions",
            "sort the data, or replace unpredictable branches by arithmetic or selects",
        )
    per_flop = ratio(run.instructions, run.flops)
    vectorised = c("Vectorization ratio [%]", "Vectorization ratio")
    if not explained and (4 < per_flop < 200 or (vectorised < 20 and not per_flop >= 200)):
        evidence = f"{per_flop:.1f} instructions per floating-point operation"
        if vectorised < 20:
            evidence = f"{vectorised:.0f} % of floating-point instructions are vector ones"
        remedy = "vectorise the inner loop; hoist index arithmetic and calls out of it"
        yield Finding("poor instruction mix", evidence, remedy)
    if not explained and run.ipc > 2.8:
        yield Finding(
            "instruction throughput",
            f"an IPC of {run.ipc:.2f} is near what a core can retire",
            "run fewer instructions: wider vectors, or a better algorithm",
        )
