"""Rows that carry a group number, and how alike two groups are."""

from collections.abc import Mapping
from typing import TypeVar

import numpy as np

from dimsim.trace.table import Column

Key = TypeVar("Key")


def rows_by_group(group: Column) -> list[Column]:
    """The rows of group 0, 1 and so on, each in order. Negative groups are left out."""
    groups = int(group.max(initial=-1)) + 1
    small = np.maximum(group, -1).astype(np.min_scalar_type(-groups - 1))  # sorts in linear time
    order = np.argsort(small, kind="stable")
    return np.split(order, np.searchsorted(small[order], np.arange(groups)))[1:]


def shares(index: Column, weights: Column | None = None) -> dict[int, float]:
    """The share of all rows, or of their weight, that has each index. NONE is left out."""
    totals = np.bincount(index + 1, weights)
    present = np.flatnonzero(totals[1:])
    return dict(zip(present.tolist(), (totals[present + 1] / totals.sum()).tolist(), strict=True))


def overlap(one: Mapping[Key, float], other: Mapping[Key, float]) -> float:
    """How much two sets of shares have in common, from 0 to 1."""
    return sum((min(share, other.get(key, 0.0)) for key, share in one.items()), 0.0)
