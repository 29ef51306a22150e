"""Times, sizes and bandwidths as people write them. `math.inf` is spelt `unlimited`."""

import math
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from dimsim.errors import InputError
from dimsim.files.limits import is_in_range
from dimsim.files.schema import number, shown, with_point

_UNLIMITED_WORDS = ("unlimited", "inf", ".inf", "infinite", "infinity")
_QUANTITY = re.compile(r"([-+]?[\d.,_]*\d\.?)(?:[eE]([-+]?\d{1,4}))?\s*([^\d.,_].*)?")


class _Scale(NamedTuple):
    """Apart, so that applying them rounds only once: `5us` is exactly 5e-6."""

    tens: int = 0
    twos: int = 0


def _byte_units(suffix: str) -> dict[str, _Scale]:
    units = {f"B{suffix}": _Scale()}
    for power, letter in enumerate("kMGTP", 1):
        units[f"{letter}B{suffix}"] = _Scale(tens=3 * power)
        units[f"{letter.upper()}iB{suffix}"] = _Scale(twos=10 * power)
    return units


@dataclass(frozen=True, eq=False)
class Quantity:
    """Reads and writes one kind of value. Text needs a unit; a Python number is in base units."""

    what: str
    example: str
    unit: str = ""  # the base unit
    zero: bool = True  # whether it may be 0
    unlimited: bool = True
    whole: bool = False

    def parse(self, value: Any) -> float:
        if isinstance(value, str):
            amount = self._from_text(value)
        else:
            amount = math.inf if value == math.inf else number(value)
        if amount < 0:
            raise InputError(f"{self.what} cannot be negative: {shown(value)}")
        if amount == 0 and not self.zero:
            raise InputError(f"{self.what} cannot be 0; for no limit, write unlimited")
        if amount == math.inf:
            if not self.unlimited:
                raise InputError(f"{self.what} must be finite, not {shown(value)}")
        elif not is_in_range(amount):
            raise InputError(f"{shown(value)} is out of range")
        elif self.whole and not amount.is_integer():
            raise InputError(f"{self.what} must be a whole number, not {shown(value)}")
        return abs(amount)

    def format(self, value: float) -> str:
        """Short text that parses back to exactly `value`."""
        return str(self.plain(value))

    def plain(self, value: float) -> str | float:
        if value == math.inf:
            return "unlimited"
        return int(value) if float(value).is_integer() and value < 2**53 else float(value)

    def _from_text(self, text: str) -> float:
        text = (text if text.isascii() else unicodedata.normalize("NFKC", text)).strip()
        match = _QUANTITY.fullmatch(text) if len(text) < 100 else None
        if match is None:
            if text.lower() in _UNLIMITED_WORDS:
                return math.inf
            raise self._unreadable(text)
        digits, exponent, unit = with_point(match[1]), int(match[2] or 0), match[3]
        try:
            bare = float(digits)
        except ValueError:
            raise self._unreadable(text) from None
        if self.unit and not unit and bare > 0:
            raise InputError(f"{text} needs a unit: write {self._mends(text)}")
        scale = self._scale(unit, text) if unit else _Scale()
        amount = float(f"{digits}e{exponent + scale.tens}") * 2.0**scale.twos
        if math.isinf(amount) or (bare and not amount):
            raise InputError(f"{shown(text)} is out of range")
        return amount

    def _scale(self, unit: str, text: str) -> _Scale:
        raise self._unreadable(text)

    def _mends(self, digits: str) -> str:
        return self.example

    def _unreadable(self, text: str) -> InputError:
        also = ", or unlimited" if self.unlimited else ""
        return InputError(f"expected {self.what} such as {self.example}{also}, not {shown(text)}")


@dataclass(frozen=True, eq=False, kw_only=True)
class _Measure(Quantity):
    """A quantity with units."""

    written: Mapping[str, _Scale]  # the units that `format` chooses from
    suggested: tuple[str, ...]  # for a bare number

    def plain(self, value: float) -> str | float:
        from decimal import Decimal

        if value in (0, math.inf):
            return super().plain(value)
        candidates = []
        for unit, scale in self.written.items():
            amount = Decimal(repr(float(value) / 2**scale.twos)).scaleb(-scale.tens).normalize()
            digits = f"{amount:f}" if -6 < amount.adjusted() < 15 else f"{amount:e}"
            candidates.append((amount < 1, len(digits), digits + unit))
        return min(candidates, key=lambda candidate: candidate[:2])[2]

    def _mends(self, digits: str) -> str:
        return " or ".join(digits + unit for unit in self.suggested)


class _Time(_Measure):
    def _scale(self, unit: str, text: str) -> _Scale:
        name = re.sub(r"(sec(ond)?s?)$", "s", unit.casefold().replace(" ", ""))
        name = _TIME_SPELLINGS.get(name, name)
        if name not in self.written:
            raise InputError(f"unknown unit in {shown(text)}; use {', '.join(self.written)}")
        return self.written[name]


class _Data(_Measure):
    """Bytes, or bytes or bits a second. Letter case is free wherever it leaves no doubt."""

    def _scale(self, unit: str, text: str) -> _Scale:
        if unit in self.written:
            return self.written[unit]
        match = _DATA_UNIT.fullmatch(unit.replace(" ", ""))
        if match is None or bool(match["rate"]) != self.unit.endswith("/s"):
            raise self._unreadable(text)
        power = " kmgtp".index(match["prefix"].lower() or " ")
        tens, twos = (0, 10 * power) if match["binary"] else (3 * power, 0)
        return _Scale(tens, twos - 3 if self._means_bits(match, text) else twos)

    def _means_bits(self, unit: re.Match[str], text: str) -> bool:
        base, rate = unit["base"], unit["rate"] or ""
        if len(base) > 1:
            return base.lower().startswith("bit")
        lower_case = unit.group().islower()
        if base == "B" and rate != "PS":
            return False
        if base == "b" and lower_case and (unit["binary"] or not rate):
            return False  # nobody means bits by 32kb or 256mib/s
        if base == "b" and rate and not lower_case and not unit["binary"]:
            return True  # Gb/s and Mbps
        prefix, per = unit["prefix"].upper() + unit["binary"].lower(), "/s" if rate else ""
        raise InputError(
            f"{shown(text)} could be bytes or bits: write {prefix}B{per} or {prefix}bit{per}"
        )


_TIME_SPELLINGS = {"μs": "us", "micros": "us", "millis": "ms", "nanos": "ns"}
_DATA_UNIT = re.compile(
    r"(?P<prefix>[kmgtp]?)(?P<binary>(?<=[kmgtp])i|)(?P<base>bits?|bytes?|b)(?P<rate>/s|/sec|ps)?",
    re.IGNORECASE | re.ASCII,
)

SECONDS: Quantity = _Time(
    "a time",
    "5us",
    unit="s",
    unlimited=False,
    written={unit: _Scale(-3 * at) for at, unit in enumerate(("s", "ms", "us", "ns", "ps"))},
    suggested=("s", "ms", "us"),
)
BANDWIDTH: Quantity = _Data(
    "a bandwidth",
    "12.5GB/s or 100Gbit/s",
    unit="B/s",
    zero=False,
    written=_byte_units("/s"),
    suggested=("B/s", "MB/s", "MiB/s", "Gbit/s"),
)
BYTES: Quantity = _Data(
    "a size", "32KiB or 64kB", unit="B", written=_byte_units(""), suggested=("B", "KiB")
)
RATIO = Quantity("a ratio", "2 or 0.5", zero=False)
COUNT = Quantity("a count", "1 or 4", zero=False, whole=True)
