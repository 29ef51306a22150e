"""What a launch asks of each part of a GPU, from counts alone.

Nothing here reads a duration, a number of cycles, or a rate or percentage that contains one.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from dimsim.compute.gpu.launches import dram_bytes, instructions_of, l2_bytes

SECTOR = 32  # bytes
_GLOBAL = "l1tex__t_{}_pipe_lsu_mem_global_op_{}.sum"
_USED = "smsp__sass_average_data_bytes_per_sector_mem_global_op_{}.pct"
# Tensor operations by their source type, in units of what one in half precision costs.
_TENSOR_COSTS = {"fp16": 1, "bf16_dst_fp32": 1, "tf32_dst_fp32": 2, "int8": 0.5, "fp8": 0.5}
MMA_FLOPS = 2 * 16 * 8 * 16  # of one warp's instruction
_DOUBLE_MMA_FLOPS = 2 * 16 * 8 * 4
_ALU_SHARE_OF_INTEGER = 0.65  # compilers move a third of integer work to the multiply-add pipe
_SPECIAL_SHARE = 0.6  # of the FP32 instructions that neither add nor multiply
# Half of all accesses cross to the other of L2's two partitions, where they are counted again.
_COUNTED_PER_ACCESS = 1.5
_SLICE_BYTES = 512  # neighbouring bytes whose atomics queue at one slice of L2
_CODE_BYTES = 2816  # read from DRAM by even the shortest kernel
_STRAY_READS = 2e-5  # the share of DRAM reads that no load explains


@dataclass(frozen=True)
class Work:
    """Totals over a launch. Instructions are counted per warp; zero is also used for unknown."""

    instructions: float = 0
    integer: float = 0  # for the pipe of logic, shifts and comparisons
    fp32: float = 0
    fp64: float = 0
    fp16: float = 0
    special: float = 0
    tensor_instructions: float = 0
    tensor_fp16_flops: float = 0
    tensor_fp64_flops: float = 0
    l1_cycles: float = 0
    l2_bytes: float = 0
    l2_reads: float = 0  # requests, each for up to four neighbouring sectors
    l2_writes: float = 0
    dram_bytes: float = 0
    dram_read_bytes: float = 0
    scattered_read_bytes: float = 0  # of DRAM, in pieces too small for its rows
    scattered_write_bytes: float = 0
    atomics: float = 0  # sectors
    queued_atomics: float = 0  # at the busiest slice of L2
    queued_float_atomics: float = 0  # among those
    blocks: float = 0
    warps_per_block: float = 0
    occupancy_limit: float = 1  # the share of an SM's warps that registers and memory allow
    registers: float = 32
    loads: float = 0
    missed_sectors: float = 0  # of those loads, in L1
    stores: float = 0
    branches: float = 0
    guesses: tuple[str, ...] = ()  # what mattered, but had to be inferred


class _Counts:
    def __init__(self, metrics: Mapping[str, float]) -> None:
        self.metrics = metrics
        self.lanes = metrics.get("smsp__thread_inst_executed_per_inst_executed.ratio") or 32.0

    def __call__(self, name: str, default: float = 0.0) -> float:
        return self.metrics.get(name, default)

    def of_kind(self, *kinds: str) -> float:
        """Per warp: a half-empty warp occupies a pipe as long as a full one."""
        return sum(self(instructions_of(kind)) for kind in kinds) / self.lanes

    def pipe(self, name: str, estimate: float) -> float:
        return self(f"sm__inst_executed_pipe_{name}.sum", estimate)

    def scattered(self, operation: str) -> float:
        """The share of global loads' or stores' sectors that hold only one thread's value."""
        if not self(_GLOBAL.format("sectors", operation)):
            return 0.0
        return min(1.0, max(0.0, 100 - self(_USED.format(operation), 100)) / 85)


def lacking(metrics: Mapping[str, float]) -> list[str]:
    """The main counts that a launch lacks, in words; each is a limit that the model cannot see."""
    present = {
        "instructions": "smsp__inst_executed.sum" in metrics,
        "DRAM bytes": dram_bytes(metrics) is not None,
        "L2 bytes": l2_bytes(metrics) is not None,
        "L1 cycles": "l1tex__data_pipe_lsu_wavefronts.sum" in metrics,
        "the grid": "launch__grid_size" in metrics and "launch__block_size" in metrics,
        "global loads": _GLOBAL.format("requests", "ld") in metrics,
        "FP64 instructions": instructions_of("fp64") in metrics,
    }
    return [name for name, found in present.items() if not found]


def work_of(metrics: Mapping[str, float]) -> Work:
    counts = _Counts(metrics)
    blocks, threads = counts("launch__grid_size"), counts("launch__block_size")
    warps_per_block = -(-threads // 32)
    atomics, atomic_guesses = _atomics(counts, blocks * warps_per_block)
    tensor, tensor_guesses = _tensor(counts)
    return Work(
        **_arithmetic(counts, tensor["tensor_instructions"]),
        **tensor,
        **_memory(counts),
        **atomics,
        blocks=blocks if threads else 0,
        warps_per_block=warps_per_block,
        occupancy_limit=counts("sm__maximum_warps_per_active_cycle_pct") / 100 or 1,
        registers=counts("launch__registers_per_thread") or 32,
        branches=counts("smsp__inst_executed_op_branch.sum"),
        guesses=atomic_guesses + tensor_guesses,
    )


def _arithmetic(counts: _Counts, tensor_instructions: float) -> dict[str, float]:
    fp32 = counts.of_kind("fp32")
    itemised = instructions_of("fadd") in counts.metrics
    other = max(0.0, fp32 - counts.of_kind("fadd", "fmul", "ffma")) if itemised else 0.0
    # The rest are comparisons. A special function nearly always has a multiplication beside it.
    special = min(_SPECIAL_SHARE * other, counts.of_kind("fmul") + counts.of_kind("ffma") / 4)
    special = counts.pipe("xu", counts("flop_count_sp_special", special * 32) / 32)
    integer = _ALU_SHARE_OF_INTEGER * counts.of_kind("integer") + max(0.0, other - special)
    doubles_on_tensor = tensor_instructions if _tensor_is_double(counts, tensor_instructions) else 0
    return {
        "instructions": counts("smsp__inst_executed.sum"),
        "integer": counts.pipe("alu", integer),
        "fp32": fp32 - other,
        "fp64": counts.pipe("fp64", max(0.0, counts.of_kind("fp64") - doubles_on_tensor)),
        "fp16": max(0.0, counts.of_kind("fp16") - tensor_instructions),
        "special": special,
    }


def _tensor_is_double(counts: _Counts, instructions: float) -> bool:
    unexplained = counts.of_kind("fp64") - counts.of_kind("dadd", "dmul", "dfma")
    return counts.of_kind("fp16") < instructions / 2 < unexplained


def _tensor(counts: _Counts) -> tuple[dict[str, float], tuple[str, ...]]:
    # Plain half-precision multiply-adds also go through the tensor pipe.
    instructions = max(0.0, counts.pipe("tensor", 0) - counts.of_kind("hfma"))
    operations = "sm__ops_path_tensor_src_{}.sum".format
    half = sum(cost * counts(operations(source)) for source, cost in _TENSOR_COSTS.items())
    double = counts(operations("fp64"))
    guesses: tuple[str, ...] = ()
    if not half + double and instructions > counts("smsp__inst_executed.sum") / 50:
        if _tensor_is_double(counts, instructions):
            double = instructions * _DOUBLE_MMA_FLOPS
        else:
            half = instructions * MMA_FLOPS
        guesses = ("the size of tensor-core instructions",)
    return {
        "tensor_instructions": instructions,
        "tensor_fp16_flops": half,
        "tensor_fp64_flops": double,
    }, guesses


def _load_misses(counts: _Counts) -> float:
    return counts("l1tex__t_sectors_pipe_lsu_mem_global_op_ld_lookup_miss.sum")


def _memory(counts: _Counts) -> dict[str, float]:
    shared = sum(
        counts(f"l1tex__data_pipe_lsu_wavefronts_mem_shared_op_{op}.sum") for op in ("ld", "st")
    )
    accesses = max(shared, counts(instructions_of("memory")) / 32)
    misses, stored = _load_misses(counts), counts(_GLOBAL.format("sectors", "st"))
    loose_loads, loose_stores = counts.scattered("ld"), counts.scattered("st")
    read, written = counts("dram__bytes_read.sum"), counts("dram__bytes_write.sum")
    # Scattered stores harm DRAM only if L2 evicts their sectors before other stores fill them.
    useful = SECTOR * stored * counts(_USED.format("st"), 100) / 100
    unmerged = max(0.0, min(written, SECTOR * stored * loose_stores) - useful)
    # DRAM fetches two sectors at a time, so lone ones show as more bytes than were asked for.
    lone = min(1.0, max(0.0, read / (SECTOR * misses) - 1)) if misses else 0.0
    # A fixed stride keeps to DRAM's open rows. An address from data needs a load before it.
    loads = counts(_GLOBAL.format("requests", "ld"))
    indirect = 32 * loads > 1.5 * counts("launch__grid_size") * counts("launch__block_size")
    return {
        "l1_cycles": counts("l1tex__data_pipe_lsu_wavefronts.sum", accesses),
        "l2_bytes": l2_bytes(counts.metrics) or 0.0,
        "l2_reads": misses * (1 + 3 * loose_loads) / 4,
        "l2_writes": stored * (1 + 3 * loose_stores) / 4,
        "dram_bytes": dram_bytes(counts.metrics) or 0.0,
        "scattered_read_bytes": read * loose_loads * lone if indirect else 0.0,
        "scattered_write_bytes": unmerged**2 / written if written else 0.0,
        "loads": loads,
        "missed_sectors": misses,
        "stores": counts(_GLOBAL.format("requests", "st")),
        "dram_read_bytes": read,
    }


def _atomics(counts: _Counts, warps: float) -> tuple[dict[str, float], tuple[str, ...]]:
    name = "lts__t_sectors_op_{}.{}".format
    atomics = (counts(name("red", "sum")) + counts(name("atom", "sum"))) / _COUNTED_PER_ACCESS
    if not atomics:
        return {}, ()
    guesses: tuple[str, ...] = ()
    if name("red", "max") in counts.metrics:
        queued = counts(name("red", "max")) + counts(name("atom", "max"))
    else:
        queued = atomics * min(1.0, _SLICE_BYTES / _atomic_footprint(counts, atomics, warps))
        guesses = ("how many atomics meet at one address",)
    # No counter gives their type. Those that all go to one place are mostly sums of floats.
    adds_floats = counts.of_kind("fadd", "ffma", "dadd", "dfma") > 0
    is_sum = queued > 0.8 * atomics and (adds_floats or _lanes_collide(counts, atomics, warps))
    return {
        "atomics": atomics,
        "queued_atomics": queued,
        "queued_float_atomics": queued if is_sum else 0.0,
    }, guesses


def _lanes_collide(counts: _Counts, atomics: float, warps: float) -> bool:
    """A warp's atomics on one address leave L1 one by one; on several, they share its cycles."""
    per_warp = atomics / max(counts(_GLOBAL.format("requests", "ld")), warps, 1)
    return per_warp > 8 and 1 <= counts("l1tex__data_pipe_lsu_wavefronts.sum") / atomics < 2


def _atomic_footprint(counts: _Counts, atomics: float, warps: float) -> float:
    """The bytes that atomics go to: with a cold cache, the DRAM reads that no load explains."""
    read = counts("dram__bytes_read.sum")
    unexplained = read * (1 - _STRAY_READS) - SECTOR * _load_misses(counts) - _CODE_BYTES
    if unexplained > 2**16:
        return unexplained
    if atomics <= 1.1 * warps or _lanes_collide(counts, atomics, warps):
        return SECTOR  # a reduction's last step
    if unexplained < -_CODE_BYTES:
        return float("inf")  # loads hit in L2, which hides the footprint
    sectors_per_warp = atomics / max(counts(_GLOBAL.format("requests", "ld")), warps, 1)
    return max(unexplained, 1.4 * SECTOR * min(sectors_per_warp, 32))
