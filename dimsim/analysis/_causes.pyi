from dimsim.analysis.activities import Labelled
from dimsim.trace.table import Column

def follow(start: int, before_cause: Column, before_itself: Column) -> Column:
    """The waits that the critical path jumps at, latest first."""

class Blame:
    """Nanoseconds of waiting, by the code that caused them."""

    by_group: Column  # [code][group of waits]
    by_location: Column  # [code][where it ran]
    direct: Column  # [code]: the part that did not pass through another wait

    def __init__(
        self, pieces: Labelled, names: int, locations: int, waits: int, groups: int
    ) -> None: ...
    def run(
        self,
        order: Column,
        group: Column,
        own_piece: Column,
        late_piece: Column,
        late_location: Column,
        since: Column,
        unexplained: int,
    ) -> None:
        """Settles the waits in `order`, latest first. `late_piece` is the first one too late."""
