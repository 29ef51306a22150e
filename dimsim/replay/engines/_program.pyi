from threading import Event

from dimsim.replay.plan import Plan

class Program:
    def __init__(self, plan: Plan, stop: Event | None = None) -> None: ...
    def stuck(self) -> dict[int, int]: ...
