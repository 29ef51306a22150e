"""Names for addresses in native code, taken while the binaries are as they were run."""

import mmap
import os
import re
import struct
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from dimsim_trace.tools import output_of

# ELF's layouts and numbers, for 64 bits and little-endian.
_MAGIC = b"\x7fELF\x02\x01"
_HEADER = struct.Struct("<40xQ12xH")  # the place and number of sections
_SECTION = struct.Struct("<4xI16xQQI20x")  # type, place, size, linked section
_SYMBOL = struct.Struct("<IB3xQQ")  # name, type, address, size
_SYMBOL_TABLES, _FUNCTIONS = (2, 11), (2, 10)


def resolve(module: str, addresses: Iterable[int]) -> dict[str, tuple[str, str, int]]:
    """Function, file and line by address; empty or 0 where the module does not tell."""
    wanted = sorted(addresses)
    if not Path(module).is_file():
        return {}
    asked = "\n".join(map(hex, wanted))
    answer = output_of(["addr2line", "-f", "-C", "-e", module], asked).splitlines()
    resolved = {}
    for address, function, place in zip(wanted, answer[::2], answer[1::2], strict=False):
        if line := re.fullmatch(r"(.+):([1-9]\d*)( \(discriminator \d+\))?", place):
            resolved[address] = (function, line[1], int(line[2]))
    # addr2line would give a stripped function the name of the one before it.
    rest = [address for address in wanted if address not in resolved]
    if names := dict(_functions_at(module, rest) if rest else ()):
        readable = output_of(["c++filt"], "\n".join(names.values())).splitlines()
        for address, name in zip(names, readable or names.values(), strict=False):
            resolved[address] = (name, "", 0)
    return {str(address): facts for address, facts in resolved.items()}


def _functions_at(module: str, addresses: list[int]) -> Iterator[tuple[int, str]]:
    """From the symbol tables, which nm takes ten times as long to list."""
    with (
        suppress(OSError, ValueError, LookupError, struct.error),
        Path(module).open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
    ):
        first, count = _HEADER.unpack_from(content) if content[:6] == _MAGIC else (0, 0)
        sections = list(_SECTION.iter_unpack(content[first : first + count * _SECTION.size]))
        for kind, place, length, strings in sections:
            table = content[place : place + length] if kind in _SYMBOL_TABLES else b""
            for name, facts, start, size in _SYMBOL.iter_unpack(table):
                inside = bisect_left(addresses, start), bisect_left(addresses, start + size)
                for address in addresses[slice(*inside)] if facts & 15 in _FUNCTIONS else ():
                    text = sections[strings][1] + name
                    yield address, os.fsdecode(content[text : content.find(b"\0", text)])
