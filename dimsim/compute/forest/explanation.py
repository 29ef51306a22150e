"""What a forest says about the counters: which matter, in which direction, and which are alike."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage

from dimsim.compute.forest.counter_models import r_squared
from dimsim.compute.forest.curves import Array, Forest
from dimsim.compute.forest.trees import GrownForest

FEWEST_RUNS = 8
GOOD_R_SQUARED = 0.95

_TREES = 200
_TEST_SHARE = 0.2
_LEADING = 6
_GRID = 12
_ALIKE = 0.95  # rank correlation
_VARIANCE_SHOWN = 0.95
_FLAT = 0.02  # of time, between the ends of a partial dependence


@dataclass(frozen=True)
class Score:
    """On the fifth of the runs that was set aside. R² is for the logarithm of time."""

    inputs: tuple[str, ...]
    r_squared: float
    error: float


@dataclass(frozen=True)
class Dependence:
    """The forest's mean time when one input is set to each of `values` in every run."""

    name: str
    values: tuple[float, ...]
    time_s: tuple[float, ...]
    direction: str  # rises, falls, flat or mixed


@dataclass(frozen=True)
class Component:
    variance: float  # its share
    loadings: Mapping[str, float]  # largest first


@dataclass(frozen=True)
class Explanation:
    importance: Mapping[str, float]  # largest first; %IncMSE as a fraction
    full: Score
    reduced: Score
    partial_dependence: tuple[Dependence, ...]
    groups: tuple[tuple[str, ...], ...]  # of redundant inputs, the most important leading
    components: tuple[Component, ...]


def explain(inputs: Mapping[str, Array], time: Array, point: Array) -> Explanation:
    """`point` numbers the distinct runs, so that no repeat of a test run is in the training set."""
    names, x = list(inputs), np.column_stack(list(inputs.values()))
    points = np.random.default_rng(0).permutation(point.max() + 1)
    test = np.isin(point, points[: max(2, round(_TEST_SHARE * len(points)))])

    def scored(columns: list[int]) -> tuple[GrownForest, Score]:
        forest = GrownForest(x[~test][:, columns], time[~test], _TREES)
        predicted = forest.curve()(x[test][:, columns])
        fit = r_squared(np.log(predicted), np.log(time[test]))
        error = float(np.abs(predicted / time[test] - 1).mean())
        return forest, Score(tuple(names[column] for column in columns), fit, error)

    forest, full = scored(list(range(len(names))))
    importance = forest.importance()
    ranking = np.argsort(-importance, kind="stable").tolist()
    count = _LEADING
    forest, reduced = scored(ranking[:count])
    while reduced.r_squared < min(GOOD_R_SQUARED, full.r_squared - 0.01) and count < len(names):
        count *= 2
        forest, reduced = scored(ranking[:count])
    curve, kept = forest.curve(), x[:, ranking[:count]]
    ranked = [names[column] for column in ranking]
    return Explanation(
        importance={names[column]: float(importance[column]) for column in ranking},
        full=full,
        reduced=reduced,
        partial_dependence=tuple(
            _dependence(curve, kept, index, name) for index, name in enumerate(ranked[:_LEADING])
        ),
        groups=_groups(x[:, ranking], ranked),
        components=_components(x, names),
    )


def _dependence(forest: Forest, x: Array, column: int, name: str) -> Dependence:
    values = np.unique(np.quantile(x[:, column], np.linspace(0, 1, _GRID), method="nearest"))
    runs = x[:: 1 + len(x) // 100].copy()
    log_times = []
    for value in values:
        runs[:, column] = value
        log_times.append(np.log(forest(runs)).mean())
    extent, change = np.ptp(log_times), log_times[-1] - log_times[0]
    direction = "rises" if change > 0 else "falls"
    if extent < _FLAT or abs(change) < extent / 2:
        direction = "flat" if extent < _FLAT else "mixed"
    return Dependence(name, tuple(values.tolist()), tuple(np.exp(log_times).tolist()), direction)


def _ranks(column: Array) -> Array:
    ordered = np.sort(column)
    return np.searchsorted(ordered, column) + np.searchsorted(ordered, column, "right")


def _groups(x: Array, names: list[str]) -> tuple[tuple[str, ...], ...]:
    if len(names) < 2:
        return ()
    correlation = np.corrcoef([_ranks(column) for column in x.T])
    distance = np.maximum(0, 1 - np.abs(correlation[np.triu_indices(len(names), 1)]))
    groups: dict[Any, list[str]] = {}
    labels = fcluster(linkage(distance, "complete"), 1 - _ALIKE, "distance")
    for label, name in zip(labels, names, strict=True):
        groups.setdefault(label, []).append(name)
    return tuple(tuple(group) for group in groups.values() if len(group) > 1)


def _components(x: Array, names: list[str]) -> tuple[Component, ...]:
    """Principal components of the standardised inputs; logarithms, where they are positive."""
    scaled = np.column_stack([np.log(c) if c.min() > 0 else c for c in x.T])
    scaled = (scaled - scaled.mean(axis=0)) / np.maximum(scaled.std(axis=0), 1e-300)
    _, strengths, directions = np.linalg.svd(scaled, full_matrices=False)
    variance = strengths**2 / np.sum(strengths**2)
    components = []
    for index in range(1 + np.count_nonzero(np.cumsum(variance) < _VARIANCE_SHOWN)):
        loadings = directions[index] * strengths[index] / np.sqrt(len(x))
        order = np.argsort(-np.abs(loadings), kind="stable")
        loadings = loadings * np.sign(loadings[order[0]])
        ranked = {names[column]: float(loadings[column]) for column in order}
        components.append(Component(float(variance[index]), ranked))
    return tuple(components)
