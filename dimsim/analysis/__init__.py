"""What a trace shows without a replay: tables, histograms, clusters, folding."""
