"""A machine's ideal counterpart: the same ranks, protocols and CPUs, but messages cost nothing."""

from dataclasses import replace
from typing import TypeVar

from dimsim.machine.hardware import UNLIMITED, Path, Piece
from dimsim.machine.machine import Machine

_AnyPath = TypeVar("_AnyPath", bound=Path)


def _free(path: _AnyPath) -> _AnyPath:
    return replace(
        path,
        latency=0.0,
        bandwidth=UNLIMITED,
        send_overhead=0.0,
        recv_overhead=0.0,
        send_tail=0.0,
        send_bandwidth=UNLIMITED,
        recv_bandwidth=UNLIMITED,
        send_buffer=0.0,
        burst=0.0,
        pieces=tuple(Piece(from_size=piece.from_size) for piece in path.pieces),
    )


def with_free_network(machine: Machine) -> Machine:
    """Only coefficients change, so both machines run the same plan."""
    lines = tuple(
        replace(line, bandwidth=UNLIMITED, latency=0.0, flight_time=0.0)
        for line in machine.wan.connections
    )
    return replace(
        machine,
        network=replace(_free(machine.network), topology=None),
        intranode=machine.intranode and _free(machine.intranode),
        async_progress=True,
        collectives=replace(machine.collectives, reduce_bandwidth=UNLIMITED),
        nodes=tuple(
            replace(group, latency=None, intranode=None, wan_latency=None)
            for group in machine.nodes
        ),
        sites=tuple(replace(site, bandwidth=None, flight_times=()) for site in machine.sites),
        wan=replace(machine.wan, latency=0.0, bandwidth=UNLIMITED, connections=lines),
    )
