"""Lists of ranks and ranges of values, as people type them."""

import math
import re
from collections.abc import Callable

from dimsim.errors import InputError
from dimsim.files.limits import MAX_RANKS
from dimsim.files.quantities import SECONDS
from dimsim.files.schema import number

_RANK_RANGE = re.compile(r"\s*(\d{1,12})\s*(?:(?:-|\.\.)\s*(\d{1,12})\s*)?", re.ASCII)


def parse_ranks(text: str | None) -> list[int] | None:
    """`0-3,8` is ranks 0, 1, 2, 3 and 8."""
    if text is None:
        return None
    ranks: set[int] = set()
    for part in text.split(","):
        match = _RANK_RANGE.fullmatch(part)
        if match is None or not int(match[1]) <= int(match[2] or match[1]) < MAX_RANKS:
            raise InputError(f"cannot read the ranks {text!r}; write them like 0-3,8")
        ranks.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    return sorted(ranks)


def parse_times(text: str | None) -> tuple[float, float] | None:
    """`2ms..1.5s`, in seconds. An end that is left out is open."""
    return None if text is None else _parse_range(text, SECONDS.parse, "2ms..1.5s", 0.0)


def parse_numbers(text: str | None) -> tuple[float, float] | None:
    return None if text is None else _parse_range(text, number, "0.5..2", -math.inf)


def _parse_range(
    text: str, parse: Callable[[str], float], example: str, lowest: float
) -> tuple[float, float]:
    first, dots, last = (part.strip() for part in text.partition(".."))
    if not dots:
        raise InputError(f"expected a range such as {example}, not {text!r}")
    low, high = parse(first) if first else lowest, parse(last) if last else math.inf
    if low > high:
        raise InputError(f"the range {text!r} must start with its lower end")
    return low, high
