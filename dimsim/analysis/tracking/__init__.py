"""Follow a program's phases across runs, and see which of them stop scaling."""

from dimsim.analysis.tracking.chaining import Tracking, track
from dimsim.analysis.tracking.links import Link
from dimsim.analysis.tracking.trends import PhaseInRun, TrackedPhase

__all__ = ["Link", "PhaseInRun", "TrackedPhase", "Tracking", "track"]
