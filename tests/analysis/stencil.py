"""A generated run of a ring stencil whose every figure is known.

An iteration: `solve` (a long burst), Irecv, Send, Wait, `update` (a short burst), Allreduce.
"""

import numpy as np

from dimsim.trace import (
    CYCLES,
    INSTRUCTIONS,
    Bursts,
    Calls,
    Collectives,
    DeviceWork,
    Frame,
    LocationKind,
    Locations,
    Messages,
    Operation,
    Regions,
    Trace,
)

SOLVE_NS, UPDATE_NS, CALL_NS, FLIGHT_NS = 1_000_000, 200_000, 2_000, 50_000
HALO_BYTES = 4096
SOLVE_IPC, UPDATE_IPC = 2.0, 0.5


def stencil(ranks=4, iterations=10, imbalance=0.0, jitter=0.0, slowdown=1.0, seed=0):
    """The last rank's `solve` takes 1 + imbalance times the first's."""
    noise = 1 + jitter * np.random.default_rng(seed).standard_normal((2, ranks, iterations))
    load = 1 + imbalance * np.linspace(0, 1, ranks)[:, None]
    solve = (SOLVE_NS * slowdown * load * noise[0]).round().astype(np.int64)
    update = (UPDATE_NS * noise[1]).round().astype(np.int64)
    posted, sent = solve + CALL_NS, solve + 2 * CALL_NS
    received = np.maximum(sent + CALL_NS, np.roll(posted, 1, axis=0) + FLIGHT_NS)
    updated = received + update
    length = updated.max(axis=0) + FLIGHT_NS
    start = np.broadcast_to(np.cumsum(length) - length, solve.shape)

    def times(*columns):
        return np.stack([start + column for column in columns], axis=-1).ravel()

    def each(*values):
        return np.tile(values, ranks * iterations)

    rank = np.repeat(np.arange(ranks), iterations)
    first_call = 4 * np.arange(ranks * iterations)
    next_rank_call = np.roll(first_call, -iterations)
    bursts = Bursts(
        location=np.repeat(rank, 2),
        begin=times(0, received),
        end=times(solve, updated),
        site=each(0, 1),
    )
    cycles = 2 * bursts.duration
    return Trace(
        ranks=ranks,
        runtime_ns=int(length.sum()),
        bursts=bursts,
        counters={CYCLES: cycles, INSTRUCTIONS: cycles * each(SOLVE_IPC, UPDATE_IPC)},
        calls=Calls(
            location=np.repeat(rank, 4),
            begin=times(solve, posted, sent, updated),
            end=times(posted, sent, received, length),
            function=each(0, 1, 2, 3),
            site=each(0, 0, 0, 1),
        ),
        regions=Regions(
            location=np.repeat(rank, 3),
            begin=times(0, 0, received),
            end=times(length, solve, updated),
            name=each(0, 1, 2),
            depth=each(0, 1, 1),
        ),
        messages=Messages(
            sender=rank,
            receiver=(rank + 1) % ranks,
            communicator=each(0),
            bytes=each(HALO_BYTES),
            send_call=first_call + 1,
            send_done_call=first_call + 1,
            post_call=next_rank_call,
            recv_call=next_rank_call + 2,
        ),
        collectives=Collectives(
            call=first_call + 3,
            done_call=first_call + 3,
            operation=each(Operation.ALLREDUCE),
            sent=each(8),
            received=each(8),
            instance=np.tile(np.arange(iterations), ranks),
        ),
        communicators=(np.arange(ranks),),
        function_names=("MPI_Irecv", "MPI_Send", "MPI_Wait", "MPI_Allreduce"),
        region_names=("step", "solve", "update"),
        sites=((Frame("halo", "stencil.py", 12),), (Frame("norm", "stencil.py", 30),)),
    )


def with_gpu(trace):
    """Each rank gets a stream, which runs a kernel during the second half of every `solve`."""
    solve = trace.bursts.take(slice(0, None, 2))
    ranks = np.arange(trace.ranks)
    return trace.replace(
        locations=Locations(
            rank=np.tile(ranks, 2),
            thread=np.repeat([0, 1], trace.ranks),
            kind=np.repeat([LocationKind.THREAD, LocationKind.GPU_STREAM], trace.ranks),
        ),
        device_work=DeviceWork(
            location=solve.location + trace.ranks,
            begin=solve.begin + solve.duration // 2,
            end=solve.end,
        ),
        device_work_names=("sweep",),
    )


def serial(bursts=5):
    """One rank that only computes: no calls, messages, counters or regions."""
    begin = np.arange(bursts) * 1_000_000
    return Trace(
        ranks=1,
        runtime_ns=bursts * 1_000_000,
        bursts=Bursts(location=np.zeros(bursts), begin=begin, end=begin + 900_000),
    )
