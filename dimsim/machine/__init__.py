"""Machines: the schema, YAML and .cfg files, units, placement and topologies."""

from dimsim.machine.machine import Machine

__all__ = ["Machine"]
