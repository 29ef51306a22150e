from pathlib import Path
from typing import Any

from dimsim.formats.paraver._rewriting import Rewriter
from dimsim.formats.paraver.header import Header
from dimsim.trace.table import Column

DROP: int
KEEP: int
BY_VALUE: int

class Filter(Rewriter):
    lost_calls: int
    lost_bursts: int
    useful_ns: float
    lost_ns: float
    def __init__(self, header: Header, path: Path, names: Column, rules: Any) -> None: ...
