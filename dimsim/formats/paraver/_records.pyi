from pathlib import Path

from dimsim.formats.paraver.header import Header

class RecordParser:
    line: int
    latest_time_seen: int
    messages_left_out: int
    text_lines: list[tuple[int, bytes]]
    def __init__(self, header: Header, path: Path) -> None: ...
    @property
    def record_counts(self) -> dict[str, int]: ...
    def feed(self, chunk: bytes) -> None: ...
