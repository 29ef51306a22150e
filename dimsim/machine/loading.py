"""Find a machine by its name or path, and tell its format by content."""

from dimsim.files.reading import StrPath, read_text
from dimsim.machine.cfg import parse_cfg
from dimsim.machine.machine import Machine


def load_machine(source: StrPath) -> Machine:
    if source == "ideal":
        return Machine(name="ideal", model="dimemas")
    return parse_cfg(read_text(source), source)
