"""Measure clustering, folding and the forecast on generated runs whose truth is known.

Usage: python experiments/structure_accuracy.py [--seeds N]
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from sklearn.metrics import adjusted_rand_score

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from dimsim.analysis.clustering import cluster
from dimsim.analysis.folding import fold
from tests.analysis.planted import Phase, planted, random_phases
from tests.analysis.sampled import PARTS, Part, sampled
from tests.study.scaling_series import trials


def clustering(seeds: range) -> None:
    for jitter in (0.005, 0.02, 0.05):
        scores, single = [], 0
        for seed in seeds:
            phases = random_phases(2 + seed % 7, seed)
            trace, truth = planted(phases, jitter=jitter, seed=seed, sites=False)
            scores.append(adjusted_rand_score(truth, cluster(trace).labels))
            single += len(cluster(planted([Phase(1e7)], jitter=jitter, seed=seed)[0]).clusters) == 1
        print(f"cluster, jitter {jitter:.1%}: least ARI {min(scores):.3f}; one of one: {single}")


def folding(seeds: range) -> None:
    three = [part._replace(routine="") for part in PARTS]
    narrow = [Part(0.45, 1500), Part(0.05, 5000), Part(0.5, 2000)]
    for name, parts, jitter in (
        ("wide", three, 0.02),
        ("wide", three, 0.05),
        ("narrow", narrow, 0.02),
    ):
        ends, mips = np.cumsum([p.share for p in parts]), np.array([p.mips for p in parts])
        results = [fold(sampled(parts, seed=seed, jitter=jitter)) for seed in seeds]
        right = [result.phases for result in results if len(result.phases) == len(parts)]
        boundary = max(np.abs([p.end for p in phases] - ends).max() for phases in right)
        rate = [np.abs([p.mips for p in phases] / mips - 1).max() for phases in right]
        print(
            f"fold, {name} phases, jitter {jitter:.0%}: right count {len(right)}; worst boundary "
            f"{boundary:.1%}; rate error median {np.median(rate):.1%}, worst {max(rate):.1%}; "
            f"warned {sum(bool(result.warnings) for result in results)}"
        )


def forecasting(count: int) -> None:
    for measured in ([2, 4, 8], [2, 4, 8, 16, 32]):
        held, error, width = trials(count, measured, [measured[-1] * k for k in (2, 4, 16)], 0.01)
        print(
            f"forecast from {measured} at 2x, 4x, 16x: coverage {held.mean(axis=0).round(2)}; "
            f"median error {np.median(np.abs(error), axis=0).round(3)}; "
            f"median high/low {np.median(width, axis=0).round(2)}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=40)
    seeds = range(parser.parse_args().seeds)
    clustering(seeds)
    folding(seeds)
    forecasting(5 * len(seeds))


if __name__ == "__main__":
    main()
