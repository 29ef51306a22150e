"""Questions asked of a replay: predictions, efficiencies, sweeps, causes, calibration."""
