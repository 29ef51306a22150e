"""What programs rely on: functions, their results, commands and flags.

After adding to any of them, pin the additions with `python -m tests.release.interface`.
"""

import dataclasses
import inspect
import json
from pathlib import Path

import typer

import dimsim
from dimsim.cli.main import build_app

PINNED = Path(__file__).with_name("interface.json")


def commands():
    """Each runnable command, by its words."""
    waiting = [((), typer.main.get_command(build_app()))]
    while waiting:
        words, command = waiting.pop()
        below = getattr(command, "commands", {})
        waiting += [((*words, name), own) for name, own in below.items()]
        if not below:
            yield " ".join(words), command


def _arguments(function):
    """`0:trace` is positional, and a closing `=` marks a default."""
    for position, own in enumerate(inspect.signature(function).parameters.values()):
        place = "" if own.kind is own.KEYWORD_ONLY else f"{position}:"
        yield place + own.name + "=" * (own.default is not own.empty)


def _members(kind):
    names = {name for base in kind.__mro__ if _is_ours(base) for name in vars(base)}
    if dataclasses.is_dataclass(kind):
        names |= {field.name for field in dataclasses.fields(kind)}
    return sorted(name for name in names if not name.startswith("_"))


def _is_ours(kind):
    return inspect.isclass(kind) and kind.__module__.startswith("dimsim.")


def current():
    found = {}
    for name in dimsim.__all__:
        own = getattr(dimsim, name)
        if inspect.isclass(own):
            found[name] = _members(own)
            continue
        found[name] = list(_arguments(own))
        result = inspect.signature(own).return_annotation
        if _is_ours(result) and result.__name__ not in dimsim.__all__:
            found[f"{name}()"] = _members(result)
    for words, command in commands():
        flags = [flag for own in command.params for flag in (*own.opts, *own.secondary_opts)]
        found[f"dimsim {words}"] = [flag for flag in flags if flag.startswith("-")]
    return found


def pinned():
    return {name: words.split() for name, words in json.loads(PINNED.read_text()).items()}


if __name__ == "__main__":
    old, new = pinned(), current()
    merged = {
        name: " ".join(dict.fromkeys([*old.get(name, ()), *new.get(name, ())]))
        for name in sorted(old | new)
    }
    PINNED.write_text(json.dumps(merged, indent=0) + "\n")
