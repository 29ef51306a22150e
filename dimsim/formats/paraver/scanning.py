"""Runs a parser over a whole file, and judges whether that file is whole."""

from contextlib import suppress
from pathlib import Path

from dimsim.errors import InputError
from dimsim.files import limits
from dimsim.files.reading import LineChunks
from dimsim.formats.paraver._records import RecordParser
from dimsim.formats.paraver._scanner import Scanner
from dimsim.formats.paraver.header import Header
from dimsim.trace.table import Column


def scan(path: Path, header: Header, wanted: Column) -> tuple[Scanner, bool]:
    """Reads the wanted locations, and tells whether the file ends with a whole record.

    One pass, nearly always: only samples and records out of order make it start again.
    """
    scanner, sampled, in_order = Scanner(header, path, wanted), False, False
    while True:
        chunks = LineChunks(path)
        for chunk in chunks:
            scanner.feed(chunk)
            if scanner.most_rows > limits.MAX_ROWS:
                cause = f"more records than the limit of {limits.MAX_ROWS:,}"
                raise InputError(f"{cause}; read a part, with `dimsim cut`", path, scanner.line)
            if scanner.has_samples and not sampled and not in_order:
                break
        whole = feed_tail(scanner, chunks, header)
        if scanner.has_samples and not sampled and not in_order:
            scanner, sampled = Scanner(header, path, wanted, sampled=True), True
        elif scanner.late_records and not in_order:
            scanner, in_order = Scanner(header, path, wanted, sampled, earlier=scanner), True
        else:
            return scanner, whole


def feed_tail(parser: RecordParser, chunks: LineChunks, header: Header) -> bool:
    """A last line without a newline counts if the trace has reached its end; else it is cut off."""
    tail = chunks.tail.strip()
    if chunks.cut_short:
        return False
    if not tail:
        return True
    with suppress(InputError, ValueError, IndexError):
        if not tail.startswith(b"#"):
            time = int(tail.split(b":")[6 if tail.startswith(b"1:") else 5])
            if max(parser.latest_time_seen, time * header.unit_ns) < header.duration_ns:
                return False
        parser.feed(tail + b"\n")
        return True
    return False
