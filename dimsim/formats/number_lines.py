"""Writes the text of .prv and .dim files: several kinds of record, merged in one order.

A field is an integer, or one of three marks: OMIT prints nothing, BREAK starts another line, and
SECONDS prints the nanoseconds in the next field as seconds.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dimsim.formats._printing import BREAK, OMIT, SECONDS, print_rows
from dimsim.trace.table import Column

__all__ = [
    "BREAK",
    "OMIT",
    "SECONDS",
    "Fields",
    "Records",
    "merged",
    "only_where",
    "printed",
    "unmarked",
]

Fields = Sequence[Column | int]  # a two-dimensional column stands for several fields

_CELLS_AT_ONCE = 2**20


@dataclass(frozen=True)
class Records:
    key: Column  # decides the order; ties keep that of the list of kinds, then that of the rows
    fields: Callable[[Column], Fields]  # of the given rows


def only_where(wanted: Column, *fields: Column | int) -> list[Column]:
    return [np.where(wanted, np.asarray(field, np.int64), OMIT) for field in fields]


def unmarked(values: Column) -> Column:
    """For users' own numbers: the three lowest 64-bit values would be taken for marks."""
    return np.maximum(values, SECONDS + 1)


def merged(kinds: Sequence[Records]) -> Column:
    """The order in which to print, as places in the kinds laid end to end."""
    return np.argsort(np.concatenate([kind.key for kind in kinds]), kind="stable")


def printed(kinds: Sequence[Records], order: Column) -> Iterator[tuple[memoryview, Column]]:
    """Blocks of text, each with the offset in it of every record."""
    firsts = np.cumsum([0, *(len(kind.key) for kind in kinds)])
    nothing = np.zeros(0, np.int64)
    widest = max(_matrix(kind, nothing).shape[1] for kind in kinds)
    block = max(1, _CELLS_AT_ONCE // widest)
    for start in range(0, len(order), block):
        places = order[start : start + block]
        turns = (np.searchsorted(firsts, places, side="right") - 1).astype(np.uint8)
        matrices = [
            _matrix(kind, places[turns == turn] - firsts[turn]) for turn, kind in enumerate(kinds)
        ]
        yield print_rows(turns, matrices)


def _matrix(kind: Records, rows: Column) -> Column:
    fields = kind.fields(rows)
    widths = [np.shape(field)[1] if np.ndim(field) == 2 else 1 for field in fields]
    matrix = np.empty((len(rows), sum(widths)), np.int64)
    at = 0
    for field, width in zip(fields, widths, strict=True):
        matrix[:, slice(at, at + width) if np.ndim(field) == 2 else at] = field
        at += width
    return matrix
