"""What it costs a GPU to turn from one process's kernels to another's."""

import ctypes
import time
from contextlib import ExitStack
from typing import Any

from dimsim.compute.gpu.device import compile_cuda

_EMPTY = 'extern "C" __global__ void empty() {}'
_LAUNCHES = 200


def context_switch_s(device: int, capability: int) -> float | None:
    """Two contexts of this process stand for two processes. None where there can be only one."""
    try:
        with ExitStack() as stack:
            driver = ctypes.CDLL("libcuda.so.1")
            current = ctypes.c_void_p()
            _call(driver.cuCtxGetCurrent, ctypes.byref(current))
            stack.callback(driver.cuCtxSetCurrent, current)
            code = compile_cuda(_EMPTY, str(capability))
            one, other = (_loaded(driver, device, code, stack) for _ in range(2))
            return max(0.0, _launch_s(driver, one, other) - _launch_s(driver, one, one))
    except OSError:
        return None


def _call(function: Any, *arguments: Any) -> None:
    if error := function(*arguments):
        raise OSError(f"CUDA error {error}")


def _loaded(driver: ctypes.CDLL, device: int, code: bytes, stack: ExitStack) -> tuple[Any, Any]:
    context, module, kernel = (ctypes.c_void_p() for _ in range(3))
    _call(driver.cuCtxCreate_v2, ctypes.byref(context), 0, device)
    stack.callback(driver.cuCtxDestroy_v2, context)
    _call(driver.cuModuleLoadData, ctypes.byref(module), code)
    _call(driver.cuModuleGetFunction, ctypes.byref(kernel), module, b"empty")
    return context, kernel


def _launch_s(driver: ctypes.CDLL, *turns: tuple[Any, Any]) -> float:
    """A launch and the wait for it; the best of several series."""
    times = []
    for _ in range(5):
        start = time.perf_counter()
        for context, kernel in turns * (_LAUNCHES // len(turns)):
            _call(driver.cuCtxSetCurrent, context)
            _call(driver.cuLaunchKernel, kernel, 1, 1, 1, 1, 1, 1, 0, None, None, None)
            _call(driver.cuCtxSynchronize)
        times.append((time.perf_counter() - start) / _LAUNCHES)
    return min(times)
