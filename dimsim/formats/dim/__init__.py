"""Dimemas's .dim traces: bursts and calls in order, without times."""

from pathlib import Path

from dimsim.trace import Trace


def locate(path: Path, head: bytes) -> Path | None:
    return path if head.lstrip().upper().startswith(b"#DIMEMAS:") else None


def read(path: Path) -> Trace:
    from dimsim.formats.dim.reader import read_dim

    return read_dim(path)
