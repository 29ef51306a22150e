from pathlib import Path
from typing import Any

from dimsim.formats.paraver._records import RecordParser
from dimsim.formats.paraver.header import Header
from dimsim.trace.table import Column

DROP: int
KEEP: int
BY_VALUE: int

class Survey(RecordParser):
    in_order: bool
    def __init__(self, header: Header, path: Path, begin: int, end: int) -> None: ...
    def calls_by_location(self) -> Column: ...

class Rewriter(RecordParser):
    lost_messages: int
    def take_text(self) -> bytes: ...
    def finish(self) -> None: ...

class Cutter(Rewriter):
    def __init__(
        self,
        header: Header,
        path: Path,
        names: Column,
        survey: Survey,
        duration_ns: int,
        numbers_turns: bool,
    ) -> None: ...
    @property
    def communicators(self) -> set[int]: ...

class Filter(Rewriter):
    lost_calls: int
    lost_bursts: int
    useful_ns: float
    lost_ns: float
    def __init__(self, header: Header, path: Path, names: Column, rules: Any) -> None: ...
