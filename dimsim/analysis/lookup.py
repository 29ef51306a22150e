"""Find moments among rows that are sorted by location, then by time."""

from typing import Literal

import numpy as np

from dimsim.trace.table import Column


def insertion_rows(
    rows: tuple[Column, Column], moments: tuple[Column, Column], side: Literal["left", "right"]
) -> Column:
    """`numpy.searchsorted` over (location, time) pairs; the moments are sorted by location too."""
    (location, time), (asked_location, asked_time) = rows, moments
    result = np.empty(len(asked_time), np.int64)
    starts = np.flatnonzero(np.diff(asked_location, prepend=-1))
    stops = np.append(starts[1:], len(asked_time))
    firsts = np.searchsorted(location, asked_location[starts], "left")
    lasts = np.searchsorted(location, asked_location[starts], "right")
    for start, stop, first, last in zip(starts, stops, firsts, lasts, strict=False):
        result[start:stop] = first + np.searchsorted(time[first:last], asked_time[start:stop], side)
    return result
