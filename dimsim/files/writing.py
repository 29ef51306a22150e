"""Output that appears whole or not at all."""

import csv
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from dimsim.errors import DimsimError, InputError
from dimsim.files.reading import StrPath

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@contextmanager
def whole_file(path: StrPath) -> Iterator[Path]:
    """A temporary path, with the same extension, that becomes `path` if the block succeeds."""
    target = Path(path)
    if target.is_dir():
        raise InputError("cannot write it: it is a folder", target)
    if target.exists() and not target.is_file():  # a pipe or device must not be replaced
        yield target
        return
    target = target.resolve()
    partial = target.with_name(f".partial-{os.getpid()}-{target.name}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        partial.touch()
    except OSError as error:
        raise InputError(f"cannot write it: {error.strerror}", path) from None
    try:
        yield partial
        partial.replace(target)
    except OSError as error:
        raise DimsimError(f"{path}: cannot write it: {error.strerror or error}") from None
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: StrPath, text: str) -> None:
    with whole_file(path) as partial:
        partial.write_text(text, encoding="utf-8")


def csv_cell(value: Any) -> Any:
    """Unknown is empty, and text that a spreadsheet would run as a formula gets a leading `'`."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, str) and value.startswith(_FORMULA_STARTS):
        return "'" + value
    return value


def write_csv_rows(file: TextIO, rows: Iterable[Sequence[Any]]) -> None:
    csv.writer(file, lineterminator="\n").writerows(map(csv_cell, row) for row in rows)


def write_csv(path: StrPath, header: Sequence[Any], rows: Iterable[Sequence[Any]]) -> None:
    with whole_file(path) as partial, partial.open("w", newline="", encoding="utf-8") as file:
        write_csv_rows(file, [header])
        write_csv_rows(file, rows)
