"""Feeds mutated inputs to one target, and keeps those that end in anything but a clear error."""

import re
import shutil
import signal
import traceback
import warnings
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from random import Random

from dimsim.errors import DimsimError
from tests.fuzz.mutations import mutate

CPU_SECONDS_FOR_AN_INPUT = 20
_PARTICULARS = re.compile(r"'[^']*'|\"[^\"]*\"|\S*[\d/]\S*")


@dataclass(frozen=True)
class Target:
    seeds: Callable  # from a scratch folder, sound inputs: each maps file names to bytes
    use: Callable  # does what a user would with the input in a folder; returns the warnings


@dataclass(frozen=True)
class Finding:
    place: str  # the exception and the function that raised it
    report: str
    files: dict


class TooSlowError(BaseException):
    pass


def files_in(folder):
    found = sorted(path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in found}


def write_files(files, folder):
    shutil.rmtree(folder, ignore_errors=True)
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


@contextmanager
def strictly():
    """NumPy's warnings of overflow count as faults. So does CPU time, which load does not alter."""

    def too_slow(*_):
        raise TooSlowError

    before = signal.signal(signal.SIGVTALRM, too_slow)
    signal.setitimer(signal.ITIMER_VIRTUAL, CPU_SECONDS_FOR_AN_INPUT)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", RuntimeWarning)
            yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


class Campaign:
    """For each set of warnings, the latest input that gave it is mutated further."""

    def __init__(self, target, seed, folder):
        self.target, self.random, self.input = target, Random(seed), folder / "input"
        shutil.rmtree(folder / "seeds", ignore_errors=True)
        (folder / "seeds").mkdir(parents=True)
        self.seeds = list(target.seeds(folder / "seeds"))
        self.kept = {}
        self.executions = self.accepted = 0
        for files in self.seeds:  # a seed that is refused would test next to nothing
            target.use(write_files(files, self.input))

    def step(self):
        """Tries one input, which stays in `self.input` in case the process dies of it."""
        pool = list(self.kept.values()) if self.kept and self.random.random() < 0.7 else self.seeds
        files = mutate(self.random, self.random.choice(pool))
        write_files(files, self.input)
        self.executions += 1
        try:
            with strictly():
                said = self.target.use(self.input)
        except DimsimError:
            return None
        except (Exception, TooSlowError) as error:
            return Finding(_place(error), traceback.format_exc(), files)
        self.accepted += 1
        outcome = frozenset(_PARTICULARS.sub("", text)[:50] for text in said or ())
        self.kept[outcome] = files
        return None


def _place(error):
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if "dimsim/" in frame.filename] or frames
    return f"{type(error).__name__}-{Path(own[-1].filename).stem}-{own[-1].name.strip('<>')}"
