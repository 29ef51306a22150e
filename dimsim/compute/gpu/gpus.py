"""A GPU's measured peaks, and the gpus.csv that holds them, which gpuroofperf reads too."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from importlib.resources import as_file, files
from pathlib import Path
from typing import Any

from dimsim.errors import InputError, suggestion
from dimsim.files.csv_tables import CsvTable, Row, folded, is_number, read_table
from dimsim.files.reading import StrPath
from dimsim.files.writing import write_text


@dataclass(frozen=True)
class Gpu:
    """Rates are per second, and a multiply-add counts as two. None means not measured."""

    name: str
    fp32_flops: float
    fp64_flops: float
    integer_mad_ops: float
    dram_bandwidth: float  # the mean of read, write and copy
    l2_bandwidth: float
    shared_ops: float  # 32-bit loads and stores, counted per thread
    integer_add_ops: float
    fp16_flops: float | None = None
    special_ops: float | None = None
    tensor_fp16_flops: float | None = None
    tensor_fp64_flops: float | None = None
    dram_read_bandwidth: float | None = None
    dram_write_bandwidth: float | None = None
    dram_copy_bandwidth: float | None = None
    atomic_ops: float | None = None  # in L2, each on a sector of its own
    contended_atomic_s: float | None = None  # each, when all are on one address
    dram_latency_s: float | None = None
    l2_latency_s: float | None = None
    launch_s: float | None = None  # an empty kernel between two events
    launch_interval_s: float | None = None  # between launches that the host makes back to back
    block_s: float | None = None  # to start one more block
    context_switch_s: float | None = None  # from one process's kernels to another's
    to_device_bandwidth: float | None = None  # from pinned memory
    to_host_bandwidth: float | None = None
    pageable_to_device_bandwidth: float | None = None
    pageable_to_host_bandwidth: float | None = None
    copy_latency_s: float | None = None
    sms: float | None = None
    warps_per_sm: float | None = None
    l2_bytes: float | None = None

    def to_dict(self) -> dict[str, Any]:
        values = asdict(self)
        return {"gpu": values.pop("name"), **values}


# A field: its column, and the column's unit. The first seven are gpuroofperf's, in its order.
COLUMNS = {
    "fp32_flops": ("GFLOPS - SP", 1e9),
    "fp64_flops": ("GFLOPS - DP", 1e9),
    "integer_mad_ops": ("GIOPS - MAD", 1e9),
    "dram_bandwidth": ("GBSEC - DRAM", 1e9),
    "l2_bandwidth": ("GBSEC - L2", 1e9),
    "shared_ops": ("GOPS - SHMEM", 1e9),
    "integer_add_ops": ("GIOPS - ADD", 1e9),
    "fp16_flops": ("GFLOPS - HP", 1e9),
    "special_ops": ("GOPS - SPECIAL", 1e9),
    "tensor_fp16_flops": ("GFLOPS - TENSOR HP", 1e9),
    "tensor_fp64_flops": ("GFLOPS - TENSOR DP", 1e9),
    "dram_read_bandwidth": ("GBSEC - DRAM READ", 1e9),
    "dram_write_bandwidth": ("GBSEC - DRAM WRITE", 1e9),
    "dram_copy_bandwidth": ("GBSEC - DRAM COPY", 1e9),
    "atomic_ops": ("GOPS - ATOMIC", 1e9),
    "contended_atomic_s": ("NSEC - CONTENDED ATOMIC", 1e-9),
    "dram_latency_s": ("NSEC - DRAM LATENCY", 1e-9),
    "l2_latency_s": ("NSEC - L2 LATENCY", 1e-9),
    "launch_s": ("USEC - LAUNCH", 1e-6),
    "launch_interval_s": ("USEC - LAUNCH INTERVAL", 1e-6),
    "block_s": ("NSEC - BLOCK", 1e-9),
    "to_device_bandwidth": ("GBSEC - H2D", 1e9),
    "to_host_bandwidth": ("GBSEC - D2H", 1e9),
    "pageable_to_device_bandwidth": ("GBSEC - H2D PAGEABLE", 1e9),
    "pageable_to_host_bandwidth": ("GBSEC - D2H PAGEABLE", 1e9),
    "copy_latency_s": ("USEC - COPY LATENCY", 1e-6),
    "sms": ("SMS", 1),
    "warps_per_sm": ("WARPS PER SM", 1),
    "l2_bytes": ("MIB - L2", 2**20),
    "context_switch_s": ("USEC - CONTEXT SWITCH", 1e-6),
}
_REQUIRED = tuple(COLUMNS)[:7]
_PLAUSIBLE = (1e-4, 1e9)  # in any column's unit

GpuSource = StrPath | Sequence[Gpu] | None


def read_gpus(source: GpuSource = None) -> tuple[Gpu, ...]:
    """The GPUs of a gpus.csv, or by default those that come with dimsim. A name's last row wins."""
    if source is None:
        with as_file(files("dimsim_configs") / "gpus.csv") as path:
            return read_gpus(path)
    if isinstance(source, Sequence) and not isinstance(source, str):
        return tuple(source)
    table = _table(source)
    if not table.rows:
        raise InputError("it lists no GPU; `dimsim gpu bench -o FILE` adds one", source)
    gpus = [_gpu(table, row) for row in table.rows]
    return tuple({gpu.name: gpu for gpu in gpus}.values())


def find_gpu(name: str, gpus: GpuSource = None) -> Gpu:
    """The GPU with this name, in any case, or the only one whose name contains it: `h100`."""
    known = read_gpus(gpus)
    wanted = folded(name)
    matches = (
        [gpu for gpu in known if gpu.name == name]
        or [gpu for gpu in known if folded(gpu.name) == wanted]
        or [gpu for gpu in known if wanted in map(folded, gpu.name.split())]
        or [gpu for gpu in known if wanted and wanted in folded(gpu.name) and " " in name.strip()]
    )
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise InputError(f"{name!r} could mean {' or '.join(repr(gpu.name) for gpu in matches)}")
    raise InputError(f"there is no GPU {name!r}; {suggestion(name, (g.name for g in known))}")


def find_measured_gpu(name: str, gpus: GpuSource = None) -> Gpu:
    """Among `gpus` or, failing that, among those that come with dimsim."""
    known = read_gpus(gpus)
    try:
        return find_gpu(name, known)
    except InputError:
        names = {gpu.name for gpu in known}
        return find_gpu(name, [*known, *(gpu for gpu in read_gpus() if gpu.name not in names)])


def _table(path: StrPath) -> CsvTable:
    return read_table(path, required=["GPU", *(COLUMNS[field][0] for field in _REQUIRED)])


def _gpu(table: CsvTable, row: Row) -> Gpu:
    name = " ".join(row.cells[table.column("GPU")].split())
    if not name:
        raise InputError("this row names no GPU", table.path, row.line)
    values = {}
    for field, (title, unit) in COLUMNS.items():
        column = table.find(title)
        value = math.nan if column is None else table.number(row, column)
        if _PLAUSIBLE[0] <= value <= _PLAUSIBLE[1]:
            values[field] = value * unit
        elif field in _REQUIRED or not (math.isnan(value) or value == 0):
            found = "it is missing" if math.isnan(value) else f"it is {value:g}"
            cause = f"{title!r} of {name} must be from {_PLAUSIBLE[0]:g} to {_PLAUSIBLE[1]:g}"
            raise InputError(f"{cause}, but {found}", table.path, row.line)
    return Gpu(name, **values)


def _existing(path: StrPath) -> tuple[list[str], list[list[str | float]]]:
    """A file's header and rows, with its numbers read, and the names first."""
    if not Path(path).exists() or (Path(path).is_file() and not Path(path).stat().st_size):
        return ["GPU"], []
    table = _table(path)
    name = table.column("GPU")
    others = [index for index, title in enumerate(table.header) if index != name and title]
    rows: list[list[str | float]] = [
        [
            row.cells[name],
            *(table.number(row, i) if is_number(row.cells[i]) else row.cells[i] for i in others),
        ]
        for row in table.rows
    ]
    return ["GPU", *(table.header[index] for index in others)], rows


def check_appendable(path: StrPath) -> None:
    """Raises now what `append_gpu` would raise after the measurements."""
    _existing(path)


def append_gpu(path: StrPath, gpu: Gpu) -> None:
    """Adds a row. Older rows get `nan` in columns new to the file: gpuroofperf needs a number."""
    header, rows = _existing(path)
    ours = {folded(title): (title, field, unit) for field, (title, unit) in COLUMNS.items()}
    header = [ours[folded(title)][0] if folded(title) in ours else title for title in header]
    header += [title for title, _, _ in ours.values() if title not in header]
    measured = {
        title: round(getattr(gpu, field) / unit, 4)
        for title, field, unit in ours.values()
        if getattr(gpu, field) is not None
    }
    rows.append([gpu.name, *(measured.get(title, math.nan) for title in header[1:])])
    padded = (row + [math.nan] * (len(header) - len(row)) for row in rows)
    write_text(path, _line(header) + "".join(map(_line, padded)))


def _line(cells: Iterable[str | float]) -> str:
    def text(cell: str | float) -> str:
        if not isinstance(cell, str):
            return f"{cell:.4f}" if round(cell, 4) == cell else repr(cell)
        return "nan" if cell in ("", "nan") else '"' + cell.replace('"', '""') + '"'

    return ", ".join(map(text, cells)) + "\n"
