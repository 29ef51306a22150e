"""Output that appears whole or not at all."""

import csv
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

from dimsim.errors import DimsimError, InputError
from dimsim.files.reading import StrPath

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_unfinished: set[Path] = set()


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
    _unfinished.add(partial)
    try:
        _create(partial, path)
        yield partial
        partial.replace(target)
    except OSError as error:
        raise DimsimError(f"{path}: cannot write it: {error.strerror or error}") from None
    finally:
        _remove(partial)


@contextmanager
def scratch_folder(beside: StrPath | None = None) -> Iterator[Path]:
    """Beside an output if that can be: the usual temporary folder is often small, or in memory."""
    from tempfile import mkdtemp

    parent = None if beside is None else Path(beside).resolve().parent
    try:
        folder = Path(mkdtemp(prefix=".partial-", dir=parent))
    except OSError:
        folder = Path(mkdtemp())
    _unfinished.add(folder)
    try:
        yield folder
    finally:
        _remove(folder)


def _create(partial: Path, path: StrPath) -> None:
    try:
        partial.parent.mkdir(parents=True, exist_ok=True)
        partial.touch()
    except OSError as error:
        raise InputError(f"cannot write it: {error.strerror}", path) from None


def _remove(partial: Path) -> None:
    with suppress(OSError):
        if partial.is_dir():
            from shutil import rmtree

            rmtree(partial)
        else:
            partial.unlink()
    _unfinished.discard(partial)


def remove_unfinished_files() -> None:
    """For a process that must end at once, without unwinding."""
    for partial in list(_unfinished):
        _remove(partial)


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
