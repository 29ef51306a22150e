"""What the bottleneck rules for GPUs and CPUs share."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from dimsim.files.csv_tables import folded


class Finding(NamedTuple):
    pattern: str
    evidence: str
    remedy: str


class Counters:
    """One run's counters. A missing one is NaN, so a rule that needs it does not fire."""

    def __init__(self, values: Mapping[str, float]) -> None:
        self._values = {folded(name): v for name, v in values.items() if not math.isnan(v)}

    def __call__(self, *names: str) -> float:
        """The first of these that is known: tools have their own names for one thing."""
        return first_known(*(self._values.get(folded(name), math.nan) for name in names))

    def total(self, *parts: str) -> float:
        """The sum of the counters whose names hold all of `parts`."""
        found = [v for name, v in self._values.items() if all(folded(p) in name for p in parts)]
        return sum(found) if found else math.nan


def first_known(*values: float) -> float:
    return next((value for value in values if not math.isnan(value)), math.nan)


def ratio(part: float, whole: float) -> float:
    return part / whole if whole else math.nan
