"""What each thread and GPU stream is doing, as labelled intervals for tables and timelines."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from dimsim.errors import InputError, suggestion
from dimsim.files.reading import StrPath
from dimsim.formats import load
from dimsim.trace import NONE, DeviceWorkKind, Regions, Trace
from dimsim.trace.mpi import CallKind, kind_of
from dimsim.trace.table import Column, column
from dimsim.trace.tables import Intervals

COMPUTATION = "Computation"
OVERHEAD = "Overhead"
GPU_KERNEL = "GPU kernel"
GPU_COPY = "GPU copy"
STATE_OF_CALL = {
    CallKind.POINT_TO_POINT: "Send, receive",
    CallKind.COMPLETION: "Wait, test, probe",
    CallKind.PROBE: "Wait, test, probe",
    CallKind.COLLECTIVE: "Collective",
    CallKind.ONE_SIDED: "One-sided, MPI-IO",
    CallKind.IO: "One-sided, MPI-IO",
    CallKind.INIT: "Other MPI",
    CallKind.FINALIZE: "Other MPI",
    CallKind.OTHER: "Other MPI",
}


@dataclass(frozen=True, eq=False, kw_only=True)
class Labelled(Intervals):
    """Intervals that do not overlap on a location, in any order."""

    label: Column = column(np.int32)


@dataclass(frozen=True)
class Activities:
    """Parts that share one list of names; kept apart, so that no table is copied."""

    names: tuple[str, ...]
    parts: tuple[Labelled, ...]

    @classmethod
    def of(cls, *parts: tuple[Intervals, Column | int, Sequence[str]]) -> "Activities":
        """From (rows, each row's index in names, names). Equal names become one activity."""
        index: dict[str, int] = {}
        labelled = []
        for rows, name, names in parts:
            label = np.array([index.setdefault(n, len(index)) for n in names], np.int32)[name]
            labelled.append(
                Labelled(
                    location=rows.location,
                    begin=rows.begin,
                    end=rows.end,
                    label=np.broadcast_to(label, len(rows)),
                )
            )
        return cls(tuple(index), tuple(labelled))

    def total_ns(self) -> Column:
        total = np.zeros(len(self.names))
        for part in self.parts:
            total += np.bincount(part.label, part.duration, len(self.names))
        return total


def timed(source: Trace | StrPath, wanted: str) -> Trace:
    """The trace, if its ranks share a clock."""
    trace = load(source)
    if trace.timing == "bursts_only":
        raise InputError(
            f"it holds the durations of bursts but no common clock, so it has no {wanted}; "
            "replay it on a machine first (-m MACHINE)",
            trace.source or None,
        )
    return trace


def named(name: str, names: Sequence[str], kind: str) -> int:
    """The index of a name that the user gave, in any letter case if that is unambiguous."""
    if name in names:
        return names.index(name)
    alike = [index for index, other in enumerate(names) if other.casefold() == name.casefold()]
    if len(alike) != 1:
        raise InputError(f"there is no {kind} {name!r}; {suggestion(name, names)}")
    return alike[0]


def regions_of(trace: Trace) -> Regions:
    if not len(trace.regions):
        raise InputError(
            'it has no regions; mark some with dimsim_trace.region("name")', trace.source or None
        )
    return trace.regions


def activities(trace: Trace, by: str) -> Activities:
    """By state, call or site, the parts are the bursts, calls, overheads and device work."""
    return tuple(GROUPINGS.values())[named(by, tuple(GROUPINGS), "grouping")](trace)


def _gpu_states(trace: Trace) -> tuple[Intervals, Column, Sequence[str]]:
    is_copy = trace.device_work.kind != DeviceWorkKind.KERNEL
    return trace.device_work, is_copy.astype(np.int8), (GPU_KERNEL, GPU_COPY)


def _by_state(trace: Trace) -> Activities:
    states = [STATE_OF_CALL[kind_of(name)] for name in trace.function_names]
    return Activities.of(
        (trace.bursts, 0, [COMPUTATION]),
        (trace.calls, trace.calls.function, states),
        (trace.overheads, 0, [OVERHEAD]),
        _gpu_states(trace),
    )


def _by_call(trace: Trace) -> Activities:
    return Activities.of(
        (trace.bursts, 0, [COMPUTATION]),
        (trace.calls, trace.calls.function, trace.function_names),
        (trace.overheads, trace.overheads.name, trace.overhead_names),
        _gpu_states(trace),
    )


def _by_site(trace: Trace) -> Activities:
    sites = [trace.site_label(site) for site in range(len(trace.sites))]
    unplaced = f"{COMPUTATION}, site unknown" if sites else COMPUTATION
    computations = [unplaced, *(f"{COMPUTATION} up to {site}" for site in sites)]
    places = ["", *(f" at {site}" for site in sites)]
    key = trace.calls.function.astype(np.int64) * len(places) + trace.calls.site + 1
    used, call = np.unique(key, return_inverse=True)
    calls = [trace.function_names[k // len(places)] + places[k % len(places)] for k in used]
    return Activities.of(
        (trace.bursts, trace.bursts.site + 1, computations),
        (trace.calls, call, calls),
        (trace.overheads, trace.overheads.name, trace.overhead_names),
        _gpu_states(trace),
    )


def _by_region(trace: Trace) -> Activities:
    pieces = innermost(regions_of(trace))
    return Activities.of((pieces, pieces.label, trace.region_names), _gpu_states(trace))


def _by_kernel(trace: Trace) -> Activities:
    if not len(trace.device_work):
        raise InputError("it has no GPU kernels or copies", trace.source or None)
    return Activities.of((trace.device_work, trace.device_work.name, trace.device_work_names))


GROUPINGS: dict[str, Callable[[Trace], Activities]] = {
    "state": _by_state,
    "call": _by_call,
    "site": _by_site,
    "region": _by_region,
    "kernel": _by_kernel,
}


def innermost(regions: Regions) -> Labelled:
    """Regions cut into pieces, each named after the innermost region that is open."""
    count = len(regions)
    row = np.arange(count)
    by_depth = np.argsort(regions.depth, kind="stable")
    depth = regions.depth.astype(np.int64)
    place = np.searchsorted((depth * count + row)[by_depth], (depth - 1) * count + row) - 1
    parent = by_depth[place]
    contained = (regions.location[parent] == regions.location) & (
        regions.end[parent] > regions.begin
    )
    parent = np.where((place >= 0) & (parent < row) & contained, parent, NONE)

    children = by_depth[parent[by_depth] >= 0]
    owner = parent[children]
    is_first = np.diff(owner, prepend=NONE) != 0
    is_last = np.diff(owner, append=NONE) != 0
    own_end = regions.end.copy()
    own_end[owner[is_first]] = regions.begin[children[is_first]]
    resumed_end = np.where(is_last, regions.end[owner], regions.begin[np.roll(children, -1)])
    return Labelled(
        location=np.append(regions.location, regions.location[children]),
        begin=np.append(regions.begin, regions.end[children]),
        end=np.append(own_end, np.maximum(resumed_end, regions.end[children])),
        label=np.append(regions.name, regions.name[owner]),
    )
