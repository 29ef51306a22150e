"""Will the port pay off? Predicts stencil.py's CuPy versions from its NumPy version, and runs them.

    python experiments/gpu/port.py count FOLDER     # the kernel's counters; needs CuPy and ncu
    python experiments/gpu/port.py measure FOLDER/GPU   # on each GPU; needs CuPy
    python experiments/gpu/port.py compare FOLDER/GPU   # anywhere; data/port holds two

A prediction reads the CPU trace, the kernel's counts, `gpu bench` and `calibrate`. Only the last
columns of the table read the port's measured time.
"""

import json
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

import dimsim
from dimsim.compute.gpu.gpus import read_gpus

HERE = Path(__file__).resolve().parent
DIMSIM = [sys.executable, "-m", "dimsim"]
STENCIL = [sys.executable, str(HERE / "stencil.py")]
COLUMNS, ROUNDS, RANKS = 8192, 9, (1, 2, 4)
STEPS = {512: 50, 8192: 10, 32768: 10}  # by the rows of the whole grid
PORTS = [*(("resident", rows) for rows in STEPS), ("copying", 8192)]


def run(*words: object) -> str:
    command = [str(word) for word in words]
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE).stdout


def count(folder: Path) -> None:
    shares = sorted({rows // ranks for rows in STEPS for ranks in RANKS})
    sweep = ("--vary", f"rows={','.join(map(str, shares))}", "--profiler", "ncu")
    program = (*STENCIL, "resident", "{rows}", 0)
    run(*DIMSIM, "forest", "sweep", "-o", folder / "counters", *sweep, "--", *program)


def measure(folder: Path) -> None:
    run(*DIMSIM, "gpu", "bench", "-o", folder / "gpus.csv")
    run(*DIMSIM, "calibrate", "-o", folder / "node.yaml", "--time", "6s")
    printed = {}
    for ranks in RANKS:
        for rows, steps in STEPS.items():
            name = f"numpy-{rows}-{ranks}"
            trace = (*DIMSIM, "trace", "-n", ranks, "-o", folder / name, "--")
            printed[name] = json.loads(run(*trace, *STENCIL, "numpy", rows, steps))
            dimsim.save(dimsim.load(folder / name), folder / f"{name}.dimsim")
            shutil.rmtree(folder / name)
        for port, rows in PORTS:
            output = run("mpiexec", "-n", ranks, *STENCIL, port, rows, STEPS[rows], ROUNDS)
            printed[f"{port}-{rows}-{ranks}"] = json.loads(output)
        (folder / "printed.json").write_text(json.dumps(printed, indent=1) + "\n")


def ported(folder: Path, port: str, rows: int, ranks: int, counts: str) -> dimsim.Machine:
    own_rows = rows // ranks
    points, row_bytes = own_rows * COLUMNS, 8 * COLUMNS
    kernel: dict[str, object] = {"operations": 4 * points, "bytes": 16 * points}
    if counts == "ncu":
        counters = folder.parent / "counters"
        files = dict(line.split(",") for line in (counters / "runs.csv").read_text().split())
        kernel = {"profile": counters / files[str(own_rows)], "kernel": "relax"}
    size, copies = (2 * row_bytes, 4) if port == "resident" else ((own_rows + 2) * row_bytes, 2)
    offload = {**kernel, "to_device": size, "to_host": size, "copies": copies}
    table = folder / "gpus.csv"
    gpu = {"name": read_gpus(table)[0].name, "table": table, "ranks_per_gpu": ranks}
    settings = {"gpu": gpu, "regions.relax.offload": offload, "placement.ranks_per_node": ranks}
    return dimsim.Machine.load(folder / "node.yaml").with_settings(settings)


def compare(folder: Path) -> None:
    printed = json.loads((folder / "printed.json").read_text())
    print(
        "| Port | Rows | Ranks | NumPy | Predicted | Measured | Error | By hand | Limited next by |"
    )
    print("|---" * 9 + "|")
    errors = []
    for port, rows in PORTS:
        for ranks in RANKS:
            before, after = (printed[f"{name}-{rows}-{ranks}"] for name in ("numpy", port))
            if before["heat"] != after["heat"]:
                sys.exit(f"{port} on {rows} rows and {ranks} ranks computes something else")
            trace = dimsim.load(folder / f"numpy-{rows}-{ranks}.dimsim")
            counted, by_hand = (
                dimsim.simulate(
                    trace, ported(folder, port, rows, ranks, how), window="region:steps"
                )
                for how in ("ncu", "hand")
            )
            measured = statistics.median(after["seconds"])
            errors.append(counted.runtime_s / measured - 1)
            times = (before["seconds"][0], counted.runtime_s, measured)
            cells = [f"{1e3 * time / STEPS[rows]:,.3f}" for time in times]
            cells += [f"{100 * e:+.1f} %" for e in (errors[-1], by_hand.runtime_s / measured - 1)]
            limit = counted.payoff.limits[0].what
            print(f"| {port} | {rows:,} | {ranks} | {' | '.join(cells)} | {limit} |")
    within = sum(abs(error) <= 0.15 for error in errors)
    mean = statistics.mean(map(abs, errors))
    print(f"\nMilliseconds a step. Mean error {mean:.1%}; {within} of {len(errors)} within 15 %.")


if __name__ == "__main__":
    steps = {"count": count, "measure": measure, "compare": compare}
    if len(sys.argv) != 3 or sys.argv[1] not in steps:
        sys.exit(__doc__)
    steps[sys.argv[1]](Path(sys.argv[2]).resolve())
