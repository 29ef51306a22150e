"""Collectives as the messages that MPI libraries really send."""
