"""Paraver traces: a .prv or .prv.gz, with its labels in a .pcf and a .row."""

from pathlib import Path

from dimsim.errors import InputError
from dimsim.files.reading import StrPath
from dimsim.formats.paraver.companions import LABEL_SUFFIXES, companion
from dimsim.trace import Trace

MAGIC = b"#Paraver"


def locate(path: Path, head: bytes) -> Path | None:
    if head.lstrip().startswith(MAGIC):
        return path
    if not path.is_file() or not path.name.lower().removesuffix(".gz").endswith(LABEL_SUFFIXES):
        return None
    records = companion(path, ".prv")
    if records is None:
        raise InputError("it holds only labels, and there is no .prv or .prv.gz beside it", path)
    return records


def read(path: StrPath) -> Trace:
    from dimsim.formats.paraver.reader import read_trace

    return read_trace(Path(path))


def write(trace: Trace, path: StrPath) -> tuple[str, ...]:
    """Writes `path`, compressed if it ends in .gz, and a .pcf and a .row beside it.

    Returns warnings about what the format cannot keep.
    """
    from dimsim.formats.paraver.writer import write_trace

    return write_trace(trace, Path(path))
