from dimsim.trace.table import Column

def count(counts: Column, keys: Column) -> None:
    """Adds 1 to counts[key] for each key that is not negative."""

def claim(next_free: Column, keys: Column) -> Column:
    """Gives each key the place next_free[key], which then moves on by one."""
