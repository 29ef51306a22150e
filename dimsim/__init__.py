"""Record an MPI run once, replay it on any machine, and see where efficiency is lost.

These names are the public interface. Each is imported on first use, to keep start-up short.
"""

import sys
from importlib import import_module
from typing import Any

_HOMES = {
    "CustomNetwork": "replay.networks.custom",
    "DeadlockError": "replay.deadlock",
    "DimsimError": "errors",
    "InputError": "errors",
    "Machine": "machine",
    "Trace": "trace",
    "efficiency": "study.efficiency",
    "info": "study.info",
    "load": "formats",
    "save": "formats.saving",
    "select_window": "trace.window",
    "simulate": "study.simulate",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'dimsim' has no attribute {name!r}")
    return getattr(import_module(f"dimsim.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__


if "IPython" in sys.modules:
    import_module("dimsim.report.notebook").register()
