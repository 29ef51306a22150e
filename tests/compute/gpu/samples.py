"""A GPU with round figures, and profiles in the layouts that the tools write."""

from pathlib import Path

from dimsim.compute.gpu.gpus import Gpu
from dimsim.compute.gpu.launches import DURATION, instructions_of

MEASURED = Path(__file__).resolve().parents[3] / "experiments/gpu/data/h100"

ROUND = Gpu("Round", 2e12, 1e12, 1e12, 1e11, 4e11, 2.5e11, 1e12)
HEADER = (
    '"GPU", "GFLOPS - SP", "GFLOPS - DP", "GIOPS - MAD", "GBSEC - DRAM", "GBSEC - L2", '
    '"GOPS - SHMEM", "GIOPS - ADD"\n'
)
GPUS_CSV = (
    f'{HEADER}"Round", 2000.0, 1000.0, 1000.0, 100.0, 400.0, 250.0, 1000.0\n'
    '"Twice the memory", 2000.0, 1000.0, 1000.0, 200.0, 800.0, 250.0, 1000.0\n'
)

KERNEL = "triad(const double *, double *, int)"
# Name: value and unit.
TRIAD = {
    DURATION: (12_345_678, "ns"),
    "dram__bytes_read.sum": (800_000_000, "byte"),
    "dram__bytes_write.sum": (400_000_000, "byte"),
    "lts__t_sectors_op_read.sum": (25_000_000, "sector"),
    "lts__t_sectors_op_write.sum": (12_500_000, "sector"),
    "smsp__inst_executed.sum": (31_250_000, "inst"),
    instructions_of("fp32"): (0, "inst"),
    instructions_of("fp64"): (50_000_000, "inst"),
    instructions_of("dfma"): (50_000_000, "inst"),
    instructions_of("memory"): (150_000_000, "inst"),
}
PREAMBLE = '==PROF== Connected to process 7 (app)\nthe program says "hello, world\n'
_COLUMNS = ["ID", "Process ID", "Kernel Name", "Context", "Block Size", "Grid Size", "CC"]
_IDENTITY = ["3", "7", KERNEL, "1", "(32, 8, 1)", "(1000, 200, 1)", "9.0"]


def _lines(*rows):
    return PREAMBLE + "".join(",".join(f'"{cell}"' for cell in row) + "\n" for row in rows)


def raw_page(metrics=TRIAD):
    return _lines(
        [*_COLUMNS, "device__attribute_display_name", *metrics],
        [*[""] * 8, *(unit for _, unit in metrics.values())],
        [*_IDENTITY, "Round", *(value for value, _ in metrics.values())],
    )


def details_page(metrics=TRIAD, spelt=str):
    return _lines(
        [*_COLUMNS, "Metric Name", "Metric Unit", "Metric Value"],
        *([*_IDENTITY, name, unit, spelt(value)] for name, (value, unit) in metrics.items()),
    )


def written(folder, name, text):
    path = folder / name
    path.write_text(text, encoding="utf-8")
    return path
