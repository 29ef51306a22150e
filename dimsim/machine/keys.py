"""Dotted keys such as `regions."a.py:42".ratio`, and where in a machine they lead."""

import re
from functools import lru_cache

from dimsim.errors import InputError
from dimsim.files.schema import Form, Keys, SchemaError, build, keys_of, shown, unknown_key

_PART = re.compile(r"""(?:"([^"]*)"|'([^']*)'|([^."'][^.]*))(?:\.(?!$)|$)""")
# A module's name holds an equals sign of its own.
_SETTING = re.compile(r"""((?>"[^"]*"|'[^']*'|event:\d+=\d+|[^=])+)=(.*)""", re.DOTALL)


def split_setting(setting: str) -> tuple[str, str]:
    """The key and the value of `KEY=VALUE`."""
    match = _SETTING.fullmatch(setting)
    if match is None:
        raise InputError(f"expected KEY=VALUE, such as network.latency=5us, not {shown(setting)}")
    return match[1].strip(), match[2].strip()


@lru_cache(maxsize=4096)
def resolve(form: Form, key: str, keys: Keys = ()) -> tuple[Keys, Form]:
    """Follows a dotted key from `form`, which stands at `keys`."""
    parts = _parts(key)
    while parts:
        part = parts.pop(0)
        step: str | int = part
        if form.shape == "record":
            if part not in keys_of(form.kind):
                raise unknown_key(form.kind, part, keys)
            form = keys_of(form.kind)[part]
        elif form.shape == "mapping":
            names, form = form.items
            step = build(names, _whole_name(part, parts, form), keys)
        elif form.shape == "list":
            step = _index(form, part, keys)
            form = form.item(step)
        else:
            raise SchemaError(f"it is a single value, with no key {shown(part)} inside", keys)
        keys = (*keys, step)
    return keys, form


def _parts(key: str) -> list[str]:
    parts: list[str] = []
    at = 0
    while at < len(key) or not parts:
        match = _PART.match(key, at)
        if match is None:
            raise InputError(f'{shown(key)} is not a key like cpu.ratio or regions."a.py:4".ratio')
        parts.append(match[1] or match[2] or match[3] or "")
        at = match.end()
    return parts


def _whole_name(name: str, rest: list[str], entry: Form) -> str:
    """A shell strips the quotes from `regions."a.py:42".ratio`, so join the name up again."""
    if entry.shape == "record":
        while len(rest) > 1 and rest[0] not in keys_of(entry.kind):
            name += "." + rest.pop(0)
    return name


def _index(form: Form, part: str, keys: Keys) -> int:
    if not re.fullmatch("[0-9]{1,9}", part):
        raise SchemaError(f"it is a list: expected a position from 0, not {shown(part)}", keys)
    if form.fixed_length and int(part) >= len(form.items):
        raise SchemaError(f"it has only {len(form.items)} values", keys)
    return int(part)
