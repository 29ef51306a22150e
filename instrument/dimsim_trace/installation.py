"""Finds the MPI library that a program loads, and the compiler and launcher that belong to it.

PATH alone cannot be trusted: a virtual environment's MPICH shadows the system's Open MPI, and
the wrong launcher starts N jobs of one rank without a word.
"""

import os
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Literal

from dimsim_trace.errors import CannotRecordError
from dimsim_trace.programs import LIBRARY_NAME, find_program
from dimsim_trace.tools import output_of

Family = Literal["mpich", "openmpi"]

_WRAPPERS = {"c": "mpicc", "c++": "mpicxx", "fortran": "mpifort"}
_THREAD_COUNTS = ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMEXPR")
_SYSTEM_LIBRARIES = ("/usr/lib64", "/usr/lib", f"/usr/lib/{os.uname().machine}-linux-gnu")


@dataclass(frozen=True)
class Mpi:
    """An MPI installation, known by its library."""

    library: Path

    @cached_property
    def family(self) -> Family:
        return "openmpi" if b"\0ompi_mpi_comm_world\0" in self.library.read_bytes() else "mpich"

    def compiler(self, language: str = "c") -> Path:
        """The compiler wrapper that links this library, for "c", "c++" or "fortran"."""
        name = _WRAPPERS[language]
        for candidate in self._programs(name, os.environ.get(name.upper())):
            if library_of_compiler(candidate) == self.library:
                return candidate
        raise CannotRecordError(
            f"found no {name} for {self.library}; install that MPI's development package "
            f"(libopenmpi-dev, libmpich-dev) or load its module, or set {name.upper()} to its path"
        )

    @cached_property
    def launcher(self) -> Path:
        for candidate in self._programs("mpiexec", os.environ.get("MPIEXEC")):
            if launcher_family(candidate) == self.family:
                return candidate
        raise CannotRecordError(
            f"found no mpiexec for {self.library}; set MPIEXEC to its path, or leave out -n and "
            "use your own launcher: srun -n 4 dimsim trace -o RUN -- PROGRAM"
        )

    def launch_command(self, ranks: int) -> list[str]:
        """What goes before a program to start it on this many ranks; see `environment`."""
        # Open MPI's slots are physical cores, so it may refuse even fewer ranks than CPUs.
        options = ["--oversubscribe"] if self.family == "openmpi" else []
        return [str(self.launcher), *options, "-n", str(ranks)]

    def environment(self, *, crowded: bool = False) -> dict[str, str]:
        """The environment for the launcher. `crowded`: there are more ranks than cores."""
        added: dict[str, str] = {}
        if self.family == "openmpi" and os.geteuid() == 0:
            added |= {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
        if crowded:
            added |= {f"{name}_NUM_THREADS": "1" for name in _THREAD_COUNTS}
            if "OMP_NUM_THREADS" in os.environ:  # the BLAS libraries follow it
                added = {key: value for key, value in added.items() if "_THREADS" not in key}
            if self.family == "mpich":
                added["MPIR_CVAR_ENABLE_HEAVY_YIELD"] = "1"
            else:
                added["OMPI_MCA_mpi_yield_when_idle"] = "1"
                added["OMPI_MCA_rmaps_base_oversubscribe"] = "1"
        return added | dict(os.environ)

    def _programs(self, name: str, chosen: str | None) -> Iterator[Path]:
        """Programs of this name, those nearest to the library first."""
        if chosen and (found := shutil.which(chosen)):
            yield Path(found)
        folders = [parent / "bin" for parent in self.library.parents[1:4]]
        for folder in dict.fromkeys([*folders, *map(Path, os.get_exec_path())]):
            for candidate in (folder / f"{name}.{self.family}", folder / name):
                if candidate.is_file() and os.access(candidate, os.X_OK):
                    yield candidate


def find_mpi(command: Sequence[str] = (sys.executable,), named: str | None = None) -> Mpi:
    """The MPI that a command loads; by default, that of this interpreter's mpi4py.

    `named` settles it instead: the path of an MPI library, or the name or path of its mpicc.
    """
    if named is None:
        return Mpi(find_program(command).library)
    if LIBRARY_NAME.fullmatch(Path(named).name) and Path(named).is_file():
        return Mpi(_behind_linker_script(Path(named)).resolve())
    compiler = shutil.which(named)
    library = library_of_compiler(Path(compiler)) if compiler else None
    if library is None:
        raise CannotRecordError(f"{named} is neither an MPI library nor an MPI compiler wrapper")
    return Mpi(library)


@cache
def library_of_compiler(compiler: Path) -> Path | None:
    shown = output_of([compiler, "-show"])
    folders = [
        path.strip("\"'") for path in re.findall(r"(?:^| )\"?-L(.+?)(?= \"?-|$)", shown, re.M)
    ]
    for name in re.findall(r"-l(mpi\w*)", shown):
        for folder in (*folders, *_SYSTEM_LIBRARIES):
            library = Path(folder, f"lib{name}.so")
            if LIBRARY_NAME.fullmatch(library.name) and library.exists():
                return _behind_linker_script(library).resolve()
    return None


def _behind_linker_script(library: Path) -> Path:
    """Wheels cannot hold links, so PyPI's libmpi.so is a line that names the real file."""
    with library.open("rb") as file:
        script = re.match(rb"INPUT\s*\(\s*([^\s)]+)", file.read(1024))
    return library.parent / os.fsdecode(script[1]) if script else library


@cache
def launcher_family(launcher: Path) -> Family | None:
    """None for launchers such as srun, which can start any MPI."""
    name = launcher.resolve().name
    if name in ("orterun", "prterun"):
        return "openmpi"
    version = "HYDRA" if "hydra" in name else output_of([launcher, "--version"])
    if re.search("Open MPI|OpenRTE|open-mpi", version):
        return "openmpi"
    return "mpich" if re.search("HYDRA|Intel", version) else None


def usable_cores(process: int = 0) -> int:
    """The cores that a process, by default this one, may use within its container's CPU quota."""
    cores = len(os.sched_getaffinity(process))
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return max(1, min(cores, int(quota) // int(period)))
    except (OSError, ValueError):
        return cores
