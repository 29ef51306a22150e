from dimsim.trace.table import Column

class MaxMin:
    def __init__(self, capacity: Column) -> None: ...
