"""A model is a lowering: MPI's rules and a machine's shape turn a trace into a plan."""

from collections.abc import Hashable

from dimsim.machine import Machine
from dimsim.machine.layout import has_send_tail, intranode_path, node_kinds, site_kinds
from dimsim.replay.lowering import dimemas
from dimsim.replay.lowering.builder import Builder
from dimsim.replay.lowering.computation import (
    Durations,
    add_computation,
    add_measured_calls,
    waits_for_devices,
)
from dimsim.replay.lowering.unmodelled import keeps_measured_time
from dimsim.replay.plan import Plan
from dimsim.trace import Trace

__all__ = ["Durations", "lower", "shape_of"]


def lower(trace: Trace, machine: Machine, durations: Durations | None = None) -> Plan:
    builder = Builder(trace, machine)
    durations, with_devices = durations or Durations(), waits_for_devices(trace)
    if not with_devices:
        add_computation(builder, durations)
    add_measured_calls(builder, keeps_measured_time(trace, machine.model))
    if machine.model == "dimemas":
        dimemas.add_communication(builder)
    else:
        from dimsim.replay.lowering import loggp

        loggp.add_communication(builder)
    if with_devices:
        from dimsim.replay.lowering.devices import add_hosts_and_devices

        add_hosts_and_devices(builder, durations)
    return builder.finish()


def shape_of(machine: Machine) -> Hashable:
    """Machines of one shape share a plan, given the same trace and durations."""
    fills = machine.placement.order == "fill"
    shape: tuple[object, ...] = (
        machine.model,
        machine.placement,
        machine.eager_limit,
        tuple((group.count, group.site) for group in machine.nodes),
        tuple(kind.cpus for kind in node_kinds(machine)) if fills else (),
    )
    if machine.model == "dimemas":
        formulas = [(site.collectives, site.buses) for site in site_kinds(machine)]
        return (
            *shape,
            tuple(
                (own.model, tuple(own.operations.items()), buses)
                for own, buses in (*formulas, (machine.wan.collectives, None))
            ),
            tuple((line.sites, line.tags, line.sizes) for line in machine.wan.connections),
        )
    return (
        *shape,
        has_send_tail(machine),
        machine.collectives.library,
        tuple(machine.collectives.algorithms.items()),
        tuple(
            (path.eager_limit, tuple(piece.from_size for piece in path.pieces))
            for path in (intranode_path(machine), machine.network)
        ),
    )
