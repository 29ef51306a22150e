"""Names for addresses in native code, from binutils, while the binaries are as they were run."""

import re
from bisect import bisect_right
from collections.abc import Iterable
from pathlib import Path

from dimsim_trace.tools import output_of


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
    if len(resolved) < len(wanted):
        # addr2line would give a stripped function the name of the one before it.
        functions = _functions(module)
        names = {}
        for address in set(wanted) - set(resolved):
            index = bisect_right(functions, address, key=lambda function: function[0]) - 1
            if index >= 0 and address < functions[index][1]:
                names[address] = functions[index][2]
        readable = output_of(["c++filt"], "\n".join(names.values())).splitlines()
        for address, name in zip(names, readable or names.values(), strict=True):
            resolved[address] = (name, "", 0)
    return {str(address): facts for address, facts in resolved.items()}


def _functions(module: str) -> list[tuple[int, int, str]]:
    """Sorting and demangling a large library's names would take most of nm's time."""
    command = ["nm", "--defined-only", "--no-sort", "-S", module]
    listing = output_of(command) or output_of([*command, "-D"])
    rows = re.findall(r"(?m)^([0-9a-f]+) ([0-9a-f]+) [TtWwi] ([^@\n]+)", listing)
    return sorted((int(at, 16), int(at, 16) + int(size, 16), name) for at, size, name in rows)
