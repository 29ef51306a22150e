"""Dense groups of points in one or two dimensions, with no radius or count to tune.

Coordinates are logarithms, so a distance is a relative difference, and nothing is scaled by its
range. Points are counted on a fine grid, cut liberally along valleys of their density, and the
pieces are joined again unless a valley between them is deep and beyond chance. Each step costs a
pass over the occupied cells, however many points lie in them.
"""

from dataclasses import dataclass

import numpy as np

from dimsim.trace.table import Column

STRAY = -1

_CELLS_PER_UNIT = 6  # the unit of length in this module is the resolution
_BINS_PER_UNIT = 3
_VALLEY_DEPTH = 0.5  # a valley has at most this share of the lower peak's density
_SIGMAS_TO_CUT = 3.0
_SIGMAS_TO_STAY_APART = 4.2
_GAP_TO_CUT = 2.0
_GAP_BETWEEN_SINGLES = 8.0  # larger groups need less, as the root of their size
_GAP_IN_DEVIATIONS = 4.0
_WIDEST_GAP = 20.0  # or a diffuse piece would swallow one neighbour after another
_FEWEST_POINTS = 3
_HEAVY_SHARE = 0.002  # of the total weight: such a piece is kept whatever its count
_FENCE_SPANS = 1.4  # beyond the 10th and 90th percentiles: 4.9 deviations of a Gaussian
_FENCE_MARGIN = 3.0


@dataclass(frozen=True)
class _Piece:
    cells: Column  # indices
    at: Column  # cells x axes
    count: Column

    def part(self, rows: Column) -> "_Piece":
        return _Piece(self.cells[rows], self.at[rows], self.count[rows])

    def joined(self, other: "_Piece") -> "_Piece":
        return _Piece(
            np.concatenate([self.cells, other.cells]),
            np.concatenate([self.at, other.at]),
            np.concatenate([self.count, other.count]),
        )

    def quantiles(self, *shares: float) -> Column:
        """shares x axes"""
        result = np.empty((len(shares), self.at.shape[1]))
        for axis, values in enumerate(self.at.T):
            order = np.argsort(values)
            below = np.cumsum(self.count[order])
            result[:, axis] = values[order[np.searchsorted(below, np.array(shares) * below[-1])]]
        return result

    def variance(self, direction: Column) -> float:
        values = self.at @ direction
        mean = values @ self.count / self.count.sum()
        return float((values - mean) ** 2 @ self.count / max(self.count.sum() - 1, 1))


def dense_groups(points: Column, weights: Column, kinds: Column, resolution: float) -> Column:
    """A group number from 0 for each point (a row of `points`), or STRAY.

    A gap that could be chance still parts two pieces that have no kind of point in common.
    """
    cell_of, everything = _on_grid(points / resolution)
    weight = np.bincount(cell_of, weights)
    pieces = [
        piece
        for piece in _cut(everything)
        if piece.count.sum() >= _FEWEST_POINTS
        or weight[piece.cells].sum() >= _HEAVY_SHARE * weight.sum()
    ]
    kind = np.empty(len(weight), kinds.dtype)
    kind[cell_of] = kinds
    return _fenced(everything, _joined(pieces, kind))[cell_of]


def _on_grid(points: Column) -> tuple[Column, _Piece]:
    steps = ((points - points.min(axis=0)) * _CELLS_PER_UNIT).astype(np.int64)
    keys = np.ravel_multi_index(tuple(steps.T), tuple(steps.max(axis=0) + 1))
    _, cell_of, count = np.unique(keys, return_inverse=True, return_counts=True)
    centres = np.column_stack([np.bincount(cell_of, axis) / count for axis in points.T])
    return cell_of, _Piece(np.arange(len(count)), centres, count)


def _directions(axes: int) -> Column:
    if axes == 1:
        return np.ones((1, 1))
    angles = np.radians([0, 90, 45, 135])
    return np.column_stack([np.cos(angles), np.sin(angles)])


def _cut(everything: _Piece) -> list[_Piece]:
    done, pending = [], [everything]
    while pending:
        piece = pending.pop()
        parts = _cut_at_gaps(piece) or _cut_at_valley(piece)
        if parts:
            pending += parts
        else:
            done.append(piece)
    return done


def _cut_at_gaps(piece: _Piece) -> list[_Piece]:
    for values in piece.at.T if len(piece.cells) > 1 else ():
        order = np.argsort(values)
        gaps = np.flatnonzero(np.diff(values[order]) >= _GAP_TO_CUT)
        if len(gaps):
            return [piece.part(rows) for rows in np.split(order, gaps + 1)]
    return []


def _cut_at_valley(piece: _Piece) -> list[_Piece]:
    if piece.count.sum() < _SIGMAS_TO_CUT**2:
        return []
    least_depth, below = np.inf, None
    for direction in _directions(piece.at.shape[1]):
        values = piece.at @ direction
        depth, position = _valley(values, piece.count, _SIGMAS_TO_CUT)
        if depth < least_depth:
            least_depth, below = depth, values < position
    return [] if below is None else [piece.part(below), piece.part(~below)]


def _valley(
    values: Column, count: Column, sigmas: float, between: tuple[float, float] = (-np.inf, np.inf)
) -> tuple[float, float]:
    """The deepest valley beyond chance: its density over the lower peak's, and where it is.

    Windows of every width are tried, so tight and diffuse groups are judged alike.
    """
    start = values.min()
    histogram = np.bincount(((values - start) * _BINS_PER_UNIT).astype(np.int64), count)
    best = (np.inf, np.nan)
    width = _BINS_PER_UNIT
    while width + 2 <= len(histogram):
        # Padding lets the windows of the peaks hang over the ends.
        padding = np.zeros(width)
        total = np.cumsum(np.concatenate([padding, histogram, padding[1:]]))
        inside = total[width:] - total[:-width]
        valley = inside[width:-width]
        left = np.maximum.accumulate(inside)[: -2 * width]
        right = np.maximum.accumulate(inside[::-1])[::-1][2 * width :]
        peak = np.minimum(left, right)
        centre = start + (np.arange(len(valley)) + 1 + width / 2) / _BINS_PER_UNIT
        # The root of a Poisson count has a variance of 1/4, whatever its mean.
        real = (np.sqrt(2 * peak) - np.sqrt(2 * valley) >= sigmas) & (
            valley <= _VALLEY_DEPTH * peak
        )
        real &= (centre > between[0]) & (centre < between[1])
        if real.any():
            depth = np.where(real, (valley + 1) / (peak + 1), np.inf)
            deepest = np.flatnonzero(depth == depth.min())
            best = min(best, (float(depth.min()), float(centre[deepest[len(deepest) // 2]])))
        width += (width + 1) // 2
    return best


def _joined(pieces: list[_Piece], kind: Column) -> list[_Piece]:
    """Joins neighbours, the nearest first, until all that are left stand apart."""
    if len(pieces) < 2:
        return pieces
    alive = np.ones(len(pieces), bool)
    shapes = np.array([_shape(piece) for piece in pieces])
    distance = np.array([_distances(shapes, index, alive) for index in range(len(pieces))])
    while True:
        first, second = divmod(int(distance.argmin()), len(pieces))
        if np.isinf(distance[first, second]):
            return [piece for piece, kept in zip(pieces, alive, strict=True) if kept]
        distance[first, second] = distance[second, first] = np.inf
        one, other = pieces[first], pieces[second]
        related = np.isin(kind[one.cells], kind[other.cells]).any()
        if _distance(one, other) >= (_WIDEST_GAP if related else _GAP_TO_CUT):
            continue
        if _valley_between(one, other, shapes[first, 0], shapes[second, 0]):
            continue
        pieces[first] = pieces[first].joined(pieces[second])
        shapes[first] = _shape(pieces[first])
        alive[second] = False
        distance[second] = distance[:, second] = np.inf
        distance[first] = distance[:, first] = _distances(shapes, first, alive)


def _shape(piece: _Piece) -> Column:
    """Per axis: the median, the least and greatest value, and the gap that surely ends it."""
    deviation = np.sqrt([piece.variance(axis) for axis in np.eye(piece.at.shape[1])])
    reach = np.maximum(_GAP_IN_DEVIATIONS * deviation, _least_gap(piece))
    return np.array([piece.quantiles(0.5)[0], piece.at.min(axis=0), piece.at.max(axis=0), reach])


def _least_gap(piece: _Piece) -> float:
    return max(_GAP_BETWEEN_SINGLES / float(np.sqrt(piece.count.sum())), 1.0)


def _distances(shapes: Column, index: int, alive: Column) -> Column:
    """From one piece's median to the others'; infinite where they are plainly apart."""
    median, low, high, reach = shapes.transpose(1, 0, 2)
    gap = np.maximum(low - high[index], low[index] - high)
    near = alive & (gap < np.maximum(reach, reach[index])).all(axis=1)
    near[index] = False
    return np.where(near, np.linalg.norm(median - median[index], axis=1), np.inf)


def _distance(one: _Piece, other: _Piece) -> float:
    """About the least distance between their cells, along the axis where it is greater."""
    smaller, larger = sorted([one.at, other.at], key=len)
    outside = np.maximum(larger.min(axis=0) - smaller, smaller - larger.max(axis=0)).max(axis=1)
    inwards = np.abs(smaller - larger.mean(axis=0)).max(axis=1)
    nearest = smaller[[outside.argmin(), inwards.argmin()]]
    return float(np.abs(larger[:, None] - nearest).max(axis=2).min())


def _valley_between(first: _Piece, second: _Piece, median: Column, other_median: Column) -> bool:
    both = first.joined(second)
    directions = list(_directions(len(median)))
    if len(median) > 1 and (median != other_median).any():
        spread = [first.variance(axis) + second.variance(axis) + 0.1 for axis in np.eye(2)]
        across = (other_median - median) / spread
        directions.append(across / np.linalg.norm(across))
    for direction in directions:
        low, high = sorted([float(median @ direction), float(other_median @ direction)])
        valley = _valley(both.at @ direction, both.count, _SIGMAS_TO_STAY_APART, (low, high))
        if np.isfinite(valley[0]):
            return True
    return False


def fences(low: Column, high: Column, resolution: float = 1.0) -> tuple[Column, Column]:
    """The limits of a group, from its 10th and 90th percentiles."""
    margin = np.maximum(_FENCE_SPANS * (high - low), _FENCE_MARGIN * resolution)
    return low - margin, high + margin


def _fenced(everything: _Piece, pieces: list[_Piece]) -> Column:
    """Each cell's group: its own piece if within its fences, else the nearest that has room."""
    group = np.full(len(everything.cells), STRAY, np.int32)
    limits = [fences(*piece.quantiles(0.1, 0.9)) for piece in pieces]
    for index, (piece, (low, high)) in enumerate(zip(pieces, limits, strict=True)):
        group[piece.cells[((piece.at >= low) & (piece.at <= high)).all(axis=1)]] = index
    strays = everything.part(group == STRAY)
    nearest = np.ones(len(strays.cells))
    for index, (low, high) in enumerate(limits):
        distance = (np.abs(2 * strays.at - low - high) / (high - low)).max(axis=1)
        group[strays.cells[distance < nearest]] = index
        nearest = np.minimum(nearest, distance)
    return group
