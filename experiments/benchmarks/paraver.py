"""Reading, cutting and filtering large Paraver traces: speed, and memory against the file's size.

python experiments/benchmarks/paraver.py [--gigabytes 2] [--prv2dim PATH] [--folder FOLDER]
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import DIMSIM, SHARED, Cost, print_rows, run_once

from dimsim.formats._printing import print_rows as print_numbers

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))
from tests.formats.prv_text import PCF, Ring

RANKS = 64
STEPS_IN_A_BLOCK = 20
TIME_FIELDS = {1: [5, 6], 2: [5], 3: [5, 6, 11, 12]}
TIMED_LOAD = """
import sys, time
from dimsim.formats import load
import dimsim.formats.paraver.reader
start = time.perf_counter()
for path in sys.argv[1:]:
    load(path)
print(time.perf_counter() - start)
"""


def write_ring(path: Path, size: float, counters: bool) -> float:
    """Repeats one block of steps with shifted times; returns the run time in seconds."""
    ring = Ring(RANKS, counters)
    ring.start()
    start = level(ring)
    opening = ring.take_text()
    for step in range(STEPS_IN_A_BLOCK):
        ring.step(step)
    period = level(ring) - start
    records = [list(map(int, line.split(":"))) for line in ring.take_text().splitlines()]
    shapes = sorted({(record[0], len(record)) for record in records})
    turns = np.array([shapes.index((record[0], len(record))) for record in records], np.uint8)
    matrices = [np.array([r for r in records if (r[0], len(r)) == shape]) for shape in shapes]

    with path.open("wb") as file:
        file.write((ring.opening("0" * 15) + opening).encode())
        blocks = 0
        while file.tell() < size:
            file.write(print_numbers(turns, matrices)[0])
            blocks += 1
            for (kind, _), matrix in zip(shapes, matrices, strict=True):
                matrix[:, TIME_FIELDS[kind]] += period
        ring.clock = [start + blocks * period] * RANKS
        ring.finish()
        file.write(ring.take_text().encode())
        file.seek(0)
        file.write(ring.opening(f"{max(ring.clock):015}").encode())
    path.with_suffix(".pcf").write_text(PCF)
    return max(ring.clock) / 1e9


def level(ring: Ring) -> int:
    """Lets every rank compute until the same moment."""
    moment = max(ring.clock) + 1000
    for rank in range(RANKS):
        ring.state(rank, moment, 1)
    return moment


def row(job: str, cost: Cost, size: int, seconds: float | None = None) -> list[str]:
    seconds = seconds or cost.seconds
    memory = [f"{cost.peak_bytes / 1e6:,.0f}", f"{cost.peak_bytes / size:.2f}"]
    return [job, f"{seconds:.2f}", f"{size / 1e6 / seconds:,.0f}", *memory]


def large_trace(folder: Path, size: float, counters: bool) -> None:
    trace, output = folder / "ring.prv", folder / "out.prv"
    runtime = write_ring(trace, size, counters)
    size = trace.stat().st_size
    loading = run_once([sys.executable, "-c", TIMED_LOAD, trace])
    rows = [row("`load`, without start-up", loading, size, float(loading.output))]
    rows.append(row("`efficiency`", run_once([*DIMSIM, "efficiency", trace]), size))
    jobs = {
        "`cut --window`, the middle 80 %": f"cut --window {0.1 * runtime}s..{0.9 * runtime}s",
        "`cut --iterations 10..19`": "cut --iterations 10..19",
        "`filter --drop messages`": "filter --drop messages",
        "`filter --software-counters auto`": "filter --software-counters auto",
    }
    for job, words in jobs.items():
        rows.append(row(job, run_once([*DIMSIM, *words.split(), trace, "-o", output]), size))
    print(f"{size / 1e6:,.0f} MB, {RANKS} ranks, {'with' if counters else 'without'} counters;")
    print(f"software counters make it {size / output.stat().st_size:.0f} times smaller\n")
    print_rows(["Job", "Seconds", "MB/s", "Peak MB", "Peak / file"], rows)


def translation(folder: Path, prv2dim: Path) -> None:
    trace = folder / "ring.prv"
    write_ring(trace, 30e6, counters=True)
    size = trace.stat().st_size
    theirs = run_once([prv2dim.resolve(), trace, folder / "theirs.dim"], folder)
    ours = run_once([*DIMSIM, "prv2dim", trace, folder / "ours.dim"])
    print(f"{size / 1e6:,.0f} MB to .dim: {theirs.seconds / ours.seconds:.1f} times as fast\n")
    rows = [row("prv2dim", theirs, size), row("`dimsim prv2dim`", ours, size)]
    print_rows(["Job", "Seconds", "MB/s", "Peak MB", "Peak / file"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=2)
    parser.add_argument("--prv2dim", type=Path, help="Dimemas's translator, to compare with")
    parser.add_argument("--folder", type=Path, help="needs room for twice the size")
    arguments = parser.parse_args()
    if epoch := sorted(SHARED.glob("data/traces/epoch/*.prv.gz")):
        loads = (run_once([sys.executable, "-c", TIMED_LOAD, *epoch]) for _ in range(5))
        median = np.median([float(cost.output) for cost in loads])
        print(f"The five EPOCH .prv.gz files load in {median:.3f} s\n")
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        if arguments.prv2dim:
            translation(Path(folder), arguments.prv2dim)
        for counters in (True, False):
            large_trace(Path(folder), arguments.gigabytes * 1e9, counters)


if __name__ == "__main__":
    main()
