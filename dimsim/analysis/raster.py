"""Add intervals up on a grid of rows and time slots, so that later work is the same at any size."""

from dataclasses import dataclass

import numpy as np

from dimsim.trace.table import Column
from dimsim.trace.tables import Intervals

_CHUNK = 2**16  # temporaries stay in the cache


@dataclass(frozen=True)
class Grid:
    row_of: Column  # per location; negative for those left out
    rows: int
    begin_ns: float
    end_ns: float
    slots: int

    def time_inside(self, intervals: Intervals) -> Column:
        """The ns of each interval that lie on the grid."""
        begin, end = round(self.begin_ns), round(self.end_ns)
        time = intervals.end.clip(begin, end) - intervals.begin.clip(begin, end)
        return time if self.row_of.min() >= 0 else time * (self.row_of >= 0)[intervals.location]

    def coverage(
        self,
        intervals: Intervals,
        layer: Column | None = None,
        layers: int = 1,
        weight: Column | None = None,
    ) -> Column:
        """[layer, row, slot]: the covered fraction of each slot, times `weight`, added over a row.

        Intervals in a negative layer are left out.
        """
        width = self.slots + 2
        change = np.zeros(layers * self.rows * width)
        scale = self.slots / max(self.end_ns - self.begin_ns, 1)
        for first in range(0, len(intervals), _CHUNK):
            chunk = slice(first, first + _CHUNK)
            row = self.row_of[intervals.location[chunk]].astype(np.int64)
            own_layer = 0 if layer is None else layer[chunk].astype(np.int64)
            shown = (row >= 0) & (own_layer >= 0)
            line = (own_layer * self.rows + row) * width * shown
            amount = shown * (1.0 if weight is None else weight[chunk])
            # Coverage steps up at a begin and down at an end; its running sum fills the middle.
            for times, step in ((intervals.begin, amount), (intervals.end, -amount)):
                place = np.clip((times[chunk] - self.begin_ns) * scale, 0, self.slots)
                slot = place.astype(np.int64)
                later = (place - slot) * step
                np.add.at(change, line + slot, step - later)
                np.add.at(change, line + slot + 1, later)
        return change.reshape(layers, self.rows, width).cumsum(axis=2)[:, :, : self.slots]


def time_until(begin: Column, end: Column, times: Column) -> Column:
    """The ns that one location's intervals, of which there are some, cover up to each time."""
    begun = np.searchsorted(begin, times, side="right")
    still_to_run = np.maximum(end[begun - 1] - times, 0)
    return np.where(begun > 0, np.cumsum(end - begin)[begun - 1] - still_to_run, 0)
