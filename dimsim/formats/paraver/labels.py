"""Names from the .pcf and .row files. A label that is missing or odd never stops a read."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from dimsim.files.reading import read_text
from dimsim.formats.paraver import codes
from dimsim.formats.paraver.companions import companion
from dimsim.trace import CYCLES, INSTRUCTIONS, EventType, Frame

_KEYWORD = re.compile(
    r"\n[ \t]*(EVENT_TYPE|VALUES|STATES\w*|DEFAULT_\w+|GRADIENT_\w+)[ \t]*(?=\n)", re.IGNORECASE
)
_TYPE_LINE = re.compile(r"^[ \t]*-?\d+[ \t]+(-?\d{1,19})(?!\S)[ \t]*(.*)", re.MULTILINE)
_VALUE_LINE = re.compile(r"^[ \t]*(-?\d{1,20})(?!\S)[ \t]*(.*)", re.MULTILINE)
_SHORTENED = re.compile(r"[^\[]*?\.\.[^\[]* \[(.*)\]")
_SOURCE_LINE = re.compile(r"(\d{1,9}) \((.*)\)")
_COUNTER_NAME = re.compile(r"\((\S+)\)(?: |$)|(\S+)(?: \(?\[|$)")
_LEVEL = re.compile(r"^[ \t]*LEVEL[ \t]+(\w+)[ \t]+SIZE.*\n?", re.MULTILINE)
_PLACEHOLDERS = ("Unresolved", "_NOT_Found", ".")
_OLD_COUNTER_LABELS = {"Instructions completed": INSTRUCTIONS, "Total cycles": CYCLES}


@dataclass
class _Values:
    """Parsed on demand: most of a real .pcf names things that no record uses."""

    text: str = ""

    @cached_property
    def labels(self) -> dict[int, str]:
        return {
            _signed(int(value)): label.rstrip() for value, label in _VALUE_LINE.findall(self.text)
        }


def _signed(value: int) -> int:
    return (value + 2**63) % 2**64 - 2**63


def verbatim(name: str) -> str:
    """A label that reads back as `name`, even if that looks like `short..ened [full]`."""
    return f".. [{name}]" if _SHORTENED.fullmatch(name) else name


@dataclass
class Labels:
    found: bool = False  # whether there is a .pcf
    types: dict[int, str] = field(default_factory=dict)
    rows: dict[str, list[str]] = field(default_factory=dict)  # by level: CPU, NODE, THREAD
    _states: _Values = field(default_factory=_Values)
    _values: dict[int, _Values] = field(default_factory=dict)

    @classmethod
    def beside(cls, trace: Path) -> "Labels":
        labels = cls()
        if pcf := companion(trace, ".pcf"):
            labels._read_pcf(read_text(pcf))
        if row := companion(trace, ".row"):
            parts = _LEVEL.split(read_text(row))
            for level, names in zip(parts[1::2], parts[2::2], strict=True):
                labels.rows[level] = [name.strip() for name in names.split("\n") if name.strip()]
        return labels

    @classmethod
    def of_event_types(cls, types: Mapping[int, EventType]) -> "Labels":
        labels = cls()
        for kind, (_, values) in types.items():
            labels._values[kind] = _Values()
            labels._values[kind].labels = dict(values)
        return labels

    def _read_pcf(self, text: str) -> None:
        self.found = True
        parts = _KEYWORD.split(f"\n{text}\n")
        latest: dict[int, str] = {}
        for keyword, body in zip(map(str.upper, parts[1::2]), parts[2::2], strict=True):
            if keyword == "STATES":
                self._states = _Values(body)
            elif keyword == "EVENT_TYPE":
                latest = {int(kind): label.rstrip() for kind, label in _TYPE_LINE.findall(body)}
                self.types |= latest
            elif keyword == "VALUES":
                values = _Values(body)
                for kind in latest:
                    earlier = self._values.get(kind)
                    self._values[kind] = _Values(earlier.text + body) if earlier else values

    def values(self, kind: int) -> dict[int, str]:
        return self._values[kind].labels if kind in self._values else {}

    def state(self, number: int) -> str:
        if 0 <= number < len(codes.STATE_NAMES):
            return codes.STATE_NAMES[number]
        return self._states.labels.get(number) or f"State {number}"

    def function(self, value: int) -> str:
        if value in codes.FUNCTION_NAMES:
            return codes.FUNCTION_NAMES[value]
        kinds = range(codes.POINT_TO_POINT, codes.MPI_IO + 1)
        named = (self.values(kind).get(value) for kind in kinds)
        return next(filter(None, named), f"MPI call {value}")

    def counter(self, kind: int) -> str:
        label = self.types.get(kind, "")
        if found := _COUNTER_NAME.match(label):
            return found[1] or found[2]
        if old := _OLD_COUNTER_LABELS.get(label.partition(" (")[0]):
            return old
        return codes.PRESET_NAMES.get(kind - codes.PRESET_COUNTERS) or label or f"counter_{kind}"

    def routine(self, kind: int, value: int) -> str:
        """A function's full name, or else its address or number."""
        label = self.values(kind).get(value)
        if not label:
            return f"function {value}" if 0 <= value < 2**16 else f"{value % 2**64:#x}"
        shortened = _SHORTENED.fullmatch(label)
        return shortened[1] if shortened else label

    def frame(self, function: tuple[int, int] | None, line: tuple[int, int] | None) -> Frame:
        """From the type and value of a function event and of the line event beside it."""
        name = self.routine(*function) if function else ""
        place = self.routine(*line) if line else ""
        found = _SOURCE_LINE.fullmatch(place)
        if not found:  # without labels, the line's number still tells call sites apart
            distinct = line and function and line[1] != function[1]
            return Frame(f"{name}, place {line[1]}" if line and distinct else name or place)
        file = found[2].rpartition(", ")[0] or found[2]  # the binary may follow the file
        return Frame(name, "" if file in _PLACEHOLDERS else file, int(found[1]))
