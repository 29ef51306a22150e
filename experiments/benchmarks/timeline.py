"""Time `dimsim timeline` and `dimsim report` on a generated run of 10 million records.

Usage: python experiments/benchmarks/timeline.py [--records N] [--ranks N] [--no-report]

Times are of the whole process, reading the trace included. A record is a call, a burst or a
message. The run is also drawn at a hundredth of the size, which shows the fixed cost.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from common import DIMSIM, print_rows, run_once

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from dimsim.formats.saving import save
from tests.analysis.stencil import stencil

RECORDS_PER_ITERATION = 7
TIMELINES = ("--by state", "--by call --messages", "--by region", "--by ipc")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--records", type=int, default=10_000_000)
    parser.add_argument("--ranks", type=int, default=256)
    parser.add_argument("--no-report", action="store_true")
    options = parser.parse_args()
    outputs = {f"timeline {view}": "timeline.png" for view in TIMELINES}
    outputs |= {} if options.no_report else {"report": "report.html"}
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        trace = Path(scratch, "run.dimsim")
        for wanted in (options.records // 100, options.records):
            iterations = -(-wanted // (options.ranks * RECORDS_PER_ITERATION))
            records = options.ranks * iterations * RECORDS_PER_ITERATION
            save(stencil(options.ranks, iterations, imbalance=0.3, jitter=0.05), trace)
            for command, name in outputs.items():
                output = Path(scratch, name)
                seconds = run_once([*DIMSIM, *command.split(), trace, "-o", output]).seconds
                megabytes = output.stat().st_size / 1e6
                rows.append(
                    [f"{records:,}", f"`{command}`", f"{seconds:.1f} s", f"{megabytes:.1f} MB"]
                )
    print_rows(["Records", "Command", "Time", "File"], rows)


if __name__ == "__main__":
    main()
