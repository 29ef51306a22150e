"""This machine's cores and caches, as Linux describes them."""

import os
import platform
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

CPUS = Path("/sys/devices/system/cpu")


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def processor_name() -> str:
    found = re.search(r"^model name\s*: (.+)", _read(Path("/proc/cpuinfo")), re.MULTILINE)
    return found[1] if found else platform.processor() or platform.machine()


def usable_cpus(root: Path = CPUS) -> tuple[list[int], int]:
    """The CPUs that this process may use, one of each core first, and the number of cores."""
    affinity = getattr(os, "sched_getaffinity", None)
    allowed = sorted(affinity(0) if affinity else range(os.cpu_count() or 1))
    first_of_core: dict[str, int] = {}
    for cpu in allowed:
        siblings = _read(root / f"cpu{cpu}/topology/thread_siblings_list")
        first_of_core.setdefault(siblings or str(cpu), cpu)
    firsts = list(first_of_core.values())
    return firsts + [cpu for cpu in allowed if cpu not in firsts], len(firsts)


def cache_shares(cpus: Sequence[int], root: Path = CPUS) -> dict[str, int]:
    """By level, from L1 outwards: the bytes that each of `cpus` has when all are busy."""
    users: Counter[tuple[int, str, int]] = Counter()
    for cpu in cpus:
        for cache in root.glob(f"cpu{cpu}/cache/index*"):
            size = re.fullmatch(r"(\d+)([KM])", _read(cache / "size"))
            level = _read(cache / "level")
            if size and level.isdigit() and _read(cache / "type") != "Instruction":
                capacity = int(size[1]) * (2**10 if size[2] == "K" else 2**20)
                users[int(level), _read(cache / "shared_cpu_list"), capacity] += 1
    shares: dict[str, int] = {}
    for (depth, _, capacity), count in sorted(users.items()):
        shares[f"L{depth}"] = min(shares.get(f"L{depth}", capacity), capacity // count)
    return shares
