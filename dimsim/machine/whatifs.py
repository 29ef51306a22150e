"""The settings of a machine file that change the program, not the hardware."""

from dataclasses import dataclass

from dimsim.machine.units import Ratio, Seconds


@dataclass(frozen=True, kw_only=True)
class RegionChange:
    """What happens to the bursts of a region, a call site, a cluster or `event:TYPE=VALUE`."""

    ratio: Ratio = 1.0  # 2 halves them; unlimited removes them
    duration: Seconds | None = None  # each burst takes this long, as Dimemas's negative ratio says
    balance: bool = False
