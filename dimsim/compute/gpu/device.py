"""A real GPU, through CuPy: compile CUDA source for it, launch kernels and time them."""

import statistics
from collections.abc import Callable
from typing import Any

from dimsim.errors import DimsimError, InputError

BLOCK = 256
_REPEATS = 15
_SAVED_FILES = "predicting from saved files needs no GPU"
_EVICT_L2 = """
extern "C" __global__ void evict_l2(uint4* zeros) {
    uint4 v = zeros[blockIdx.x * blockDim.x + threadIdx.x];
    if (v.x | v.y | v.z | v.w) zeros->x = 0;
}
"""


def _cupy() -> Any:
    try:
        import cupy
    except ImportError as error:
        raise DimsimError(
            f"CuPy cannot be imported ({str(error).strip().splitlines()[0]}); install it with "
            f"`pip install 'dimsim[gpu]'` (cupy-cuda12x for CUDA 12); {_SAVED_FILES}"
        ) from None
    return cupy


def compile_cuda(source: str, capability: str) -> bytes:
    """Machine code for a compute capability such as "90". It needs NVRTC, but no GPU."""
    nvrtc = _cupy().cuda.nvrtc
    # CuPy's own compiler call cannot ask for the instructions that only Hopper has.
    target = "sm_90a" if capability == "90" else f"sm_{capability}"
    try:
        program = nvrtc.createProgram(source, "kernels.cu", [], [])
    except (RuntimeError, OSError) as error:
        raise DimsimError(f"cannot load NVRTC ({error}); install the CUDA toolkit") from None
    try:
        nvrtc.compileProgram(program, [f"--gpu-architecture={target}", "--std=c++17"])
        return nvrtc.getCUBIN(program) + b"\0"  # CuPy drops the last byte, as if it were text
    except nvrtc.NVRTCError:
        log = nvrtc.getProgramLog(program)
        raise DimsimError(f"NVRTC cannot compile the kernels for {target}: {log}") from None
    finally:
        nvrtc.destroyProgram(program)


class Device:
    """One GPU, with the kernels of `source` loaded on it."""

    def __init__(self, index: int, source: str) -> None:
        self.cupy = cupy = _cupy()
        try:
            count = cupy.cuda.runtime.getDeviceCount()
        except RuntimeError as error:
            raise DimsimError(
                f"no NVIDIA GPU can be used here ({error}); run this on a GPU node where "
                f"`nvidia-smi` works; {_SAVED_FILES}"
            ) from None
        if not 0 <= index < count:
            raise InputError(f"there is no device {index}; choose from 0 to {count - 1}")
        device = cupy.cuda.Device(index)
        device.use()
        self.index = index
        self.name: str = cupy.cuda.runtime.getDeviceProperties(index)["name"].decode()
        self.attributes: dict[str, int] = device.attributes
        self.capability = int(device.compute_capability)
        self._module = cupy.cuda.Module()
        self._module.load(compile_cuda(source + _EVICT_L2, device.compute_capability))
        self._ballast = cupy.zeros(max(2**28, 4 * self.attributes["L2CacheSize"]), "u1")
        self._evict_l2 = self.kernel("evict_l2", self._ballast.size // 16 // BLOCK, self._ballast)

    def kernel(
        self,
        name: str,
        grid: int | tuple[int, ...],
        *arguments: Any,
        block: int | tuple[int, ...] = BLOCK,
    ) -> Callable[[], None]:
        """A launch, ready to be called. Python's integers are passed as 32 bits."""
        function = self._module.get_function(name)
        shapes = [shape if isinstance(shape, tuple) else (shape,) for shape in (grid, block)]
        passed = tuple(self.cupy.int32(a) if isinstance(a, int) else a for a in arguments)
        return lambda: function(*shapes, passed)

    def seconds(self, work: Callable[[], object], repeats: int = _REPEATS) -> float:
        """The median time of `work` between two events, from a cold L2.

        It is queued behind a long read, which also keeps the host's own delays out of the time.
        """
        cuda = self.cupy.cuda
        start, end = cuda.Event(), cuda.Event()
        times = []
        for _ in range(1 + repeats):
            self._evict_l2()
            self._evict_l2()
            start.record()
            work()
            end.record()
            end.synchronize()
            times.append(cuda.get_elapsed_time(start, end) / 1e3)
        return statistics.median(times[1:])
