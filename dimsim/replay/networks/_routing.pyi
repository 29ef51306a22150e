from dimsim.replay.networks.wiring import Wiring

class Router:
    def __init__(self, wiring: Wiring) -> None: ...
    def route(self, source: int, destination: int) -> tuple[list[int], float]:
        """The limited links between two ranks, and the nanoseconds that the hops add."""
