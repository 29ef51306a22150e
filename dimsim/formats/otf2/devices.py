"""Kernels and copies: the regions and one-sided transfers on an archive's GPU streams."""

import numpy as np

from dimsim.formats.gpu_calls import launches_kernel
from dimsim.formats.otf2.definitions import Definitions
from dimsim.formats.otf2.regions import ARTIFICIAL_ROLE, RegionTable
from dimsim.trace import NONE, DeviceWork, DeviceWorkKind, Locations, Regions
from dimsim.trace.table import Column

COPY_NAMES = ("copy to device", "copy to host", "copy between devices")
ACCELERATOR_STREAM = 2

_IDLE_NAMES = ("COMPUTE IDLE", "compute_idle")


def kernels_of(
    regions: Regions, host: Regions, table: RegionTable, places: Locations
) -> DeviceWork:
    """`regions` lie on streams and `host` on threads; all names are numbers in `table`."""
    is_work = [r.role != ARTIFICIAL_ROLE and r.name not in _IDLE_NAMES for r in table.regions]
    kernels = regions.take(np.array(is_work)[regions.name])
    inner = (kernels.location[1:] == kernels.location[:-1]) & (
        kernels.depth[1:] > kernels.depth[:-1]
    )
    kernels = kernels.take(~np.append(inner, False)[: len(kernels)])  # ranges around kernels
    launches = host.take(np.array([launches_kernel(name) for name in table.names])[host.name])
    return DeviceWork(
        location=kernels.location,
        begin=kernels.begin,
        end=kernels.end,
        name=kernels.name,
        launched=_launch_times(kernels, launches, places),
    )


def _launch_times(kernels: Regions, launches: Regions, places: Locations) -> Column:
    """Known where a rank's launches and kernels can pair in only one way: a single stream."""
    launched = np.full(len(kernels), NONE, np.int64)
    offsets = kernels.offsets(len(places))
    streams = np.flatnonzero(np.diff(offsets))
    launcher = places.rank[launches.location]
    order = np.lexsort((launches.begin, launcher))
    rank, first, count = np.unique(places.rank[streams], return_index=True, return_counts=True)
    for own, stream in zip(rank[count == 1], streams[first[count == 1]], strict=True):
        low, high = np.searchsorted(launcher, [own, own + 1], sorter=order)
        rows = slice(offsets[stream], offsets[stream + 1])
        if high - low == rows.stop - rows.start:
            launched[rows] = np.minimum(launches.begin[order[low:high]], kernels.begin[rows])
    return launched


def copies_of(rows: Column, definitions: Definitions, first_name: int) -> DeviceWork:
    """A stream gets from the host and puts to it. Their names are COPY_NAMES, from `first_name`."""
    location, begin, end, size, outward, window, remote = rows
    kind = np.where(outward, DeviceWorkKind.DEVICE_TO_HOST, DeviceWorkKind.HOST_TO_DEVICE)
    ends, which = np.unique(
        window.astype(np.uint64) << 32 | remote.astype(np.uint64), return_inverse=True
    )
    on_devices = _stream_ends(definitions)
    between = np.array([divmod(end, 2**32) in on_devices for end in ends.tolist()], bool)
    kind[between[which]] = DeviceWorkKind.DEVICE_TO_DEVICE
    name = first_name + kind - DeviceWorkKind.HOST_TO_DEVICE
    return DeviceWork(location=location, begin=begin, end=end, name=name, kind=kind, bytes=size)


def _stream_ends(definitions: Definitions) -> set[tuple[int, int]]:
    """Each (window, rank in it) that is a GPU stream."""
    streams = {loc.reference for loc in definitions.locations() if loc.type == ACCELERATOR_STREAM}
    communicators, located = definitions.communicators(), definitions.paradigm_locations()
    found = set()
    for window, communicator in definitions.window_communicators().items():
        for group in communicators.get(communicator, ()):
            references = located.get(group.paradigm, [])
            members = range(len(references)) if group.global_peers else group.members or ()
            for remote, member in enumerate(members):
                if member < len(references) and references[member] in streams:
                    found.add((window, remote))
    return found
