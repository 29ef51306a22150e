"""How fast OTF2 is read, beside Pipit.

    python experiments/benchmarks/otf2.py TRACE_FOLDER [--pipit PYTHON]

PYTHON is an interpreter that has Pipit installed. Each tool runs in fresh processes; "reading" is
the first read after the imports, and "whole" includes starting Python and importing.
"""

import argparse
import subprocess
import sys
import time

DIMSIM = ("import dimsim.formats.otf2.reader; from dimsim.formats import load", "load(folder)")
PIPIT = ("import otf2, pipit", "pipit.Trace.from_otf2(folder)")
PROGRAM = """
import sys, time
{}
folder, start = sys.argv[1], time.perf_counter()
{}
print(time.perf_counter() - start)
"""


def best_times(python: str, tool: tuple[str, str], folder: str, runs: int) -> tuple[float, float]:
    reading, whole = [], []
    for _ in range(runs):
        start = time.perf_counter()
        output = subprocess.check_output([python, "-c", PROGRAM.format(*tool), folder])
        whole.append(time.perf_counter() - start)
        reading.append(float(output.split()[-1]))
    return min(reading), min(whole)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", help="a folder that holds traces.otf2")
    parser.add_argument("--pipit", metavar="PYTHON")
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    ours = best_times(sys.executable, DIMSIM, arguments.folder, arguments.runs)
    print(f"dimsim  reading {ours[0]:.3f} s  whole {ours[1]:.3f} s")
    if arguments.pipit:
        theirs = best_times(arguments.pipit, PIPIT, arguments.folder, arguments.runs)
        print(f"Pipit   reading {theirs[0]:.3f} s  whole {theirs[1]:.3f} s")
        print(f"ratio   reading {theirs[0] / ours[0]:.0f}x  whole {theirs[1] / ours[1]:.1f}x")


if __name__ == "__main__":
    main()
