from dimsim.replay.engines._program import Program
from dimsim.trace.table import Column

VECTOR_LANES: int  # machines in one of the vectors in use

class Pass:
    def __init__(
        self, program: Program, coefficients: Column, operation_ends: Column | None
    ) -> None:
        """`operation_ends`, if given, is filled with the first lane's times."""

    def run(self) -> Column:
        """Each process's last clock, [process][lane]."""
