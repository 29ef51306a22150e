from dimsim.replay.engines._network import Network
from dimsim.replay.networks.pools import Pools

class QueuedLinks(Network):
    def __init__(self, pools: Pools) -> None: ...
