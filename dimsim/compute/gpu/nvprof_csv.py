"""nvprof's CSV: metric summaries, GPU traces with or without metrics, and time summaries."""

import math
import re
from pathlib import Path

from dimsim.compute.gpu.launches import DURATION, Launch, Profile, instructions_of, unit_scale
from dimsim.errors import InputError
from dimsim.files.csv_tables import CsvTable, Row, is_number, parse_table

_KILO = 1024  # nvprof's KB, MB and GB
_LEVEL = re.compile(r"[A-Za-z]+ \((\d+)\)")
_WITH_UNIT = re.compile(r"(.*\d)\s*(%|[KMGT]?B(?:/s)?|[num]?s)")

# nvprof's name: Nsight Compute's, and the factor between them.
_EQUIVALENTS = {
    "Duration": (DURATION, 1),
    "Registers Per Thread": ("launch__registers_per_thread", 1),
    "inst_executed": ("smsp__inst_executed.sum", 1),
    "inst_issued": ("smsp__inst_issued.sum", 1),
    "inst_fp_16": (instructions_of("fp16"), 1),
    "inst_fp_32": (instructions_of("fp32"), 1),
    "inst_fp_64": (instructions_of("fp64"), 1),
    "inst_integer": (instructions_of("integer"), 1),
    "inst_compute_ld_st": (instructions_of("memory"), 1),
    "inst_bit_convert": (instructions_of("conversion"), 1),
    "flop_count_hp_fma": (instructions_of("hfma"), 1),
    "flop_count_sp_add": (instructions_of("fadd"), 1),
    "flop_count_sp_mul": (instructions_of("fmul"), 1),
    "flop_count_sp_fma": (instructions_of("ffma"), 1),
    "flop_count_dp_add": (instructions_of("dadd"), 1),
    "flop_count_dp_mul": (instructions_of("dmul"), 1),
    "flop_count_dp_fma": (instructions_of("dfma"), 1),
    "dram_read_transactions": ("dram__bytes_read.sum", 32),
    "dram_write_transactions": ("dram__bytes_write.sum", 32),
    "l2_read_transactions": ("lts__t_sectors_op_read.sum", 1),
    "l2_write_transactions": ("lts__t_sectors_op_write.sum", 1),
    "l2_atomic_transactions": ("lts__t_sectors_op_atom.sum", 1),
    "shared_load_transactions": ("l1tex__data_pipe_lsu_wavefronts_mem_shared_op_ld.sum", 1),
    "shared_store_transactions": ("l1tex__data_pipe_lsu_wavefronts_mem_shared_op_st.sum", 1),
    "gld_efficiency": ("smsp__sass_average_data_bytes_per_sector_mem_global_op_ld.pct", 1),
    "gst_efficiency": ("smsp__sass_average_data_bytes_per_sector_mem_global_op_st.pct", 1),
    "branch_efficiency": ("smsp__sass_average_branch_targets_threads_uniform.pct", 1),
    "warp_execution_efficiency": ("smsp__thread_inst_executed_per_inst_executed.ratio", 0.32),
    "warp_nonpred_execution_efficiency": (
        "smsp__thread_inst_executed_pred_on_per_inst_executed.ratio",
        0.32,
    ),
    "achieved_occupancy": ("sm__warps_active.avg.pct_of_peak_sustained_active", 100),
    "stall_sync": ("smsp__warp_issue_stalled_barrier_per_warp_active.pct", 1),
    "stall_memory_dependency": ("smsp__warp_issue_stalled_long_scoreboard_per_warp_active.pct", 1),
}
_NOT_METRICS = {"Start", "Context", "Stream", "Correlation_ID", "Size", "Throughput"}


def read_nvprof(text: str, path: Path) -> Profile:
    """Metrics keep nvprof's names, and also get Nsight Compute's where they mean the same."""
    if re.search(r"metric[ _]name", text, re.IGNORECASE):
        launches = _metric_summary(_table(text, path, "Kernel", "Metric Name"))
    elif "time(%)" in text.lower():
        launches = _time_summary(_table(text, path, "Name", "Calls"))
    elif re.search(r"stream", text, re.IGNORECASE):
        launches = _gpu_trace(_table(text, path, "Device", "Stream"))
    else:
        said = re.search(r"^=+\d*=+ *((?:Error|Warning).*)", text, re.MULTILINE)
        cause = f"nvprof said: {said[1]}" if said else "run nvprof with --csv and --metrics all"
        raise InputError(f"it holds no table; {cause}", path)
    if not launches:
        raise InputError("the table holds no kernel launch", path)
    return Profile(path, "nvprof", tuple(launches))


def _table(text: str, path: Path, *required: str) -> CsvTable:
    return parse_table(text, path, required=required, is_comment=lambda s: s.startswith("=="))


def _value(table: CsvTable, row: Row, column: int, unit: str = "") -> float:
    """A cell such as 12131, 93.5%, 4.57GB/s or `Low (2)`; NaN for text such as <OVERFLOW>."""
    text = row.cells[column]
    if level := _LEVEL.fullmatch(text):
        return float(level[1])
    if with_unit := _WITH_UNIT.fullmatch(text):
        text, unit = with_unit.groups()
    if not is_number(text):
        return math.nan
    return table.number(row, column, text) * unit_scale(unit, _KILO)


def _translated(metrics: dict[str, float]) -> dict[str, float]:
    known = {name: value for name, value in metrics.items() if not math.isnan(value)}
    for old, (new, factor) in _EQUIVALENTS.items():
        if old in known:
            known[new] = known[old] * factor
    for part in ("Grid", "Block"):
        shape = [known.pop(f"{part} {axis}") for axis in "XYZ" if f"{part} {axis}" in known]
        if shape:
            known[f"launch__{part.lower()}_size"] = math.prod(shape)
    known.pop("Duration", None)
    known.pop("Registers Per Thread", None)
    return known


def _device(cell: str) -> str:
    return re.sub(r" \(\d+\)$", "", cell)


def _launch_count(table: CsvTable, row: Row, name: str) -> int:
    count = table.number(row, table.column(name))
    if not count >= 1:
        raise InputError(f"{name} must be at least 1", table.path, row.line)
    return int(count)


def _metric_summary(table: CsvTable) -> list[Launch]:
    device, kernel, name, mean = map(table.column, ("Device", "Kernel", "Metric Name", "Avg"))
    kernels: dict[tuple[str, str], dict[str, float]] = {}
    counts = {}
    for row in table.rows:
        if row.cells[name]:
            key = row.cells[device], row.cells[kernel]
            kernels.setdefault(key, {})[row.cells[name]] = _value(table, row, mean)
            counts[key] = _launch_count(table, row, "Invocations")
    return [
        Launch(index, key[1], _translated(metrics), counts[key], _device(key[0]))
        for index, (key, metrics) in enumerate(kernels.items())
    ]


def _kernel_rows(table: CsvTable, name: int) -> tuple[list[str], list[Row]]:
    """The row of units, and the rows that are not [CUDA memcpy ...] or the like."""
    has_units = bool(table.rows) and not table.rows[0].cells[name]
    units = table.rows[0].cells if has_units else [""] * len(table.header)
    return units, [row for row in table.rows if row.cells[name][:1] not in ("", "[")]


def _gpu_trace(table: CsvTable) -> list[Launch]:
    name = table.column("Kernel" if table.find("Name") is None else "Name")
    units, rows = _kernel_rows(table, name)
    columns = [item for item in enumerate(table.header) if item[1] not in _NOT_METRICS]
    return [
        Launch(
            index,
            re.sub(r" \[\d+\]$", "", row.cells[name]),
            _translated({title: _value(table, row, at, units[at]) for at, title in columns}),
            device=_device(row.cells[table.column("Device")]),
        )
        for index, row in enumerate(rows)
    ]


def _time_summary(table: CsvTable) -> list[Launch]:
    name, mean, kind = table.column("Name"), table.column("Avg"), table.find("Type")
    units, rows = _kernel_rows(table, name)
    kernels = [row for row in rows if kind is None or row.cells[kind] == "GPU activities"]
    return [
        Launch(
            index,
            row.cells[name],
            _translated({"Duration": _value(table, row, mean, units[mean])}),
            _launch_count(table, row, "Calls"),
        )
        for index, row in enumerate(kernels)
    ]
