from dimsim.trace.table import Column
from dimsim.trace.tables import Bursts, Calls, Events, Intervals

SENDS: int
POSTS: int
COMPLETES: int
MAY_COMPLETE: int
SEVERAL: int

class CallFinder:
    def __init__(self, calls: Calls, offsets: Column, roles: Column) -> None: ...
    def find(
        self,
        role: int,
        location: Column,
        time: Column,
        left: Column,
        not_before: Column | None = None,
    ) -> Column: ...

def parts_outside(intervals: Intervals, calls: Calls) -> Column | None: ...
def sites_of_next_calls(bursts: Bursts, calls: Calls) -> Column: ...
def nest(
    events: Events, kinds: tuple[int, ...], last_times: Column
) -> tuple[dict[str, Column], list[tuple[int, int]]]: ...
