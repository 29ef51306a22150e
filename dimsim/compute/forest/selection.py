"""Problem scaling: choose a model of time for inside, above and below the measured range.

Each zone has its own contest, on runs held out in the way that the zone's questions lie: between
the others, or beyond all of them.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from dimsim.compute.forest import regression
from dimsim.compute.forest.counter_models import FITS, model_counter
from dimsim.compute.forest.curves import Array, Curve, Median, ViaCounters
from dimsim.compute.forest.mars import fit_mars
from dimsim.compute.forest.model import CONFIDENCE, ZONES, Choice, MachineModel, Range
from dimsim.compute.forest.trees import GrownForest

_FORMULAS = {
    "polynomial": regression.fit_polynomial,
    "few terms": regression.fit_few_terms,
    "power law": regression.fit_power_law,
}
_NEAR_END = ", near end"
_FAR_END_WEIGHT = 0.02
_LAST_REGIME_RUNS = 5
_INNER_FOLDS = 5
_SHARES_HELD_OUT = (0.07, 0.14, 0.21)
_TREES = 30


@dataclass(frozen=True)
class _Points:
    """Distinct points in order, with the median of their repeats."""

    x: Array
    time: Array
    counters: Array  # point x counter
    kinds: tuple[str, ...]  # of each counter's model

    def take(self, rows: Array) -> "_Points":
        return _Points(self.x[rows], self.time[rows], self.counters[rows], self.kinds)


def medians_by_point(x: Array, values: Array) -> tuple[Array, Array]:
    """The distinct rows of `x` in order, and the median of the rows of `values` at each."""
    points, which = np.unique(x, axis=0, return_inverse=True)
    order = np.argsort(which.ravel(), kind="stable")
    groups = np.split(values[order], np.flatnonzero(np.diff(which.ravel()[order])) + 1)
    return points, np.array([np.median(group, axis=0) for group in groups])


def fit_machine(x: Array, time: Array, counters: Array) -> MachineModel:
    """`counters` has a column for each leading counter, or none."""
    at, values = medians_by_point(x, np.column_stack([time, counters]))
    kinds = tuple(model_counter(at, column).kind for column in values.T[1:])
    points = _Points(at, values[:, 0], values[:, 1:], kinds)
    inside = _choose(points, "inside", None, _repeat_width(x, time))
    choices = {zone: _choose(points, zone, inside, 0) for zone in ZONES[1:]}
    ranges = tuple(Range(float(column.min()), float(column.max())) for column in at.T)
    return MachineModel(ranges, {"inside": inside, **choices})


def _repeat_width(x: Array, time: Array) -> float:
    """How far single runs stray from the median of their repeats."""
    _, which, repeats = np.unique(x, axis=0, return_inverse=True, return_counts=True)
    strays = np.log(time / medians_by_point(x, time)[1][which.ravel()])
    return interval_width(strays[repeats[which.ravel()] > 1]) if repeats.max() > 1 else 0.0


def _candidates(points: _Points, zone: str) -> dict[str, Curve]:
    """In order of preference, for ties."""
    x, time = points.x, points.time
    weightings = {"": np.ones(len(time))}
    if zone != "inside":
        log_x = np.log(x)
        place = ((log_x - log_x.min(axis=0)) / np.maximum(np.ptp(log_x, axis=0), 1e-9)).mean(axis=1)
        remoteness = 1 - place if zone == "above" else place
        weightings[_NEAR_END] = _FAR_END_WEIGHT**remoteness
    trends: dict[str, Curve] = {
        name + suffix: fit(x, time, weights)
        for suffix, weights in weightings.items()
        for name, fit in _FORMULAS.items()
    }
    if zone != "inside":  # after a step, such as leaving a cache, earlier runs only mislead
        nearest = remoteness.argsort(kind="stable")[: max(_LAST_REGIME_RUNS, len(time) // 3)]
        trends["last regime"] = regression.fit_few_terms(
            x[nearest], time[nearest], np.ones(len(nearest))
        )
    trends["MARS"] = fit_mars(x, time)
    found: dict[str, Curve] = {name: regression.corrected(c, x, time) for name, c in trends.items()}
    found["median of formulas"] = Median(tuple(found.values()))

    pairs = zip(points.kinds, points.counters.T, strict=True)
    counters = tuple(FITS[kind](x, values) for kind, values in pairs)
    inputs = np.column_stack([x, points.counters])
    found["forest"] = ViaCounters(counters, GrownForest(inputs, time, _TREES).curve())
    if counters and (points.counters >= 0).all():
        each = np.eye(inputs.shape[1])[x.shape[1] :]
        powers = np.vstack([0 * each[:1], each])
        costs = regression.fit_terms(inputs, time, [*weightings.values()][-1], powers, 0 * powers)
        priced = ViaCounters(counters, costs)
        if (priced(x) > 0).all():
            found["cost per counter"] = regression.corrected(priced, x, time)
    return found


def _folds(x: Array, zone: str) -> Iterator[tuple[Array, Array]]:
    """Masks of the points to fit and to test."""
    if zone == "inside":
        for fold in range(_INNER_FOLDS):
            fit = np.arange(len(x)) % _INNER_FOLDS != fold
            between = ((x >= x[fit].min(axis=0)) & (x <= x[fit].max(axis=0))).all(axis=1)
            if (between & ~fit).any():
                yield fit, between & ~fit
        return
    for column in x.T if zone == "above" else -x.T:
        values = np.unique(column)
        counts = {1, 2} if len(values) < 10 else {round(s * len(values)) for s in _SHARES_HELD_OUT}
        for count in sorted(counts):
            if len(values) - count >= min(count + 1, 3):
                yield column < values[-count], column >= values[-count]


def log_errors(curve: Curve, x: Array, measured: Array) -> Array:
    """Infinite where the curve gives no positive time."""
    with np.errstate(all="ignore"):
        return np.nan_to_num(np.log(curve(x) / measured), nan=np.inf, posinf=np.inf, neginf=np.inf)


def mean_errors(misses: Mapping[str, Array]) -> dict[str, float]:
    """Mean relative errors, best first, of the candidates that always gave a time."""
    with np.errstate(over="ignore"):
        errors = {name: float(np.abs(np.expm1(miss)).mean()) for name, miss in misses.items()}
    ranked = sorted(errors, key=lambda name: round(errors[name], 6))
    return {name: errors[name] for name in ranked if np.isfinite(errors[name])}


def interval_width(misses: Array, independent: int | None = None) -> float:
    """The wider of Student's interval, which allows for few samples, and the plain quantile."""
    student = stdtrit(independent or len(misses), (1 + CONFIDENCE) / 2) * np.sqrt(
        np.mean(misses**2)
    )
    return float(max(student, np.quantile(np.abs(misses), CONFIDENCE)))


def _choose(points: _Points, zone: str, inside: Choice | None, repeat_width: float) -> Choice:
    final = _candidates(points, zone)
    parts: dict[str, list[Array]] = {name: [] for name in final}
    distances = []
    for fit, test in _folds(points.x, zone):
        x, known = points.x[test], points.x[fit]
        distances.append(np.abs(np.log(x / np.clip(x, known.min(0), known.max(0)))).sum(axis=1))
        for name, curve in _candidates(points.take(fit), zone).items():
            parts.get(name, []).append(log_errors(curve, x, points.time[test]))
    misses = {n: np.concatenate(p) for n, p in parts.items() if p and len(p) == len(distances)}
    errors = mean_errors(misses)
    if not errors:
        return Choice("median of formulas", final["median of formulas"], {}, None)
    name = next(iter(errors))
    # The winner's error is flattered by its having won, so the runners-up count as well.
    leaders = np.concatenate([misses[leader] for leader in list(errors)[:3]])
    if inside is None:
        width = np.hypot(interval_width(leaders, len(misses[name])), repeat_width)
        return Choice(name, final[name], errors, float(width))
    growth = interval_width(leaders, len(distances)) / np.concatenate(distances).mean()
    return Choice(name, final[name], errors, inside.width or 0.0, float(growth))
