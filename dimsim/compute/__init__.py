"""Models of one kernel's time: rooflines and counter models."""
