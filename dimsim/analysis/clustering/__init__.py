"""Group a run's compute bursts into the phases of its program."""

from dimsim.analysis.clustering.labelling import cluster
from dimsim.analysis.clustering.result import FILTERED, NOISE, Cluster, Clustering

__all__ = ["FILTERED", "NOISE", "Cluster", "Clustering", "cluster"]
