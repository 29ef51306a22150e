from pathlib import Path

from dimsim.formats.paraver._records import RecordParser
from dimsim.formats.paraver._rewriting import Rewriter
from dimsim.formats.paraver.header import Header
from dimsim.trace.table import Column

class Survey(RecordParser):
    in_order: bool
    def __init__(self, header: Header, path: Path, begin: int, end: int) -> None: ...
    def calls_by_location(self) -> Column: ...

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
