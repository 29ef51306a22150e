"""Series of efficiency factors whose continuation is known."""

import numpy as np

from dimsim.study.extrapolate.forecast import MeasuredRun, forecast_runs

FACTORS = ("load_balance", "serialisation", "transfer", "computation_scaling")


def random_cost(random, largest):
    """Constant, logarithmic, a power with any exponent, or the sum of two: most are not laws."""

    def term():
        rise, power = 10 ** random.uniform(-2.3, -0.6), random.uniform(0.2, 1.6)
        if random.random() < 0.3:
            return lambda ranks: rise * np.log2(ranks) / np.log2(largest)
        return lambda ranks: rise * (ranks / largest) ** power

    level, terms = random.uniform(1.0, 1.1), [term() for _ in range(random.integers(3))]
    return lambda ranks: level + sum(term(ranks) for term in terms)


def series(counts, costs, noise=0.0, random=None):
    """Strong scaling of 1,000 s of work."""
    runs = []
    for ranks in counts:
        factors = {
            name: 1 / (costs[name](ranks) * (random.lognormal(0, noise) if noise else 1))
            for name in FACTORS
        }
        runs.append(MeasuredRun("", ranks, 1000 / ranks / np.prod([*factors.values()]), factors))
    return runs


def trials(count, measured, targets, noise, seed=0):
    """trials x targets: whether the interval held the run time, the error, and high / low."""
    random = np.random.default_rng(seed)
    outcomes = []
    for _ in range(count):
        costs = {name: random_cost(random, measured[-1]) for name in FACTORS}
        runs = series([*measured, *targets], costs, noise, random)
        _, forecasts = forecast_runs(runs[: len(measured)], targets, weak=False)
        times = zip((f.runtime_s for f in forecasts), runs[len(measured) :], strict=True)
        outcomes.append(
            [
                (t.low <= run.runtime_s <= t.high, t.value / run.runtime_s - 1, t.high / t.low)
                for t, run in times
            ]
        )
    return np.array(outcomes).transpose(2, 0, 1)
