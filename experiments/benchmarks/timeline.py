"""Time `dimsim timeline` and `dimsim report` on a generated run of 10 million records.

Usage: python experiments/benchmarks/timeline.py [--records N] [--ranks N] [--no-report]

Times are of the whole process, reading the trace included. A record is a call, a burst or a
message. The run is also drawn at a hundredth of the size, which shows the fixed cost.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from dimsim.formats.saving import save
from tests.analysis.stencil import stencil

RECORDS_PER_ITERATION = 7
VIEWS = (["--by", "state"], ["--by", "call", "--messages"], ["--by", "region"], ["--by", "ipc"])


def measure(arguments: list[str], trace: Path, output: Path) -> None:
    command = [sys.executable, "-m", "dimsim", *arguments, str(trace), "-o", str(output)]
    start = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    elapsed = time.perf_counter() - start
    print(f"  {' '.join(arguments):<32}{elapsed:6.2f} s{output.stat().st_size / 1e6:7.2f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--records", type=int, default=10_000_000)
    parser.add_argument("--ranks", type=int, default=256)
    parser.add_argument("--no-report", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "run.dimsim")
        for records in (options.records // 100, options.records):
            iterations = -(-records // (options.ranks * RECORDS_PER_ITERATION))
            save(stencil(options.ranks, iterations, imbalance=0.3, jitter=0.05), path)
            print(f"{options.ranks * iterations * RECORDS_PER_ITERATION:,} records")
            for view in VIEWS:
                measure(["timeline", *view], path, Path(scratch, "timeline.png"))
            if not options.no_report:
                measure(["report"], path, Path(scratch, "report.html"))


if __name__ == "__main__":
    main()
