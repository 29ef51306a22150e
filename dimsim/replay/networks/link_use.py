"""How busy the shared links were in a replay."""

from dataclasses import dataclass

import numpy as np

from dimsim.replay.networks.wiring import Wiring
from dimsim.trace.table import Column


@dataclass(frozen=True)
class Link:
    link: str
    utilisation: float  # the share of its capacity used, over the whole run
    bytes: int


@dataclass(frozen=True, eq=False)
class LinkUse:
    wiring: Wiring
    utilisation: Column
    bytes: Column

    def hottest(self, count: int = 10) -> list[Link]:
        used = np.flatnonzero(self.utilisation)
        order = used[np.argsort(-self.utilisation[used], kind="stable")[:count]]
        return [
            Link(self.wiring.name(link), float(self.utilisation[link]), int(self.bytes[link]))
            for link in order.tolist()
        ]
