"""Counters by their PAPI names, as the kernel's generic perf events."""

import ctypes
import os
import struct
from collections.abc import Sequence
from difflib import get_close_matches
from typing import NamedTuple

from dimsim_trace.errors import CannotRecordError

MAX_COUNTERS, MAX_SETS = 8, 16
SOFTWARE_SET = ("perf::TASK-CLOCK", "perf::PAGE-FAULTS")

_HARDWARE, _SOFTWARE, _CACHE = 0, 1, 3
_L1D, _L1I, _LAST_LEVEL, _DTLB, _ITLB = range(5)
_READ, _WRITE = 0, 1 << 8
_MISS = 1 << 16
_EVENTS = {
    "PAPI_TOT_CYC": (_HARDWARE, 0),
    "PAPI_TOT_INS": (_HARDWARE, 1),
    "PAPI_L3_TCA": (_HARDWARE, 2),
    "PAPI_L3_TCM": (_HARDWARE, 3),
    "PAPI_BR_INS": (_HARDWARE, 4),
    "PAPI_BR_MSP": (_HARDWARE, 5),
    "PAPI_STL_ICY": (_HARDWARE, 7),
    "PAPI_RES_STL": (_HARDWARE, 8),
    "PAPI_REF_CYC": (_HARDWARE, 9),
    "PAPI_LD_INS": (_CACHE, _L1D | _READ),
    "PAPI_SR_INS": (_CACHE, _L1D | _WRITE),
    "PAPI_L1_DCM": (_CACHE, _L1D | _READ | _MISS),
    "PAPI_L1_ICM": (_CACHE, _L1I | _READ | _MISS),
    "PAPI_L3_LDM": (_CACHE, _LAST_LEVEL | _READ | _MISS),
    "PAPI_L3_STM": (_CACHE, _LAST_LEVEL | _WRITE | _MISS),
    "PAPI_TLB_DM": (_CACHE, _DTLB | _READ | _MISS),
    "PAPI_TLB_IM": (_CACHE, _ITLB | _READ | _MISS),
    "perf::TASK-CLOCK": (_SOFTWARE, 1),
    "perf::PAGE-FAULTS": (_SOFTWARE, 2),
    "perf::MINOR-FAULTS": (_SOFTWARE, 5),
    "perf::MAJOR-FAULTS": (_SOFTWARE, 6),
}
_DEFAULT_SET = ("PAPI_TOT_INS", "PAPI_TOT_CYC")
_PERF_EVENT_OPEN = {"x86_64": 298, "aarch64": 241, "riscv64": 241, "ppc64le": 319}
_ATTRIBUTE_BYTES, _DISABLED_USER_ONLY = 64, 0b1100001


class CounterPlan(NamedTuple):
    sets: list[list[str]]
    warnings: list[str]

    @property
    def setting(self) -> str:
        """As counters.c reads it."""
        events = ([_EVENTS[name] for name in names] for names in self.sets)
        return "/".join(",".join(f"{kind}:{config}" for kind, config in one) for one in events)


def plan_counters(requested: Sequence[str]) -> CounterPlan:
    """Each request is a set, as names with commas between, or `default`."""
    if len(requested) > MAX_SETS:
        raise CannotRecordError(f"there can be at most {MAX_SETS} sets of counters")
    wanted = [_parsed(text) for text in requested]
    sets = [found for names in wanted if (found := _usable(names))]
    missing = [name for names in wanted for name in names if not any(name in s for s in sets)]
    if not missing:
        return CounterPlan(sets, [])
    if _usable(_DEFAULT_SET):
        lost = ", ".join(dict.fromkeys(missing))
        return CounterPlan(sets, [f"this processor cannot count {lost}, or not in one set"])
    if not _usable(SOFTWARE_SET):
        cause = "perf_event_open is not allowed here (see /proc/sys/kernel/perf_event_paranoid)"
        return CounterPlan([], [f"no counters were recorded: {cause}"])
    software = list(dict.fromkeys([*SOFTWARE_SET, *(name for names in sets for name in names)]))
    instead = f"recorded {' and '.join(SOFTWARE_SET)} instead"
    return CounterPlan([software], [f"this machine has no hardware counters; {instead}"])


def _parsed(text: str) -> list[str]:
    spellings = {name.upper(): name for name in _EVENTS}
    spellings |= {name.removeprefix("PERF::"): full for name, full in spellings.items()}
    names: list[str] = []
    for word in text.upper().replace(",", " ").split():
        if word != "DEFAULT" and word not in spellings:
            near = [spellings[name] for name in get_close_matches(word, spellings, n=1)]
            hint = f"did you mean {near[0]}?" if near else f"choose from {', '.join(_EVENTS)}"
            raise CannotRecordError(f"unknown counter {word}; {hint}")
        names += _DEFAULT_SET if word == "DEFAULT" else [spellings[word]]
    names = list(dict.fromkeys(names))
    if not 0 < len(names) <= MAX_COUNTERS:
        raise CannotRecordError(f"a set has 1 to {MAX_COUNTERS} counters, unlike {text!r}")
    return names


def _usable(names: Sequence[str]) -> list[str]:
    """Those that the kernel lets this user count together."""
    number = _PERF_EVENT_OPEN.get(os.uname().machine)
    files: dict[str, int] = {}
    for name in names if number else ():
        kind, config = _EVENTS[name]
        fields = (kind, _ATTRIBUTE_BYTES, config, _DISABLED_USER_ONLY)
        attributes = ctypes.create_string_buffer(struct.pack("IIQ24xQ16x", *fields))
        leader = next(iter(files.values()), -1)
        file = ctypes.CDLL(None).syscall(number, attributes, 0, -1, leader, ctypes.c_ulong(0))
        if file >= 0:
            files[name] = file
    for file in files.values():
        os.close(file)
    return list(files)
