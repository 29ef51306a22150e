"""Burst durations while what-ifs are changing them."""

from collections.abc import Callable
from dataclasses import dataclass, field

from dimsim.machine.whatifs import RegionChange
from dimsim.replay.lowering import Durations
from dimsim.study.whatifs.selection import Selection
from dimsim.trace import Trace
from dimsim.trace.table import Column


@dataclass(eq=False)
class Work:
    """A value for each of the trace's bursts, changed in place."""

    trace: Trace
    cpu_ns: Column  # which the machine's CPU ratio will divide
    unscaled_ns: Column  # which it will not
    warnings: list[str] = field(default_factory=list)

    def durations(self) -> Durations:
        return Durations(self.cpu_ns, self.unscaled_ns if self.unscaled_ns.any() else None)


@dataclass(frozen=True)
class Kind:
    """One way of changing bursts. `bursts.KINDS` lists them in the order in which they apply."""

    asked_by: Callable[[RegionChange], bool]
    apply: Callable[[Work, Selection], None]
    innermost_only: bool = True  # where nested regions both ask for it
