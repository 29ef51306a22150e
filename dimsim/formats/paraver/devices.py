"""GPU streams. In a .prv they are threads, named so in the .row, that run kernels and copies."""

import numpy as np

from dimsim.formats.paraver import codes
from dimsim.formats.paraver.labels import Labels, verbatim
from dimsim.trace import NONE, DeviceWork, DeviceWorkKind, Events, EventType, LocationKind, Trace
from dimsim.trace._search import first_after
from dimsim.trace.table import Column

_TITLES = {
    codes.GPU_KERNEL: "GPU kernel or copy",
    codes.GPU_WORK_KIND: "Kind of GPU work",
    codes.GPU_WORK_BYTES: "Bytes copied",
    codes.GPU_WORK_WAITED: "Nanoseconds since the launch",
}


def with_device_events(trace: Trace) -> Trace:
    """Adds the events that describe the GPU's work."""
    work = trace.device_work.take(trace.device_work.duration > 0)
    if not len(work):
        return trace

    def events(kind: int, time: Column, value: Column) -> Events:
        kinds = np.full(len(work), kind)
        return Events(location=work.location, time=time, type=kinds, value=value).take(value >= 0)

    waited = np.where(work.launched == NONE, NONE, work.begin - work.launched)
    every = Events.concatenate(
        [
            trace.events,
            events(codes.GPU_KERNEL, work.end, np.zeros(len(work))),
            events(codes.GPU_KERNEL, work.begin, work.name + 1),
            events(codes.GPU_WORK_KIND, work.begin, work.kind),
            events(codes.GPU_WORK_BYTES, work.begin, np.where(work.bytes, work.bytes, NONE)),
            events(codes.GPU_WORK_WAITED, work.begin, waited),
        ]
    )
    values = {
        codes.GPU_KERNEL: dict(enumerate(["End", *map(verbatim, trace.device_work_names)])),
        codes.GPU_WORK_KIND: {kind.value: kind.name.lower() for kind in DeviceWorkKind},
    }
    types = {kind: EventType(title, values.get(kind, {})) for kind, title in _TITLES.items()}
    return trace.replace(
        events=every.take(np.lexsort((every.time, every.location))),
        event_types={**trace.event_types, **types},
    )


def with_device_work(trace: Trace, labels: Labels) -> Trace:
    """Moves the running and copying states of GPU streams out of the bursts and overheads."""
    is_stream = trace.locations.kind == LocationKind.GPU_STREAM
    if not is_stream.any():
        return trace
    copying = [name == codes.STATE_NAMES[codes.MEMORY_TRANSFER] for name in trace.overhead_names]
    is_copy = is_stream[trace.overheads.location] & np.array(copying, bool)[trace.overheads.name]
    is_kernel = is_stream[trace.bursts.location]
    parts = (trace.bursts.take(is_kernel), trace.overheads.take(is_copy))
    kinds = (DeviceWorkKind.KERNEL, DeviceWorkKind.HOST_TO_DEVICE)
    work = DeviceWork.concatenate(
        [
            DeviceWork(location=p.location, begin=p.begin, end=p.end, kind=np.full(len(p), kind))
            for p, kind in zip(parts, kinds, strict=True)
        ]
    )
    work = work.take(np.lexsort((work.begin, work.location)))

    def stated(kind: int) -> Column:
        events = trace.events.take(trace.events.type == kind)
        offsets = np.searchsorted(events.location, np.arange(len(is_stream) + 1))
        row = first_after(offsets, events.time, work.location, work.begin) - 1
        found = (row >= offsets[work.location]) & (np.append(events.time, NONE)[row] == work.begin)
        return np.where(found, np.append(events.value, NONE)[row], NONE)

    values, name = np.unique(stated(codes.GPU_KERNEL), return_inverse=True)
    titles = [labels.routine(codes.GPU_KERNEL, v) if v > 0 else "unnamed" for v in values.tolist()]
    kind, waited = stated(codes.GPU_WORK_KIND), stated(codes.GPU_WORK_WAITED)
    describing = is_stream[trace.events.location] & np.isin(trace.events.type, list(_TITLES))
    return trace.replace(
        device_work=work.replace(
            name=name,
            kind=np.where((kind >= 0) & (kind < len(DeviceWorkKind)), kind, work.kind),
            bytes=np.maximum(stated(codes.GPU_WORK_BYTES), 0),
            launched=np.where(waited < 0, NONE, np.maximum(work.begin - waited, NONE)),
        ),
        device_work_names=tuple(titles),
        bursts=trace.bursts.take(~is_kernel),
        counters={name: counts[~is_kernel] for name, counts in trace.counters.items()},
        overheads=trace.overheads.take(~is_copy),
        events=trace.events.take(~describing),
    )
