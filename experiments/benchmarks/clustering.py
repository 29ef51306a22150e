"""Time the clustering of a million bursts, and of a tenth of them, beside plain DBSCAN.

Usage: python experiments/benchmarks/clustering.py [--bursts N]

Each figure is of a whole process, reading the trace included, and the best of three. The growth is
also given for the library call alone, since start-up flatters it. scikit-learn's DBSCAN gets only
a small trace: its neighbour lists grow with the square of the bursts.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
RANKS, PHASES = 125, 8
PEER_BURSTS = 40_000
CASES = {
    "dense blobs": {"jitter": 0.02},
    "diffuse blobs": {"jitter": 0.1},
    "no counters": {"jitter": 0.05, "counters": False},
}
# Traces are made in processes of their own: a child's peak memory starts from its parent's.
GENERATE = f"""
import json, sys
from dimsim.formats.saving import save
from tests.analysis.planted import planted, random_phases
phases = random_phases({PHASES}, seed=1, apart=0.6)
save(planted(phases, {RANKS}, **json.loads(sys.argv[2]))[0], sys.argv[1])
"""
CALL_ALONE = """
import sys, time, scipy.sparse.csgraph
from dimsim.analysis.clustering import cluster
from dimsim.formats import load
trace, start = load(sys.argv[1]), time.perf_counter()
print(len(cluster(trace).clusters), time.perf_counter() - start)
"""
DBSCAN = f"""
import sys, numpy as np
from sklearn.cluster import DBSCAN
from sklearn.preprocessing import minmax_scale
from dimsim.formats import load
instructions, cycles = load(sys.argv[1]).counters.values()
points = minmax_scale(np.column_stack([np.log(instructions), instructions / cycles]))
DBSCAN(eps=0.01, min_samples={RANKS // 4}).fit(points)
"""


def run(*arguments: object) -> tuple[float, float, str]:
    """Seconds, peak megabytes and output of a Python process."""
    start = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    pipe, quiet = subprocess.PIPE, subprocess.DEVNULL
    with subprocess.Popen(command, cwd=ROOT, stdout=pipe, stderr=quiet, text=True) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {command}")
    return time.perf_counter() - start, usage.ru_maxrss / 1e3, output


def measure(path: Path) -> tuple[float, float, float, int]:
    wholes = [run("-m", "dimsim", "cluster", path, "--json") for _ in range(3)]
    call_s = min(float(run("-c", CALL_ALONE, path)[2].split()[1]) for _ in range(3))
    seconds, megabytes, output = min(wholes)
    return seconds, megabytes, call_s, len(json.loads(output)["clusters"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--bursts", type=int, default=1_000_000)
    iterations = parser.parse_args().bursts // (RANKS * PHASES)
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "run.dimsim")
        for name, settings in CASES.items():
            results = []
            for count in (iterations // 10, iterations):
                run("-c", GENERATE, path, json.dumps({"iterations": count, **settings}))
                results.append(measure(path))
                seconds, megabytes, call_s, clusters = results[-1]
                print(
                    f"{name:<14}{count * RANKS * PHASES:>10,} bursts {seconds:6.2f} s "
                    f"{megabytes:5.0f} MB; call alone {call_s:5.2f} s; {clusters} clusters"
                )
            small, large = results
            print(f"  growth {large[0] / small[0]:.1f}x; call alone {large[2] / small[2]:.1f}x")
        run("-c", GENERATE, path, json.dumps({"iterations": PEER_BURSTS // (RANKS * PHASES)}))
        (seconds, megabytes, *_), (peer_s, peer_mb, _) = measure(path), run("-c", DBSCAN, path)
        print(
            f"plain DBSCAN  {PEER_BURSTS:>10,} bursts {peer_s:6.2f} s {peer_mb:5.0f} MB: "
            f"{peer_s / seconds:.1f}x the time and {peer_mb / megabytes:.1f}x the memory"
        )


if __name__ == "__main__":
    main()
