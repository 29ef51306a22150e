from dimsim.trace.table import Column

def count(counts: Column, keys: Column) -> None:
    """Adds 1 to counts[key] for each key that is not negative."""

def place(
    next_free: Column,
    operations: dict[str, Column],
    position: Column,
    action: Column,
    cost: Column,
    amount: Column,
    target: Column,
) -> None:
    """Writes a batch of rows, each at the next free place of its position."""
