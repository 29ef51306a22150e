"""Traces of SPMD loops whose phases are known."""

from dataclasses import dataclass

import numpy as np

from dimsim.trace import CYCLES, INSTRUCTIONS, Bursts, Calls, Collectives, Frame, Operation, Trace
from dimsim.trace.matching import match_collectives

CALL_NS = 2000


@dataclass(frozen=True)
class Phase:
    """Instructions and IPC are numbers, or arrays that broadcast to ranks x iterations."""

    instructions: object
    ipc: object = 1.0
    line: int = 0  # of the call that ends it; by default each phase has its own


def planted(phases, ranks=8, iterations=30, jitter=0.02, seed=0, counters=True, sites=True):
    """A run at 2 GHz with a barrier after each phase, and the phase of each burst."""
    random = np.random.default_rng(seed)
    shape = (ranks, iterations)

    def drawn(values):
        exact = np.stack([np.broadcast_to(value, shape) for value in values], axis=2)
        return (exact * random.lognormal(0, jitter, exact.shape)).reshape(ranks, -1)

    instructions = drawn(phase.instructions for phase in phases)
    cycles = instructions / drawn(phase.ipc for phase in phases)
    duration = np.maximum(cycles // 2, 1).astype(np.int64)
    step_end = np.cumsum(duration.max(axis=0) + CALL_NS)
    begin = np.tile(np.append(0, step_end[:-1]), ranks)
    end = begin + duration.ravel()
    location = np.repeat(np.arange(ranks), len(step_end))
    truth = np.tile(np.arange(len(phases)), ranks * iterations)
    lines, site = np.unique(
        [phase.line or 10 * (index + 1) for index, phase in enumerate(phases)], return_inverse=True
    )
    site = site[truth] if sites else None
    call = np.arange(len(truth))
    trace = Trace(
        ranks=ranks,
        runtime_ns=int(step_end[-1]),
        bursts=Bursts(location=location, begin=begin, end=end, site=site),
        calls=Calls(location=location, begin=end, end=np.tile(step_end, ranks), site=site),
        collectives=Collectives(
            call=call, done_call=call, operation=np.full(len(call), Operation.BARRIER)
        ),
        counters={INSTRUCTIONS: instructions.ravel(), CYCLES: cycles.ravel()} if counters else {},
        communicators=(np.arange(ranks),),
        function_names=("MPI_Barrier",),
        sites=tuple((Frame("step", "solver.c", int(line)),) for line in lines if sites),
    )
    return match_collectives(trace), truth


def random_phases(count, seed, apart=0.3):
    """Phases whose logarithms differ by at least `apart` in instructions or in IPC."""
    random = np.random.default_rng(seed)
    points = []
    while len(points) < count:
        point = random.uniform(np.log([3e6, 0.4]), np.log([1e8, 3.0]))
        if all(np.abs(point - other).max() >= apart for other in points):
            points.append(point)
    return [Phase(*np.exp(point)) for point in points]
