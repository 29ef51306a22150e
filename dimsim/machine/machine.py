"""An abstract machine, and the what-ifs to apply on it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from dimsim.files.reading import StrPath
from dimsim.machine.hardware import (
    Collectives,
    Cpu,
    Network,
    NodeGroup,
    Path,
    Placement,
    Site,
    Wan,
)
from dimsim.machine.units import Bytes
from dimsim.machine.whatifs import RegionChange


@dataclass(frozen=True, kw_only=True)
class Machine:
    """Immutable, in base units: seconds, bytes, bytes per second."""

    name: str = ""
    model: Literal["loggp", "dimemas"] = "loggp"
    placement: Placement = field(default_factory=Placement)
    cpu: Cpu = field(default_factory=Cpu)
    network: Network = field(default_factory=Network)
    intranode: Path | None = None  # None: the network's costs, without its limits
    # Messages of this size or more wait for their receive. "trace": as prv2dim or the .dim says.
    eager_limit: Bytes | Literal["trace"] = 32768.0
    async_progress: bool = True  # False: a rendezvous moves only while its ranks are in MPI
    collectives: Collectives = field(default_factory=Collectives)
    nodes: tuple[NodeGroup, ...] = ()  # none: as many identical nodes as the placement needs
    sites: tuple[Site, ...] = ()
    wan: Wan = field(default_factory=Wan)
    regions: Mapping[str, RegionChange] = field(default_factory=dict)
    warnings: tuple[str, ...] = field(default=(), compare=False)  # from reading it; not a key

    @staticmethod
    def load(source: "Machine | StrPath") -> "Machine":
        """A machine from a YAML file, a Dimemas .cfg, a preset's name or "ideal"."""
        from dimsim.machine.loading import load_machine

        return source if isinstance(source, Machine) else load_machine(source)
