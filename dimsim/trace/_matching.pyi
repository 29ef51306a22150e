from dimsim.trace.table import Column

Keys = tuple[Column, Column, Column, Column]

def pair_in_order(
    offers: Keys, takers: Keys, offered_at: Column | None = None, taken_at: Column | None = None
) -> Column:
    """For each taker, the oldest offer with the same four int32 keys not yet taken, or -1.

    Given positions, a taker cannot have an offer that comes after it.
    """
