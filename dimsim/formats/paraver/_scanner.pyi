from pathlib import Path
from typing import Any

from dimsim.formats.paraver._columns import Columns
from dimsim.formats.paraver.header import Header
from dimsim.trace.table import Column

OWN_RANK: int

class Scanner(Columns):
    has_samples: bool
    late_records: int
    overlapping_states: int
    backward_states: int
    calls_not_left: int
    sample_records: int
    def __init__(
        self,
        header: Header,
        path: Path,
        wanted: Column,
        sampled: bool = False,
        earlier: Scanner | None = None,
    ) -> None: ...
    def finish(self) -> dict[str, Any]: ...
