"""YAML as people write it, with a line for every key.

Scalars stay text until a schema says what they are, so `no`, `1e-6` and `1.10` mean what their
key needs, whatever YAML's own versions would make of them.
"""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.reader import ReaderError

from dimsim.errors import InputError
from dimsim.files import schema
from dimsim.files.reading import StrPath, read_text

MAX_BYTES = 8 * 2**20
MAX_DEPTH = 32
MAX_ALIASED_VALUES = 100_000  # counted as if every alias were written out

_NULLS = ("", "~", "null", "Null", "NULL")
_PLAIN_TAGS = [
    f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "map", "seq")
]
_QUOTED_OR_TAB = re.compile(r"""("[^"]*"|'[^']*')|\t|(?<=[:-])\xa0""")


class _Node(NamedTuple):
    value: Any
    line: int
    children: dict[str | int, "_Node"]  # in a mapping, each has its key's line
    size: int = 1
    height: int = 0
    merges: bool = False  # an unquoted <<


@dataclass(frozen=True)
class Document:
    """A YAML file's content: dicts, lists, text and None."""

    path: StrPath | None
    _root: _Node

    @property
    def data(self) -> Any:
        return self._root.value

    def error(self, cause: str, *keys: str | int) -> InputError:
        """An error at the line of these keys, or of as many of them as the file has."""
        node = self._root
        for key in keys:
            if key not in node.children:
                break
            node = node.children[key]
        return InputError(cause, self.path, node.line)

    @contextmanager
    def locating(self, *keys: str | int) -> Iterator[None]:
        """Gives file and line to the errors about what stands under these keys."""
        try:
            yield
        except InputError as error:
            if error.path is not None:
                raise
            below = error.keys if isinstance(error, schema.SchemaError) else ()
            raise self.error(error.cause, *keys, *below) from None

    def build(self, kind: Any, *keys: str | int) -> Any:
        """What stands under these keys, validated as a dataclass or any other annotation."""
        value = self.data
        for key in keys:
            value = value[key]
        with self.locating():
            return schema.build(schema.form_of(kind), value, keys, Path(self.path or "").parent)


def read_yaml(path: StrPath) -> Document:
    return parse_yaml(read_text(path, MAX_BYTES), path)


def parse_yaml(text: str, path: StrPath | None = None) -> Document:
    if len(text) > MAX_BYTES:
        raise InputError(f"it is larger than the limit of {MAX_BYTES:,} bytes", path)
    text = _without_tabs(text, path)
    try:
        return Document(path, _Reader(text, path).document())
    except MarkedYAMLError as error:
        raise _syntax_error(error, text, path) from None
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise InputError("not YAML: it holds a control character", path, line) from None
    except (YAMLError, AssertionError, ValueError, OverflowError) as error:
        # ruamel raises the last three for an unknown %YAML version and for impossible escapes.
        raise InputError(f"not valid YAML: {error}", path) from None


def dump_yaml(data: dict[str, Any]) -> str:
    """Keys in their order; the innermost mappings and lists go on one line."""
    yaml = YAML(typ="safe", pure=True)
    nested = any(isinstance(value, dict | list) for value in data.values())
    yaml.default_flow_style = None if nested else False
    yaml.width = 100
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.representer.ignore_aliases = lambda _: True
    text = io.StringIO()
    yaml.dump(data, text)
    return text.getvalue()


def _without_tabs(text: str, path: StrPath | None) -> str:
    """YAML forbids tabs. Indenting with them is clear enough, unless other lines use spaces."""
    if "\t" not in text and "\xa0" not in text:
        return text
    lines, first_indent = [], ""
    for number, line in enumerate(text.split("\n"), 1):
        content = line.lstrip(" \t\xa0")
        indent = line[: len(line) - len(content)].replace("\xa0", " ")
        if indent and content and not content.startswith("#"):
            first_indent = first_indent or indent[0]
            if indent[0] != first_indent or " \t" in indent:
                raise InputError("the indentation mixes tabs and spaces; use spaces", path, number)
        content = _QUOTED_OR_TAB.sub(lambda match: match[1] or " ", content)
        lines.append(indent.replace("\t", "  ") + content)
    return "\n".join(lines)


def _syntax_error(error: MarkedYAMLError, text: str, path: StrPath | None) -> InputError:
    cause = f"not valid YAML: {error.problem}"
    if error.context and error.context_mark:
        cause += f" ({error.context} from line {error.context_mark.line + 1})"
    if "mapping values are not allowed" in cause or "block" in cause:
        cause += "; check the indentation, and that a colon and a space follow each key"
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    return InputError(cause, path, min(line, text.rstrip().count("\n") + 1))


class _Reader:
    """Builds from the parser's events, so that limits hold before anything has grown."""

    def __init__(self, text: str, path: StrPath | None) -> None:
        self.events = YAML(typ="safe", pure=True).parse(text)
        self.path = path
        self.anchors: dict[str, _Node] = {}
        self.aliased = 0

    def document(self) -> _Node:
        starts = (each for each in self.events if isinstance(each, events.NodeEvent))
        root = _Node(None, 1, {})
        for start in starts:
            node = self._node(start, 0)
            if root.value is not None and node.value is not None:
                raise InputError("a second YAML document; remove its ---", self.path, node.line)
            root = root if node.value is None else node
        return root

    def _node(self, event: Any, depth: int) -> _Node:
        line = event.start_mark.line + 1
        if isinstance(event, events.AliasEvent):
            return self._alias(event.anchor, line, depth)
        self._check_depth(depth, line)
        if event.tag is not None and event.tag not in _PLAIN_TAGS:
            cause = f"the tag {schema.shown(event.tag)} is not supported; quote text that has a !"
            raise InputError(cause, self.path, line)
        if isinstance(event, events.ScalarEvent):
            bare = not event.style and event.tag is None
            value = None if bare and event.value in _NULLS else event.value
            node = _Node(value, line, {}, merges=bare and value == "<<")
        elif isinstance(event, events.SequenceStartEvent):
            items = list(self._members(depth))
            node = _container([item.value for item in items], line, dict(enumerate(items)))
        else:
            entries = self._entries(depth)
            node = _container({key: item.value for key, item in entries.items()}, line, entries)
        if event.anchor:
            self.anchors[event.anchor] = node
        return node

    def _members(self, depth: int) -> Iterator[_Node]:
        while not isinstance(event := next(self.events), events.CollectionEndEvent):
            yield self._node(event, depth + 1)

    def _entries(self, depth: int) -> dict[str | int, _Node]:
        entries: dict[str | int, _Node] = {}
        merged: dict[str | int, _Node] = {}
        members = self._members(depth)
        for key in members:
            if key.merges:
                merged = self._merged(next(members)) | merged
                continue
            if not isinstance(key.value, str):
                cause = f"a key must be a name, not {schema.shown(key.value)}"
                raise InputError(cause, self.path, key.line)
            if key.value in entries:
                first = entries[key.value].line
                cause = f"the key {schema.shown(key.value)} is already on line {first}; keep one"
                raise InputError(cause, self.path, key.line)
            entries[key.value] = next(members)._replace(line=key.line)
        return merged | entries

    def _merged(self, node: _Node) -> dict[str | int, _Node]:
        entries: dict[str | int, _Node] = {}
        for source in node.children.values() if isinstance(node.value, list) else [node]:
            if not isinstance(source.value, dict):
                raise InputError("<< merges mappings only", self.path, node.line)
            entries = source.children | entries
        return entries

    def _alias(self, name: str, line: int, depth: int) -> _Node:
        if name not in self.anchors:
            raise InputError(f"*{name} has no whole &{name} before it", self.path, line)
        node = self.anchors[name]
        self._check_depth(depth + node.height, line)
        self.aliased += node.size
        if self.aliased > MAX_ALIASED_VALUES:
            cause = f"aliases expand to more than the limit of {MAX_ALIASED_VALUES:,} values"
            raise InputError(cause, self.path, line)
        return node._replace(line=line)

    def _check_depth(self, depth: int, line: int) -> None:
        if depth > MAX_DEPTH:
            raise InputError(f"nested deeper than the limit of {MAX_DEPTH}", self.path, line)


def _container(value: Any, line: int, children: dict[str | int, _Node]) -> _Node:
    size = 1 + sum(child.size for child in children.values())
    height = 1 + max((child.height for child in children.values()), default=0)
    return _Node(value, line, children, size, height)
