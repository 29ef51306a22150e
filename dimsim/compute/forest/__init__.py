"""BlackForest: explain run time by counters, and predict it for other sizes and machines."""
