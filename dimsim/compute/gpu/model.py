"""The default time model: each part of the GPU needs its own time, and they overlap imperfectly."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from dimsim.compute.gpu.estimates import CompleteGpu, complete_gpu
from dimsim.compute.gpu.gpus import Gpu
from dimsim.compute.gpu.work import MMA_FLOPS, SECTOR, Work
from dimsim.errors import InputError, suggestion

Precision = Literal["fp64", "fp32", "fp16", "integer"]

# Of the tensor cores' peak: one warp's instructions reach less than those of a group of warps, and
# those are held back by the power limit on real data.
_WARP_MMA_SHARE, _GROUP_MMA_SHARE = 0.6, 0.8
_FLOAT_ATOMIC_COST = 2.4  # against an integer one on the same address


@dataclass(frozen=True)
class Constants:
    """All that is fitted; experiments/gpu/accuracy.py refits them with each kernel left out."""

    # Overlap is the exponent of a norm of times: 1 adds them, infinity takes the longest.
    pipe_overlap: float = 4.3
    warps_per_overlap: float = 45.0  # on an SM, to raise the overlap between units by one
    cycles_per_instruction: float = 1.05  # that a warp adds to its waits for memory
    loads_per_register: float = 0.51  # that a thread keeps in flight
    start_latencies: float = 2.13  # trips to DRAM before the first blocks are in full flow
    l2_share: float = 0.91  # sectors as counted, against the benchmark's
    cycles_per_l2_read: float = 1.95
    cycles_per_l2_write: float = 4.15
    scattered_read_cost: float = 0.69  # DRAM time beyond that of a stream
    scattered_write_cost: float = 6.0


FITTED = Constants()


@dataclass(frozen=True)
class KernelTime:
    """The time between two CUDA events around a launch that finds L2 cold."""

    time_s: float
    bound: str
    limits_s: dict[str, float]  # what each part would need if it were the only one


def kernel_time(work: Work, gpu: Gpu | CompleteGpu, constants: Constants = FITTED) -> KernelTime:
    card = complete_gpu(gpu)
    grid = _Grid.of(work, card)
    pipes = {name: time * grid.crowding for name, time in _pipe_seconds(work, card).items()}
    l1 = work.l1_cycles / card.sm_cycles * grid.crowding
    memory = _memory_seconds(work, card, constants, grid.crowding)
    latency = _latency_seconds(work, card, constants, grid.waves)
    # With few warps, a unit idles whenever they all wait for another. A warp with many registers
    # counts as several: it holds as much independent work.
    warps = grid.resident_warps * max(1, work.registers / 32)
    overlap = 1 + warps / constants.warps_per_overlap
    if _multiplies_in_groups(work):
        overlap = constants.pipe_overlap
    computing = _norm(pipes.values(), constants.pipe_overlap)
    running = _norm([computing, max(memory.values()), l1, latency], overlap)
    dispatch = work.blocks * card.block_s
    reads = work.l2_reads or (work.dram_bytes and not work.blocks)
    start = constants.start_latencies * card.dram_latency_s if reads else 0
    launch = max(card.launch_s, dispatch)
    limits = {**pipes, "L1": l1, **memory, "Latency": latency, "Launch": launch}
    return KernelTime(
        time_s=card.launch_s + start + _norm([running, dispatch], constants.pipe_overlap),
        bound=max(limits, key=limits.__getitem__),
        limits_s=limits,
    )


def roofline_time(
    gpu: Gpu, *, operations: float, dram_bytes: float, precision: Precision = "fp64"
) -> KernelTime:
    """One launch of a well-written kernel of which only its operations and bytes are known.

    A multiply-add counts as two operations.
    """
    fused = operations / 2 / 32
    kinds = {
        "fp64": Work(fp64=fused, dram_bytes=dram_bytes),
        "fp32": Work(fp32=fused, dram_bytes=dram_bytes),
        "fp16": Work(fp16=fused / 2, dram_bytes=dram_bytes),
        "integer": Work(integer=fused, dram_bytes=dram_bytes),
    }
    if precision not in kinds:
        raise InputError(f"unknown precision {precision!r}; {suggestion(precision, kinds)}")
    if not (0 <= operations < math.inf and 0 <= dram_bytes < math.inf):
        raise InputError("operations and bytes must be finite, and at least 0")
    return kernel_time(kinds[precision], gpu)


def copy_time(gpu: Gpu, size: float, *, to_device: bool, pinned: bool = True) -> float:
    """Seconds for one blocking copy of `size` bytes between host and device."""
    card = complete_gpu(gpu)
    bandwidth = {
        (True, True): card.to_device_bandwidth,
        (False, True): card.to_host_bandwidth,
        (True, False): card.pageable_to_device_bandwidth,
        (False, False): card.pageable_to_host_bandwidth,
    }[to_device, pinned]
    return card.copy_latency_s + size / bandwidth


def _norm(times: Iterable[float], exponent: float) -> float:
    values = list(times)
    longest = max(values)
    return longest and longest * sum((t / longest) ** exponent for t in values) ** (1 / exponent)


@dataclass(frozen=True)
class _Grid:
    crowding: float  # the busiest SM's share of the work, against an even one
    waves: float  # how often that SM is refilled
    resident_warps: float

    @classmethod
    def of(cls, work: Work, gpu: CompleteGpu) -> "_Grid":
        if not work.blocks:
            return cls(1, 0, gpu.warps_per_sm)
        on_busiest = math.ceil(work.blocks / gpu.sms)
        room = max(1, round(work.occupancy_limit * gpu.warps_per_sm / work.warps_per_block))
        return cls(
            crowding=on_busiest * gpu.sms / work.blocks,
            waves=math.ceil(on_busiest / room),
            resident_warps=min(on_busiest, room) * work.warps_per_block,
        )


def _multiplies_in_groups(work: Work) -> bool:
    """Such tensor instructions are asynchronous, as are the copies that feed them."""
    return work.tensor_fp16_flops > 2 * MMA_FLOPS * work.tensor_instructions


def _pipe_seconds(work: Work, gpu: CompleteGpu) -> dict[str, float]:
    tensor_share = _GROUP_MMA_SHARE if _multiplies_in_groups(work) else _WARP_MMA_SHARE
    issue_rate = max(gpu.fp32_flops / 2, gpu.integer_add_ops)
    return {
        # FP32 shares the issue slots' limit on most GPUs, so it must not count a second time.
        "Compute": 32 * max(work.instructions / issue_rate, work.fp32 / (gpu.fp32_flops / 2)),
        "Integer": 32 * work.integer / min(gpu.integer_add_ops, 2 * gpu.shared_ops),
        "FP64": 32 * work.fp64 / (gpu.fp64_flops / 2),
        "FP16": 32 * work.fp16 / (gpu.fp16_flops / 4),
        "Special": 32 * work.special / gpu.special_ops,
        "Tensor": work.tensor_fp16_flops / (tensor_share * gpu.tensor_fp16_flops)
        + work.tensor_fp64_flops / gpu.tensor_fp64_flops,
    }


def _memory_seconds(
    work: Work, gpu: CompleteGpu, constants: Constants, crowding: float
) -> dict[str, float]:
    dram_bytes = (
        work.dram_bytes
        + constants.scattered_read_cost * work.scattered_read_bytes
        + constants.scattered_write_cost * work.scattered_write_bytes
    )
    request_cycles = (
        constants.cycles_per_l2_read * work.l2_reads
        + constants.cycles_per_l2_write * work.l2_writes
    )
    queued = work.queued_atomics + (_FLOAT_ATOMIC_COST - 1) * work.queued_float_atomics
    return {
        "Memory": dram_bytes / gpu.dram_bandwidth,
        "L2": max(
            work.l2_bytes / (constants.l2_share * gpu.l2_bandwidth),
            request_cycles / gpu.sm_cycles * crowding,
        ),
        "Atomics": max(work.atomics / gpu.atomic_ops, queued * gpu.contended_atomic_s),
    }


def _latency_seconds(work: Work, gpu: CompleteGpu, constants: Constants, waves: float) -> float:
    """The lives of one warp from each wave, if they never queued for a unit."""
    warps = work.blocks * work.warps_per_block
    if not warps:
        return 0.0
    loads = work.loads / warps
    # Loads fly together as far as registers allow, but cross neither a branch nor a store.
    barriers = max(work.branches / warps - 2, work.stores / warps, 1)
    trips = max(loads / (constants.loads_per_register * work.registers), min(loads, barriers))
    # Those that L1 serves, such as a library function's tables, cost next to nothing.
    trips = min(trips, work.missed_sectors / warps / 2 + 1)
    cycles = constants.cycles_per_instruction * work.instructions / warps
    # The first wave finds the caches cold; later ones go to DRAM only as often as it is read.
    to_dram = min(1.0, work.dram_read_bytes / (2 * SECTOR * trips * warps)) if trips else 0.0
    later = gpu.l2_latency_s + to_dram * (gpu.dram_latency_s - gpu.l2_latency_s)
    waiting = trips * (gpu.dram_latency_s + (waves - 1) * later)
    return waiting + waves * cycles * gpu.sms / gpu.sm_cycles
