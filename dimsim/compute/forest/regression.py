"""Parametric fits. All weigh relative error, since times span orders of magnitude."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from scipy.optimize import least_squares, nnls

from dimsim.compute.forest.curves import Array, Corrected, Curve, Terms, likeness, products

# A factor is (power, power of the logarithm).
_WHOLE_POWERS = ((1, 0), (2, 0), (3, 0), (-1, 0))
_COMMON_FACTORS = (*_WHOLE_POWERS, (0.5, 0), (1, 1), (0, 1), (-0.5, 0))
_RARE_FACTORS = ((1.5, 0), (2, 1), (2.5, 0), (4, 0), (2 / 3, 0), (-2 / 3, 0))
_MAX_POINTS = 300


def _library(inputs: int, factors: Sequence[tuple[float, int]]) -> tuple[Array, Array]:
    """The constant, then products of factors of up to three inputs, or two if there are many."""
    choices = np.array([(0, 0), *factors], float)
    most = 3 if inputs <= 3 else 2
    picks: list[tuple[int, ...]] = [()]
    for _ in range(inputs):
        grown = ((*pick, k) for pick, k in product(picks, range(len(choices))))
        picks = [pick for pick in grown if np.count_nonzero(pick) <= most]
    terms = choices[np.array(picks)]
    return terms[..., 0], terms[..., 1]


def _design(x: Array, y: Array, weights: Array, powers: Array, logs: Array) -> tuple[Array, Array]:
    """Unit columns whose combination should equal `weights`, and the lengths they had."""
    columns = products(x, powers, logs) * (weights / y)[:, None]
    lengths = np.maximum(np.linalg.norm(columns, axis=0), 1e-300)
    return columns / lengths, lengths


def fit_terms(x: Array, y: Array, weights: Array, powers: Array, logs: Array) -> Terms:
    """A sum of the given terms, none negative: costs only add up."""
    design, lengths = _design(x, y, weights, powers, logs)
    coefficients = nnls(design, weights, maxiter=50 * len(powers))[0]
    used = coefficients > 1e-9 * coefficients.max()
    return Terms((coefficients / lengths)[used], powers[used], logs[used])


def fit_polynomial(x: Array, y: Array, weights: Array) -> Terms:
    return fit_terms(x, y, weights, *_library(x.shape[1], _WHOLE_POWERS))


def fit_few_terms(x: Array, y: Array, weights: Array) -> Terms:
    """A constant and the fewest terms, such as n^1.5 or n log n, that the data asks for."""
    factors = _COMMON_FACTORS + (_RARE_FACTORS if x.shape[1] == 1 else ())
    return fewest_terms(x, y, weights, *_library(x.shape[1], factors))


def fewest_terms(x: Array, y: Array, weights: Array, powers: Array, logs: Array) -> Terms:
    """The first term is the constant. Another joins only if it halves the squared error."""
    design, _ = _design(x, y, weights, powers, logs)
    chosen, misfit = [0], np.inf
    while len(chosen) < max(2, min(x.shape[1] + 2, len(y) // 2)):
        trial, trial_misfit = _with_best_term(design, weights, chosen)
        for _ in chosen[1:] * 2:  # an earlier choice may no longer be the best
            trial, trial_misfit = _with_best_term(design, weights, [0, *trial[2:]])
        if len(chosen) > 1 and (trial_misfit**2 > misfit**2 / 2 or misfit < 1e-9):
            break
        chosen, misfit = trial, trial_misfit
    return fit_terms(x, y, weights, powers[chosen], logs[chosen])


def _with_best_term(design: Array, target: Array, chosen: list[int]) -> tuple[list[int], float]:
    span = np.linalg.qr(design[:, chosen])[0]
    fresh = design - span @ (span.T @ design)
    gain = (target @ fresh) / np.maximum(np.linalg.norm(fresh, axis=0), 1e-7)
    shortlist = [k for k in np.argsort(-gain, kind="stable")[:8].tolist() if k not in chosen] or [0]
    misfit, best = min((nnls(design[:, [*chosen, k]], target)[1], k) for k in shortlist)
    return [*chosen, best], misfit


def fit_monomial(x: Array, y: Array) -> Terms:
    """A linear model between logarithms."""
    centre = np.log(x).mean(axis=0)
    design = np.column_stack([np.ones(len(y)), np.log(x) - centre])
    level, *powers = np.linalg.lstsq(design, np.log(y))[0]
    return Terms(np.exp([level - centre @ powers]), np.array([powers]), np.zeros((1, len(powers))))


def fit_power_law(x: Array, y: Array, weights: Array) -> Terms:
    """A constant plus one term whose exponents are free."""
    centre = np.exp(np.average(np.log(x), axis=0, weights=weights))
    no_logs = np.zeros((2, x.shape[1]))

    def misfit(powers: Array) -> Array:
        design, _ = _design(x / centre, y, weights, np.array([0 * powers, powers]), no_logs)
        return design @ nnls(design, weights)[0] - weights

    start = np.clip(fit_monomial(x, y).powers[0], -3.9, 4.9)
    powers = least_squares(misfit, start, bounds=(-4, 5), max_nfev=30, ftol=1e-5).x
    return fit_terms(x, y, weights, np.array([0 * powers, powers]), no_logs)


def fit_linear(x: Array, y: Array) -> Terms:
    """Ordinary least squares, for values that may be zero or negative."""
    powers = np.vstack([np.zeros(x.shape[1]), np.eye(x.shape[1])])
    design, lengths = _design(x, np.ones(len(y)), np.ones(len(y)), powers, 0 * powers)
    return Terms(np.linalg.lstsq(design, y)[0] / lengths, powers, 0 * powers)


def corrected(trend: Curve, x: Array, y: Array) -> Corrected:
    """Follows steps that no formula has, such as a cache's size or a GPU's last wave.

    The misfit is a Gaussian process whose reach and noise give the best leave-one-out error.
    """
    rows = np.unique(np.linspace(0, len(y) - 1, _MAX_POINTS).round().astype(int))
    points, misfit = np.log(x[rows]), np.log(y[rows] / trend(x[rows]))
    extent = np.maximum(np.ptp(points, axis=0), 1e-9)
    trials = []
    for reach in (0.1, 1.0):
        strengths, directions = np.linalg.eigh(likeness(points, points, reach * extent))
        for noise in (0.002, 0.03, 0.3, 3.0):
            inverse = (directions / (strengths + noise)) @ directions.T
            weights = inverse @ misfit
            trials.append((np.mean((weights / np.diag(inverse)) ** 2), weights, reach * extent))
    _, weights, lengths = min(trials, key=lambda trial: trial[0])
    return Corrected(trend, points, weights, lengths)
