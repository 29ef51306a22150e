"""Merge the sparse samples of a repeated region or cluster into one detailed instance."""

from dimsim.analysis.folding.phases import fold
from dimsim.analysis.folding.result import FoldedCounter, FoldedPhase, Folding, Span

__all__ = ["FoldedCounter", "FoldedPhase", "Folding", "Span", "fold"]
