"""Predict the gain of balancing a cluster, then really balance it and compare.

Usage: python experiments/balance_cluster.py [--ranks N] [--repeats N] [--steps N]

programs/phases.py is recorded as it is and with --balanced, in turns. The gain is the run time
before over the run time after. The machine needs a free core for each rank.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from dimsim.analysis.clustering import cluster
from dimsim.formats import load
from dimsim.machine import Machine
from dimsim.study.simulate import simulate
from dimsim.trace import Trace
from dimsim.trace.window import select_window

PROGRAM = Path(__file__).with_name("programs") / "phases.py"


def recorded(folder: Path, ranks: int, *arguments: str) -> Trace:
    command = [sys.executable, "-m", "dimsim", "trace", "--force", "--clock", "wall"]
    command += ["-n", str(ranks), "-o", str(folder), "--", sys.executable, str(PROGRAM), *arguments]
    subprocess.run(command, check=True, capture_output=True)
    return select_window(load(folder), "mpi")


def predicted_gain(trace: Trace) -> float:
    worst = max(cluster(trace).clusters, key=lambda c: c.time_s * (1 / c.load_balance - 1))
    machine = Machine.load("ideal")
    balanced = machine.with_settings([f"regions.cluster:{worst.id}.balance=true"])
    return simulate(trace, machine).runtime_s / simulate(trace, balanced).runtime_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=11)
    parser.add_argument("--steps", default="40")
    options = parser.parse_args()
    predicted, measured = [], []
    print("before (s)  after (s)  measured gain  predicted gain")
    with tempfile.TemporaryDirectory() as scratch:
        for _ in range(options.repeats):
            before = recorded(Path(scratch, "before"), options.ranks, "--steps", options.steps)
            after = recorded(
                Path(scratch, "after"), options.ranks, "--steps", options.steps, "--balanced"
            )
            predicted.append(predicted_gain(before))
            measured.append(before.runtime_ns / after.runtime_ns)
            print(
                f"{before.runtime_s:10.3f}{after.runtime_s:11.3f}"
                f"{measured[-1]:15.3f}{predicted[-1]:16.3f}"
            )
    gain, forecast = statistics.median(measured), statistics.median(predicted)
    print(
        f"medians: measured {gain:.3f}, predicted {forecast:.3f}, error {forecast / gain - 1:+.1%}"
    )


if __name__ == "__main__":
    main()
