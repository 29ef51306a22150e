"""Record an MPI run once, replay it on any machine, and see where efficiency is lost."""
