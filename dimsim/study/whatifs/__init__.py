"""A machine file's what-ifs, turned into what a replay takes: a trace and new burst durations."""

import re
from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np

from dimsim.errors import InputError, suggestion
from dimsim.machine import Machine
from dimsim.machine.hardware import Placement
from dimsim.replay.lowering import Durations
from dimsim.trace import NONE, Regions, Trace
from dimsim.trace.nesting import regions_of_events
from dimsim.trace.splitting import innermost, split_bursts

_EVENT = re.compile(r"event:(\d+)=(\d+)")


@dataclass(frozen=True, eq=False)
class Workload:
    trace: Trace
    durations: Durations
    warnings: tuple[str, ...] = ()
    nodes: tuple[int, ...] = ()  # each rank's, where the placement comes from the graph

    def placed(self, machine: Machine) -> Machine:
        """The machine to replay on."""
        return replace(machine, placement=Placement(nodes=self.nodes)) if self.nodes else machine


def workload_key(machine: Machine) -> Hashable:
    """Machines with equal keys make the same workload of any trace."""
    from_graph = machine.placement.order == "graph" and not machine.placement.nodes
    return (
        tuple(machine.regions.items()),
        machine.communication,
        machine.noise,
        machine.placement.ranks_per_node if from_graph else None,
    )


def apply_whatifs(trace: Trace, machine: Machine) -> Workload:
    if not machine.regions:
        return Workload(trace, Durations())
    families, warnings = [], []
    for index, name in enumerate(machine.regions):
        if event := _EVENT.fullmatch(name):
            regions, values = regions_of_events(trace, int(event[1]))
            own = values.index(int(event[2])) if int(event[2]) in values else NONE
            if own == NONE:
                warnings.append(f"the trace has no {name}, so that ratio changes nothing")
        elif name in trace.region_names:
            regions, own = trace.regions, trace.region_names.index(name)
        else:
            raise InputError(f"no region is named {name!r}: {suggestion(name, trace.region_names)}")
        regions = regions.take(regions.name == own)
        families.append(regions.replace(name=np.full(len(regions), index)))
    trace, _ = split_bursts(trace, Regions.concatenate(families))
    chosen = innermost(trace, families)
    cpu_ns = trace.bursts.duration.astype(float)
    for index, change in enumerate(machine.regions.values()):
        if change.duration is not None:
            cpu_ns[chosen == index] = change.duration * 1e9
        cpu_ns[chosen == index] /= change.ratio
    return Workload(trace, Durations(cpu_ns), tuple(warnings))
