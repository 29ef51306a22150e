import numpy as np
from numpy.typing import NDArray

def instruction_sets() -> list[tuple[str, bool]]:
    """The name of each that this processor runs, widest first, and whether it has FMA."""

def arithmetic(instruction_set: int, fused: bool, single: bool, rounds: int) -> float:
    """Returns the floating-point operations done."""

def scalar_arithmetic(rounds: int) -> float: ...
def sweep(instruction_set: int, data: NDArray[np.uint8], update: bool, laps: int) -> float:
    """Reads the data, and with `update` also writes it back. Returns the bytes moved."""
