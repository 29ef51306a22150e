"""The output of `perf stat` (with or without -x) and of `likwid-perfctr -O`."""

import csv
import math
import re
from collections import defaultdict
from pathlib import Path

from dimsim.compute.forest.cpu_rules import IMBALANCE
from dimsim.compute.forest.runs import Reading
from dimsim.errors import InputError, suggestion
from dimsim.files.csv_tables import is_number

_COUNT = r"\d+(?:[.,]\d+)?|<not (?:supported|counted)>"
_PERF_ROW = re.compile(
    r"^ *(?:(?P<at>\d+\.\d{6,})[,;\t])?"
    r"(?:(?P<cpu>CPU\d+)[,;\t]|(?P<core>S\d[\w-]*)[,;\t]\d+[,;\t])?"
    rf"(?P<count>{_COUNT})(?P<mark>[,;\t])(?P<unit>[A-Za-z]*)(?P=mark)"
    r"(?P<event>[A-Za-z_]\w*/[^/]*/\w*|[A-Za-z][^,;\t]*)(?P=mark)"
    r"(?:[\d.,]+%(?P=mark))?\d+(?P=mark)\d+[.,]\d+(?:(?P=mark)(?P<metric>.*))?$"
)
_PERF_TITLE = "Performance counter stats for"
_PERF_TEXT_ROW = re.compile(
    r"^\s*(?P<count>\d[\d.,' \u00a0\u202f]*\d|\d|<not \w+>)\s+"
    r"(?:(?P<unit>msec|ns|Joules|MiB|seconds)\s+)?(?P<event>time elapsed|[A-Za-z]\S*)"
)
_PERF_SPREAD = re.compile(r"\+- [\d.,]+ ")
_LIKWID_TABLE = re.compile(r"^TABLE([,;]).*Group \d+ (Raw|Metric)", re.MULTILINE)
_ADDS_OVER_CORES = re.compile(r"/s\]|\[G?Bytes\]|\[[JW]\]")
_WORK = (
    "DP [MFLOP/s]",
    "SP [MFLOP/s]",
    "INSTR_RETIRED_ANY",
    "RETIRED_INSTRUCTIONS",
    "instructions",
)


def is_perf(text: str) -> bool:
    lines = text[:65536].split("\n")
    return _PERF_TITLE in text or any(len(line) < 999 and _PERF_ROW.match(line) for line in lines)


def is_likwid(text: str) -> bool:
    return _LIKWID_TABLE.search(text) is not None


def _plain_event(event: str) -> str:
    """`cycles:u` and `cpu_core/cycles/u` are both cycles."""
    return re.sub(r"^cpu\w*/([\w.-]+)/\w*$", r"\1", re.sub(r":[ukhpGHS]+$", "", event))


def _imbalance(per_core: dict[str, list[float]]) -> dict[str, float]:
    for name in _WORK:
        work = per_core.get(name, [])
        if len(work) > 1 and sum(work) > 0:
            return {IMBALANCE: max(work) * len(work) / sum(work)}
    return {}


def _reading(time_s: float, counts: dict[str, float], missing: set[str]) -> Reading:
    """`duration_time` is the wall time itself, where it was asked for."""
    time_s = counts.pop("duration_time", 0) / 1e9 or time_s
    names = ", ".join(sorted(missing - counts.keys()))
    return Reading(time_s, counts, (f"perf could not count {names}",) if names else ())


def read_perf(text: str, path: Path) -> Reading:
    """Intervals and CPUs are added up."""
    if text.count(_PERF_TITLE) > 1 or text.count("# started on") > 1:
        raise InputError("it holds several runs of perf stat; give each its own file", path)
    if _PERF_TITLE in text:
        return _read_perf_text(text)
    per_cpu: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    missing, last_interval, cpus_used = set(), 0.0, math.nan
    for row in filter(None, map(_PERF_ROW.match, text.split("\n"))):
        event = _plain_event(row["event"])
        last_interval = float(row["at"] or 0)
        if row["count"].startswith("<"):
            missing.add(event)
            continue
        per_cpu[event][row["cpu"] or row["core"]] += float(row["count"].replace(",", "."))
        if used := re.match(r"(\d+[.,]\d+).CPUs utilized", row["metric"] or ""):
            cpus_used = float(used[1].replace(",", ".")) or math.nan
    counts = {event: sum(values.values()) for event, values in per_cpu.items()}
    clock = per_cpu.get("task-clock") or per_cpu.get("cpu-clock") or {"": math.nan}
    counts |= _imbalance({event: list(values.values()) for event, values in per_cpu.items()})
    return _reading(last_interval or [*clock.values()][-1] / 1e3 / cpus_used, counts, missing)


def _read_perf_text(text: str) -> Reading:
    counts: dict[str, float] = defaultdict(float)
    missing = set()
    for line in text.partition(_PERF_TITLE)[2].split("\n"):
        if row := _PERF_TEXT_ROW.match(_PERF_SPREAD.sub("", line[:200])):
            event, groups = _plain_event(row["event"]), re.split(r"\D", row["count"])
            if row["count"].startswith("<"):
                missing.add(event)
                continue
            # Whatever the locale, only values in these units have decimals.
            has_decimals = row["unit"] not in (None, "ns") and len(groups) > 1
            decimals = groups.pop() if has_decimals else ""
            counts[event] += float(f"{''.join(groups)}.{decimals}")
    time_s = counts.pop("time elapsed", math.nan)
    return _reading(time_s, {k: v for k, v in counts.items() if k not in ("user", "sys")}, missing)


def read_likwid(text: str, path: Path, region: str | None) -> Reading:
    """Events add up over the cores. Groups take turns, so their counts are scaled to the whole."""
    groups = _likwid_groups(text, path, region)
    times = [
        max(rows.get("Runtime (RDTSC) [s]", rows.get("RDTSC Runtime [s]", [math.nan])))
        for rows in groups
    ]
    counters: dict[str, float] = {}
    for rows, time_s in zip(groups, times, strict=True):
        for name, values in rows.items():
            if re.fullmatch(r"[A-Z0-9_:=x]+", name) and "_" in name:
                turns = sum(times) / time_s if len(groups) > 1 and time_s else 1
                counters.setdefault(name, sum(values) * turns)
            else:
                counters.setdefault(
                    name, sum(values) / (1 if _ADDS_OVER_CORES.search(name) else len(values))
                )
        counters = _imbalance(rows) | counters
    return Reading(sum(times), counters)


def _likwid_groups(text: str, path: Path, region: str | None) -> list[dict[str, list[float]]]:
    """For each group of the region: each event's or metric's value on each core."""
    opening = _LIKWID_TABLE.search(text)
    regions: dict[str, dict[str, dict[str, list[float]]]] = defaultdict(lambda: defaultdict(dict))
    table, first_value = None, 1
    for line in text.split("\n"):
        name, *cells = next(
            csv.reader([line[:100_000]], delimiter=opening[1] if opening else ",")
        ) or [""]
        if name in ("TABLE", "STRUCT"):
            title = re.match(r"(?:Region (.*),)?Group (\d+) (?:Raw|Metric),", ",".join(cells))
            table = regions[title[1] or ""][title[2]] if title else None  # STAT tables repeat them
        elif name in ("Event", "Metric", "Region Info"):
            first_value = 2 if name == "Event" else 1
        elif table is not None:
            numbers = [cell.replace(",", ".") for cell in cells[first_value - 1 :]]
            if values := [
                float(cell)
                for cell in numbers
                if re.fullmatch(r"[\d.eE+-]+", cell) and is_number(cell)
            ]:
                table[name] = values
    if not regions:
        raise InputError("it holds no table of LIKWID's events or metrics", path)
    if region is None and len(regions) == 1:
        region = next(iter(regions))
    if region not in regions:
        asked = "name one with --region" if region is None else f"none is called {region!r}"
        raise InputError(f"of its regions, {asked}; {suggestion(region or '', regions)}", path)
    return list(regions[region].values())
