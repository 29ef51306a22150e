from dimsim.trace.table import Column

OMIT: int
BREAK: int
SECONDS: int

def print_rows(turns: Column, matrices: list[Column]) -> tuple[memoryview, Column]: ...
