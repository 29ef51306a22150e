"""Hardware scaling: how a machine's time differs from the average machine's, by its parameters."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from dimsim.compute.forest import regression
from dimsim.compute.forest.curves import Array, Curve, Median, Terms
from dimsim.compute.forest.model import Choice, MachineModel
from dimsim.compute.forest.selection import interval_width, log_errors, mean_errors
from dimsim.compute.forest.trees import GrownForest

FEWEST_MACHINES = 3

_TREES = 30
_MACHINES_PER_EXPONENT = 3


@dataclass(frozen=True)
class HardwareScaling:
    choice: Choice
    # Each machine's mean relative error when it had no part in fitting or choosing the model.
    left_out: Mapping[str, float]


class _Study:
    def __init__(
        self, models: list[MachineModel], hardware: Array, x: Array, time: Array, machine: Array
    ) -> None:
        self.hardware, self.machine, self.time = hardware, machine, time
        self.inputs = np.column_stack([x, hardware[machine]])
        self.log_times = np.log([model(x) for model in models])
        self._fitted: dict[frozenset[int], dict[str, Curve]] = {}

    def _ratios(self, known: frozenset[int]) -> Array:
        return self.time / np.exp(self.log_times[sorted(known)].mean(axis=0))

    def candidates(self, known: frozenset[int]) -> dict[str, Curve]:
        if known not in self._fitted:
            self._fitted[known] = self._fit(sorted(known), self._ratios(known))
        return self._fitted[known]

    def _fit(self, known: list[int], ratios: Array) -> dict[str, Curve]:
        hardware, width = self.hardware[known], self.inputs.shape[1]
        speed = np.exp([np.log(ratios[self.machine == m]).mean() for m in known])
        each = np.vstack([np.zeros(hardware.shape[1]), -np.eye(hardware.shape[1])])
        rates = regression.fewest_terms(hardware, speed, np.ones(len(known)), each, 0 * each)
        rows = np.isin(self.machine, known)
        found: dict[str, Curve] = {
            "work over rates": _widened(rates, np.arange(width - hardware.shape[1], width), width),
            "power law": self._power_law(hardware, speed),
            "forest": GrownForest(self.inputs[rows], ratios[rows], _TREES).curve(),
        }
        average = Terms(np.ones(1), np.zeros((1, width)), np.zeros((1, width)))
        return {"average machine": average, **found, "median of models": Median((*found.values(),))}

    def _power_law(self, hardware: Array, speed: Array) -> Terms:
        """In the one or two hardware parameters that fit best."""
        count = min(2, hardware.shape[1], max(1, len(speed) // _MACHINES_PER_EXPONENT))
        fits = []
        for chosen in map(list, combinations(range(hardware.shape[1]), count)):
            law = regression.fit_monomial(hardware[:, chosen], speed)
            fits.append((np.sum(log_errors(law, hardware[:, chosen], speed) ** 2), chosen, law))
        _, chosen, law = min(fits, key=lambda fit: fit[0])
        width = self.inputs.shape[1]
        return _widened(law, np.array(chosen) + width - hardware.shape[1], width)

    def misses(self, known: frozenset[int], other: int) -> dict[str, Array]:
        rows = self.machine == other
        inputs, ratios = self.inputs[rows], self._ratios(known)[rows]
        return {name: log_errors(c, inputs, ratios) for name, c in self.candidates(known).items()}

    def contest(self, known: frozenset[int]) -> dict[str, float]:
        folds = [self.misses(known - {machine}, machine) for machine in sorted(known)]
        return mean_errors({name: np.concatenate([f[name] for f in folds]) for name in folds[0]})


def _widened(terms: Terms, columns: Array, width: int) -> Terms:
    powers = np.zeros((len(terms.coefficients), width))
    powers[:, columns] = terms.powers
    return Terms(terms.coefficients, powers, 0 * powers)


def fit_hardware(
    models: Mapping[str, MachineModel], hardware: Array, x: Array, time: Array, machine: Array
) -> HardwareScaling:
    """`hardware` has a row for each of `models`; `machine` is each run's place among them."""
    study = _Study(list(models.values()), hardware, x, time, machine)
    everyone = frozenset(range(len(models)))
    misses = {}
    for index, name in enumerate(models):
        others = everyone - {index}
        misses[name] = study.misses(others, index)[next(iter(study.contest(others)))]
    errors = study.contest(everyone)
    best = next(iter(errors))
    width = interval_width(np.concatenate(list(misses.values())), len(models))
    return HardwareScaling(
        Choice(best, study.candidates(everyone)[best], errors, width), mean_errors(misses)
    )
