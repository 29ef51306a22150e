"""Fit one efficiency factor against the count of ranks, and say how unsure the fit is beyond them.

A law is for the factor's inverse, the time that it costs: a + b x shape(ranks). Cross-validation
picks one. The interval does not trust that pick: it draws from every shape that the data allow.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from dimsim.trace.table import Column

Shape = Callable[[Column], Column]

CONSTANT, SATURATING = "constant", "saturating"
# From the mildest to the steepest, with the shape as it is written after the coefficient.
LAWS: Mapping[str, tuple[str, Shape]] = {
    CONSTANT: ("", np.zeros_like),
    SATURATING: ("(1 - 1/P)", lambda ranks: 1 - 1 / ranks),
    "logarithmic": ("log2(P)", np.log2),
    "surface": ("P^(1/3)", np.cbrt),
    "square root": ("P^(1/2)", np.sqrt),
    "Amdahl": ("P", lambda ranks: ranks),
    "P log P": ("P log2(P)", lambda ranks: ranks * np.log2(ranks)),
    "quadratic": ("P^2", np.square),
}
DRAWS = 2000

_NOISE_FLOOR = 0.003  # relative; no two runs agree better
_CLEARLY_BETTER = 0.8  # a steeper law must cut the cross-validation error to this share
_EXPONENTS = np.arange(0.1, 2.01, 0.1)  # shapes between the laws, for the interval
# No law holds for ever: per doubling beyond the data, its growth and the factor itself wander.
_GROWTH_DRIFT = 0.2
_LEVEL_DRIFT = 0.01


@dataclass(frozen=True)
class Fit:
    law: str
    offset: float
    slope: float
    error: float  # relative, when each count of ranks is left out in turn and predicted

    @property
    def formula(self) -> str:
        if self.law == CONSTANT:
            return f"{1 / self.offset:.4g}"
        sign = "+" if self.slope >= 0 else "-"
        return f"1 / ({self.offset:.4g} {sign} {abs(self.slope):.3g} {LAWS[self.law][0]})"

    def cost(self, ranks: Column) -> Column:
        return self.offset + self.slope * LAWS[self.law][1](ranks)


def _weighted_basis(shape: Shape, ranks: Column, cost: Column) -> Column:
    return np.column_stack([np.ones(len(ranks)), shape(ranks)]) / cost[:, None]


def _coefficients(law: str, ranks: Column, cost: Column) -> Column:
    """Least relative squares. Only a saturating cost may fall: no gain goes on without end."""
    basis = _weighted_basis(LAWS[law][1], ranks, cost)
    offset, slope = coefficients = np.linalg.lstsq(basis, np.ones(len(cost)))[0]
    if slope < 0 and (law != SATURATING or offset + slope < 0.5 * cost.min()):
        return np.array([np.sum(1 / cost) / np.sum(1 / cost**2), 0.0])
    return coefficients


def fit_law(ranks: Column, cost: Column) -> Fit:
    """The mildest law that no steeper one clearly beats at predicting runs that it has not seen."""
    fits = []
    for law, (_, shape) in LAWS.items():
        misses = np.empty(len(ranks))
        for count in np.unique(ranks):
            out = ranks == count
            offset, slope = _coefficients(law, ranks[~out], cost[~out])
            misses[out] = (offset + slope * shape(ranks[out])) / cost[out] - 1
        offset, slope = _coefficients(law, ranks, cost)
        fits.append(Fit(law, float(offset), float(slope), float(np.sqrt(np.mean(misses**2)))))
    least = min(fit.error for fit in fits)
    return next(fit for fit in fits if _CLEARLY_BETTER * fit.error <= least + 1e-9)


def drawn_costs(ranks: Column, cost: Column, targets: Column, seed: int) -> Column:
    """DRAWS x targets: costs that the data allow, each shape weighted by how well it fits."""
    random = np.random.default_rng(seed)
    shapes = [shape for _, shape in LAWS.values()]
    shapes += [lambda count, power=power: count**power for power in _EXPONENTS]  # type: ignore[misc]
    prior = np.append(np.ones(len(LAWS)), np.full(len(_EXPONENTS), 4 / len(_EXPONENTS)))
    prior[0] = 3
    at = np.append(targets, ranks.max())
    drawn, weights = zip(*(_posterior(s, ranks, cost, at, random) for s in shapes), strict=True)
    weight = (np.exp(np.array(weights) - np.max(weights)) * prior[:, None]).ravel()
    chosen = np.concatenate(drawn)[random.choice(len(weight), DRAWS, p=weight / weight.sum())]
    last, growth = chosen[:, -1:], chosen[:, :-1] - chosen[:, -1:]
    reach = np.sqrt(np.maximum(np.log2(targets / ranks.max()), 0))
    growth *= np.exp(_GROWTH_DRIFT * reach * random.standard_normal((DRAWS, 1)))
    drift = np.exp(_LEVEL_DRIFT * reach * random.standard_normal((DRAWS, 1)))
    return np.maximum(last + growth, 0.25 * cost.min()) * drift


def _posterior(
    shape: Shape, ranks: Column, cost: Column, at: Column, random: np.random.Generator
) -> tuple[Column, Column]:
    """Draws of new measurements under one shape, and the logarithm of each one's weight.

    This is Bayesian linear regression with unknown noise. Slopes are weighed by the rise that they
    give over the measured counts, so that all shapes start level.
    """
    span = float(np.ptp(shape(ranks)))
    used = 2 if span else 1
    basis = _weighted_basis(lambda count: shape(count) / (span or 1), ranks, cost)[:, :used]
    covariance = np.linalg.inv(basis.T @ basis)
    best = covariance @ basis.sum(axis=0)
    freedom = len(cost) - used + 1
    squares = float(np.sum((basis @ best - 1) ** 2)) + _NOISE_FLOOR**2
    noise = np.sqrt(squares / random.chisquare(freedom, (DRAWS, 1)))
    drawn = best + noise * (
        random.standard_normal((DRAWS, used)) @ np.linalg.cholesky(covariance).T
    )
    values = drawn @ np.array([np.ones(len(at)), shape(at) / (span or 1)])[:used]
    values[:, :-1] *= np.exp(np.minimum(noise, 1) * random.standard_normal((DRAWS, 1)))
    evidence = math.lgamma(freedom / 2) - freedom / 2 * math.log(math.pi * squares)
    evidence += np.linalg.slogdet(covariance)[1] / 2
    if not span:
        return values, np.full(DRAWS, evidence)
    rise = drawn[:, 1] / cost.min()
    allowed = (rise >= 0) | (shape is LAWS[SATURATING][1])
    density = 0.2 / (np.abs(rise) + 0.01) / cost.min()  # each order of magnitude is as likely
    return values, np.where(allowed, evidence + np.log(density), -np.inf)
