"""Time and profile the test kernels on this machine's GPU, for accuracy.py.

python experiments/gpu/measure.py experiments/gpu/data/h100
"""

import argparse
import re
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from dimsim.compute.gpu.device import Device
from dimsim.compute.gpu.launches import DURATION, Launch
from dimsim.compute.gpu.metrics import METRICS
from dimsim.compute.gpu.profiling import profile_program
from dimsim.files.writing import write_csv

HERE = Path(__file__).parent
SOURCE = "".join((HERE / n).read_text() for n in ("common.cuh", "development.cu", "held_out.cu"))
KERNELS = re.findall(r"^KERNEL\((\w+)\)", SOURCE, re.MULTILINE)
ELEMENTS = 2**27
Shape = tuple[int | tuple[int, ...], int | tuple[int, ...]]


def per_element(n: int) -> Shape:
    return n // 256, 256


def per_cell(n: int) -> Shape:
    return (n // 32, n // 8), (32, 8)


MILLIONS = (2**17, 2**20, 2**22, 2**24, 2**26)
FEWER = (2**15, 2**18, 2**20, 2**22, 2**23)
EDGES = (256, 1024, 2048, 4096, 8192)
STREAMS = "saxpy fill add_atomic gather scatter spmv_row_per_warp scan softmax_rows gelu"
# A kernel's sizes, and its grid and block at a size. Others take FEWER, a thread to an element.
CASES: dict[str, tuple[tuple[int, ...], Callable[[int], Shape]]] = {
    **dict.fromkeys([*STREAMS.split(), "scan_shuffles", "fir_filter"], (MILLIONS, per_element)),
    **dict.fromkeys(("convolution", "jacobi", "transpose_direct"), (EDGES, per_cell)),
    "add_grid_stride": (MILLIONS, lambda n: (1024, 256)),
    "histogram_shared": (MILLIONS, lambda n: (528, 256)),
    "sum_atomic": ((2**12, 2**14, 2**16, 2**18, 2**20), per_element),
    "mandelbrot": ((256, 512, 1024, 2048, 4096), per_cell),
    "nbody": ((1024, 4096, 8192, 16384, 32768), per_element),
    "random_walk": ((2**10, 2**13, 2**16, 2**18, 2**20), per_element),
    "stencil_3d": ((64, 128, 256, 512, 1024), per_cell),
    "transpose_padded": (EDGES, lambda n: ((n // 32, n // 32), (32, 8))),
    "matrix_vector": (EDGES, per_element),
    "matmul_registers": ((256, 512, 1024, 1536, 2048), lambda n: ((n // 64, n // 64), 256)),
}


def launches(steps: Sequence[int]) -> Iterator[tuple[Device, str, int, Callable[[], None]]]:
    device = Device(0, SOURCE)
    arrays = [device.cupy.zeros(ELEMENTS + 2**21, kind) for kind in ("f4", "f8", "u4", "f4")]
    device.kernel("randomise", ELEMENTS // 256, *arrays[:3])()
    for step in steps:
        for name in KERNELS:
            sizes, shape = CASES.get(name, (FEWER, per_element))
            grid, block = shape(size := sizes[step])
            yield device, name, size, device.kernel(name, grid, *arrays, size, block=block)


def write_counters(path: Path, profiled: Sequence[Launch]) -> None:
    """ncu's raw page, without the columns that it adds unasked."""
    names = [name for name in METRICS if name in profiled[0].metrics]
    rows = [
        [index, launch.kernel, launch.device, *(f"{launch.metrics[m]:.9g}" for m in names)]
        for index, launch in enumerate(profiled)
    ]
    units = ["", "", "", *("s" if name == DURATION else "" for name in names)]
    write_csv(path, ["ID", "Kernel Name", "device__attribute_display_name", *names], [units, *rows])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--steps", type=int, nargs="+", default=[3, 1, 4, 2, 0], help="of size")
    parser.add_argument("--only", choices=["times", "launches"])
    options = parser.parse_args()
    if options.only == "launches":
        for device, _, _, launch in launches(options.steps):
            launch()
            device.cupy.cuda.runtime.deviceSynchronize()
        return
    rows = [
        (name, size, index, round(1e3 * device.seconds(launch, repeats=21), 6))
        for index, (device, name, size, launch) in enumerate(launches(options.steps))
    ]
    write_csv(options.folder / "timings.csv", ("kernel", "size", "ncu_id", "cold_ms"), rows)
    profiled: list[Launch] = []
    # Profiling takes a second a launch, so each step's counters are saved as they come.
    for step in [] if options.only == "times" else options.steps:
        program = [sys.executable, __file__, "-", "--only=launches", f"--steps={step}"]
        with tempfile.TemporaryDirectory() as folder:
            run = profile_program(program, f"{folder}/ncu.csv", kernels=[f"^{k}$" for k in KERNELS])
        profiled += run.profile.launches
        write_counters(options.folder / "counters.csv", profiled)


if __name__ == "__main__":
    main()
