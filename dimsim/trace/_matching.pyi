from dimsim.trace.table import Column

Keys = tuple[Column, Column, Column, Column]

def pair_in_order(offers: Keys, takers: Keys) -> Column:
    """For each taker, the oldest offer with the same four int32 keys not yet taken, or -1."""
