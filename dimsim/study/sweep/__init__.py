"""Replays traces on every point of a grid of machines."""

from dimsim.study.sweep.driver import sweep
from dimsim.study.sweep.result import Sweep

__all__ = ["Sweep", "sweep"]
