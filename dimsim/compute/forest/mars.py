"""Multivariate adaptive regression splines (Friedman, 1991), between logarithms."""

import numpy as np

from dimsim.compute.forest.curves import Array, Mars, hinges

_MAX_TERMS = 15
_MAX_KNOTS = 24
_END_SPAN = 2  # values that must lie beyond a knot, so that no single run sets an end's slope
_KNOT_COST = 3  # in degrees of freedom
_NEGLIGIBLE = 1e-10


def fit_mars(x: Array, y: Array) -> Mars:
    """Adds pairs of hinges while they help, then keeps the subset with the best GCV score."""
    log_x, log_y = np.log(x), np.log(y)
    knots, signs = np.zeros((2, 1, x.shape[1]))
    while len(knots) + 2 <= min(_MAX_TERMS, max(3, len(y) // 2)):
        pair = _best_pair(log_x, log_y, knots, signs)
        if pair is None:
            break
        knots, signs = np.vstack([knots, pair[0]]), np.vstack([signs, pair[1]])
    basis = hinges(log_x, knots, signs)
    kept = _pruned(basis, log_y)
    return Mars(np.linalg.lstsq(basis[:, kept], log_y)[0], knots[kept], signs[kept])


def _knot_choices(values: Array) -> Array:
    distinct = np.unique(values)
    inner = distinct[_END_SPAN:-_END_SPAN]
    if not len(inner):
        return distinct[len(distinct) // 2 :][:1]
    return inner[np.unique(np.linspace(0, len(inner) - 1, _MAX_KNOTS).round().astype(int))]


def _best_pair(log_x: Array, y: Array, knots: Array, signs: Array) -> tuple[Array, Array] | None:
    basis = hinges(log_x, knots, signs)
    directions, strengths, _ = np.linalg.svd(basis, full_matrices=False)
    span = directions[:, strengths > _NEGLIGIBLE * strengths[0]]
    residual = y - span @ (span.T @ y)
    best_gain, best = _NEGLIGIBLE * len(y), None
    for parent in np.flatnonzero(np.count_nonzero(signs, axis=1) < 2):
        for variable in np.flatnonzero(signs[parent] == 0):
            choices = _knot_choices(log_x[:, variable])
            offset = log_x[:, variable] - choices[:, None]
            pairs = np.maximum(0, np.stack([offset, -offset], axis=2)) * basis[:, [parent]]
            pairs -= span @ (span.T @ pairs)
            pull = residual @ pairs
            gram = pairs.transpose(0, 2, 1) @ pairs + _NEGLIGIBLE * np.eye(2)
            gains = (pull * np.linalg.solve(gram, pull[..., None])[..., 0]).sum(axis=1)
            if gains.max() > best_gain:
                best_gain, best = gains.max(), (knots[[parent] * 2], signs[[parent] * 2])
                best[0][:, variable], best[1][:, variable] = choices[gains.argmax()], (1, -1)
    return best


def _pruned(basis: Array, y: Array) -> list[int]:
    gram, pull = basis.T @ basis + _NEGLIGIBLE * np.eye(basis.shape[1]), basis.T @ y
    kept = list(range(basis.shape[1]))
    scored = []
    while True:
        inverse = np.linalg.inv(gram[np.ix_(kept, kept)])
        coefficients = inverse @ pull[kept]
        misfit = np.mean((y - basis[:, kept] @ coefficients) ** 2) + _NEGLIGIBLE
        freedom = len(y) - len(kept) - _KNOT_COST * max(0, len(kept) - 3) / 2
        scored.append((misfit / max(freedom, 0.1) ** 2, list(kept)))
        if len(kept) == 1:
            return min(scored)[1]
        loss = coefficients**2 / np.diag(inverse)
        del kept[1 + int(loss[1:].argmin())]
