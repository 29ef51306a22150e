"""Why a kernel is slow, from the counters of Nsight Compute or nvprof.

Faults come first, and then the unit that is full, since removing a fault relieves that unit.
"""

from collections.abc import Iterator

from dimsim.compute.forest.findings import Counters, Finding, first_known, ratio

_ACTIVE, _ELAPSED = ".avg.pct_of_peak_sustained_active", ".avg.pct_of_peak_sustained_elapsed"
_FULL = 70  # percent of a unit's peak; well-tuned kernels reach 80 to 95
_IDLE = 40
_PER_LEVEL = 10  # nvprof gives levels from 0 to 10
_FEW_THREADS = 26
_SHORT_S = 10e-6

_PIPES = {
    "fp64": "double_precision_fu_utilization",
    "fma": "single_precision_fu_utilization",
    "xu": "special_fu_utilization",
    "alu": "alu_fu_utilization",
}


def gpu_findings(counters: Counters, time_s: float) -> list[Finding]:
    units = _unit_use(counters)
    if launch := _launch_overhead(counters, units, time_s):
        return [launch]
    faults = [
        *_scattered_access(counters),
        *_bank_conflicts(counters),
        *_idle_threads(counters),
        *_waiting(counters, units),
        *_extra_work(counters, units),
    ]
    return [*faults, *_full_units(counters, units, {fault.pattern for fault in faults})]


def _unit_use(c: Counters) -> dict[str, float]:
    """Percent of peak, for the units that were measured."""

    def use(name: str, *levels: str) -> float:
        return first_known(c(name), _PER_LEVEL * c(*levels))

    units = {
        "DRAM": use(f"dram__throughput{_ELAPSED}", "dram_utilization", "device_memory_utilization"),
        "L2": use(f"lts__throughput{_ELAPSED}", "l2_utilization"),
        "L1": use(f"l1tex__throughput{_ELAPSED}", "shared_utilization", "l1_shared_utilization"),
        **{p: use(f"sm__inst_executed_pipe_{p}{_ACTIVE}", old) for p, old in _PIPES.items()},
        "tensor": c(f"sm__pipe_tensor_cycles_active{_ACTIVE}"),
        "issue": c(f"smsp__issue_active{_ACTIVE}", "issue_slot_utilization"),
    }
    return {unit: value for unit, value in units.items() if value >= 0}


def _all_below(units: dict[str, float], limit: float) -> bool:
    return "DRAM" in units and max(units.values()) < limit


def _launch_overhead(c: Counters, units: dict[str, float], time_s: float) -> Finding | None:
    warps = c("launch__grid_size") * c("launch__block_size") / 32
    per_warp = ratio(c("smsp__inst_executed.sum"), warps)
    if not _all_below(units, _IDLE) or not (per_warp < 10 or time_s < _SHORT_S):
        return None
    evidence = f"the kernel takes only {1e6 * time_s:.1f} µs"
    if per_warp < 10:
        evidence = f"a warp runs only {per_warp:.0f} instructions"
    remedy = "give each launch and block more work: fuse kernels, batch inputs, or use CUDA graphs"
    return Finding("launch overhead", f"{evidence}, and no unit is busy", remedy)


def _scattered_access(c: Counters) -> Iterator[Finding]:
    """Wasted sectors must be a real share of all; reading one address for a warp wastes none."""
    path = "pipe_lsu_mem_global_op"
    sectors = {
        op: c(f"l1tex__t_sectors_{path}_{op}.sum", f"g{op}_transactions") for op in ("ld", "st")
    }
    hit_rate = ratio(c(f"l1tex__t_sectors_{path}_ld_lookup_hit.sum"), sectors["ld"])
    for op, verb in (("ld", "loads"), ("st", "stores")):
        used = c(f"smsp__sass_average_data_bytes_per_sector_mem_global_op_{op}.pct")
        wasted = ratio(sectors[op] * (1 - used / 100), sum(sectors.values()))
        per_request = ratio(sectors[op], c(f"l1tex__t_requests_{path}_{op}.sum"))
        rest_is_used_next = op == "ld" and used > 30 and hit_rate >= 0.4
        if used < 55 and wasted >= 0.25 and not per_request <= 4 and not rest_is_used_next:
            yield Finding(
                "scattered access",
                f"global {verb} use {used:.1f} % of the bytes in the sectors they move",
                "coalesce: let neighbouring threads touch neighbouring addresses",
            )
            return


def _bank_conflicts(c: Counters) -> Iterator[Finding]:
    conflicts = c.total("l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_", ".sum")
    per_access = first_known(
        ratio(conflicts, c.total("smsp__inst_executed_op_shared_", ".sum")),
        max(c(f"shared_{op}_transactions_per_request") for op in ("load", "store")) - 1,
    )
    negligible = conflicts < 0.05 * c("l1tex__data_pipe_lsu_wavefronts.sum")
    if per_access > 0.3 and not negligible:
        yield Finding(
            "bank conflicts",
            f"{per_access:.3g} conflicts per shared-memory access",
            "pad the shared array by one element a row, or index it contiguously",
        )


def _idle_threads(c: Counters) -> Iterator[Finding]:
    active = c("smsp__thread_inst_executed_per_inst_executed.ratio")
    working = c("smsp__thread_inst_executed_pred_on_per_inst_executed.ratio")
    if active < _FEW_THREADS and not c("launch__block_size") < 32:
        yield Finding(
            "divergence",
            f"{active:.1f} of a warp's 32 threads run each instruction",
            "regroup data or threads so that a warp's threads take the same path",
        )
    elif working < _FEW_THREADS:
        yield Finding(
            "idle lanes",
            f"{working:.1f} of a warp's 32 threads do each instruction's work",
            "pack the working threads into whole warps; use shuffles for the last steps",
        )


def _waiting(c: Counters, units: dict[str, float]) -> Iterator[Finding]:
    barrier = c("smsp__warp_issue_stalled_barrier_per_warp_active.pct")
    if barrier > 10:
        yield Finding(
            "barriers",
            f"warps wait at barriers {barrier:.0f} % of the time",
            "synchronise less often, or use smaller blocks or warp-level primitives",
        )
    if not _all_below(units, _FULL):
        return
    occupancy = first_known(c(f"sm__warps_active{_ACTIVE}"), 100 * c("achieved_occupancy"))
    waves = c("launch__waves_per_multiprocessor")
    if occupancy < 30 or waves < 0.5:
        small = waves < 1
        yield Finding(
            "low occupancy",
            f"occupancy is {occupancy:.0f} %"
            + (f"; the grid is {waves:.2g} waves" if small else ""),
            "launch more blocks" if small else "use fewer registers or less shared memory a block",
        )
    stalls = c("smsp__warp_issue_stalled_long_scoreboard_per_warp_active.pct")
    if stalls > 50 and _all_below(units, (_FULL + _IDLE) / 2):
        yield Finding(
            "latency",
            f"warps wait for memory {stalls:.0f} % of the time, with DRAM at {units['DRAM']:.0f} %",
            "keep more loads in flight: more warps, or several independent elements a thread",
        )


def _extra_work(c: Counters, units: dict[str, float]) -> Iterator[Finding]:
    executed = c("smsp__inst_executed.sum")
    local = ratio(c.total("smsp__inst_executed_op_local_", ".sum"), executed)
    if local > 0.02:
        yield Finding(
            "register spills",
            f"{100 * local:.0f} % of instructions access local memory",
            "allow more registers, and index private arrays by constants only",
        )
    atomic = sum(first_known(c(f"lts__t_sectors_op_{op}.sum"), 0) for op in ("red", "atom"))
    share = ratio(
        atomic, atomic + c("lts__t_sectors_op_read.sum") + c("lts__t_sectors_op_write.sum")
    )
    if share > 0.15 and units.get("DRAM", 0) < _FULL:
        yield Finding(
            "atomics",
            f"{100 * share:.0f} % of L2 accesses are atomic",
            "combine within a warp or in shared memory first, and spread the addresses",
        )
    replays = ratio(c("smsp__inst_issued.sum"), executed) - 1
    if replays > 0.25:
        yield Finding(
            "serialisation",
            f"{100 * replays:.0f} % more instructions are issued than executed",
            "remove what is replayed: bank conflicts and scattered accesses",
        )


def _full_units(c: Counters, units: dict[str, float], faults: set[str]) -> Iterator[Finding]:
    def use(unit: str) -> str:
        return f"the {unit} unit runs at {units[unit]:.0f} % of its peak"

    full = {unit for unit, value in units.items() if value >= _FULL}
    l2_bytes = 32 * (c("lts__t_sectors_op_read.sum") + c("lts__t_sectors_op_write.sum"))
    streams = l2_bytes < 2 * (c("dram__bytes_read.sum") + c("dram__bytes_write.sum"))
    if "DRAM" in full or ("L2" in full and streams):
        evidence = use("DRAM") if "DRAM" in full else f"{use('L2')}, mostly passing DRAM's data on"
        remedy = "move fewer bytes: fuse kernels, reuse data on chip, or use smaller types"
        yield Finding("memory bandwidth", evidence, remedy)
    elif "L2" in full:
        yield Finding("L2 bandwidth", use("L2"), "reuse data in shared memory or registers")
    if "L1" in full and "bank conflicts" not in faults:
        shared = c.total("l1tex__data_pipe_lsu_wavefronts_mem_shared_op_", ".sum")
        if ratio(shared, c("l1tex__data_pipe_lsu_wavefronts.sum")) < 0.5:
            remedy = "load each value less often: tile in shared memory and registers"
            yield Finding("L1 throughput", use("L1"), remedy)
        else:
            remedy = "keep more in registers: let each thread compute several results"
            yield Finding(
                "shared-memory throughput", f"{use('L1')}, mostly for shared memory", remedy
            )
    if pipes := full - {"DRAM", "L2", "L1"}:
        pipe = max(sorted(pipes), key=units.__getitem__)
        remedy = "run fewer or cheaper instructions: lower precision, intrinsics, tensor cores"
        yield Finding(f"instruction throughput ({pipe})", use(pipe), remedy)
    if 3 < units.get("tensor", 0) < _IDLE:
        evidence = f"tensor cores are in use, but busy only {units['tensor']:.0f} % of the time"
        yield Finding(
            "starved tensor cores", evidence, "stage tiles in shared memory, or use cuBLAS"
        )
