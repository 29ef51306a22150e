"""Each counter as a function of the problem's parameters, by a linear model or by MARS."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dimsim.compute.forest.curves import Array, Curve
from dimsim.compute.forest.mars import fit_mars
from dimsim.compute.forest.regression import fit_linear, fit_monomial

# In order of preference. The last two work between logarithms, so need positive values.
FITS: dict[str, Callable[[Array, Array], Curve]] = {
    "linear": fit_linear,
    "log-linear": fit_monomial,
    "MARS": fit_mars,
}
_FOLDS = 4


@dataclass(frozen=True)
class CounterModel:
    kind: str
    curve: Curve
    r_squared: float  # on held-out runs


def r_squared(predicted: Array, measured: Array) -> float:
    return float(1 - np.mean((predicted - measured) ** 2) / max(np.var(measured), 1e-300))


def model_counter(x: Array, values: Array) -> CounterModel:
    """The kind that predicts held-out runs best; a simpler one wins unless it is clearly worse."""
    positive = (values > 0).all()
    fold = np.arange(len(values)) % _FOLDS
    held_out = {}
    for kind in FITS if positive else ["linear"]:
        held_out[kind] = np.empty(len(values))
        for rows in (fold == index for index in np.unique(fold)):
            held_out[kind][rows] = FITS[kind](x[~rows], values[~rows])(x[rows])
    scale = values if positive else 1
    errors = {kind: np.mean(np.abs(guess - values) / scale) for kind, guess in held_out.items()}
    kind = next(k for k, error in errors.items() if error <= 1.2 * min(errors.values()) + 1e-6)
    return CounterModel(kind, FITS[kind](x, values), r_squared(held_out[kind], values))
