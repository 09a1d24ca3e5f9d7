"""Parses YAML 1.2 text into Nodes. It uses the parser's events, as only they give an alias's own line."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from ruamel.yaml import YAML, ScalarNode, events
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from scalim_cli.dsl.yaml.nodes import MAX_DEPTH, Faults, Node, could_be_a_code, too_large
from scalim_cli.errors import ConfigError, Location, shown

_CORE = "tag:yaml.org,2002:"
_TYPED = {_CORE + name for name in ("null", "bool", "int", "float", "timestamp")}
_ODD_SPACE = re.compile("[\xa0\u202f\u3000\uff1a]")
# The library also takes `2025_01` and `0b11` for numbers, as YAML 1.1 did. In 1.2 they are text.
_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}(?:_[0-9]{3})+(?:\.[0-9]+)?")
_NUMBER_SIGN = re.compile(r" #(?:[0-9]+ *)?$", re.MULTILINE)  # As in `Order #` or `Store #12`.
_SCALARS = YAML(typ="safe", pure=True)


def parse_text(text: str, file: str, faults: Faults) -> Node:
    """The file's one document. A fault that leaves the rest readable is noted; any other is raised."""
    try:
        return _Builder(text, file, faults).document().placed()
    except MarkedYAMLError as error:
        raise _syntax_fault(error, text, file) from None
    except ReaderError as error:
        before = text[: error.position]
        at = Location(file, before.count("\n") + 1, len(before) - before.rfind("\n"))
        message = f"bad YAML: the control character U+{error.character:04X} is not allowed"
        raise ConfigError(message, at=at, hint="delete it, and save as UTF-8", code="yaml_syntax") from None
    except (AssertionError, OverflowError, ValueError) as error:  # A bad %YAML line or \U escape.
        raise ConfigError(f"bad YAML: {error}", at=Location(file), code="yaml_syntax") from None


def _syntax_fault(error: MarkedYAMLError, text: str, file: str) -> ConfigError:
    mark, opening = error.problem_mark or error.context_mark, error.context_mark
    problem, context = error.problem or "", error.context or ""
    if opening and ("end of stream" in problem or "<stream end>" in problem or "simple key" in context):
        mark = opening
    lines = text.split("\n")
    line = lines[mark.line]
    # A key followed by the wrong kind of space is often noticed only on the next line.
    before = [number for number in range(mark.line) if lines[number].partition("#")[0].strip()][-1:]
    odd = [number for number in (*before, mark.line) if _ODD_SPACE.search(lines[number])]
    if "\t" in line[: mark.column + 1]:
        hint = "indent and separate with spaces; YAML does not allow tabs there"
    elif odd:
        hint = f"line {odd[0] + 1} holds a no-break or wide space, or a wide colon; type a plain one"
    elif line.startswith("```"):
        hint = "delete the ``` lines that came with the copied text"
    elif "double-quoted" in context and "escape" in problem:
        hint = "use single quotes around text that holds a backslash"
    elif "quoted scalar" in context:
        hint = "close the quote"
    elif "flow" in context and opening and ": #" in lines[opening.line]:
        hint = f"on line {opening.line + 1}, # starts a comment: put the value in quotes"
    elif "flow" in context and opening:
        hint = f"close the bracket of line {opening.line + 1}, and quote text that holds , [ ] {{ or }}"
    else:
        hint = "check the indentation, and quote text that holds ': ' or starts with a quote or symbol"
    at = Location(file, mark.line + 1, mark.column + 1)
    return ConfigError(f"bad YAML: {problem or context}", at=at, hint=hint, code="yaml_syntax")


@lru_cache(maxsize=4096)
def _plain_scalar(text: str) -> Any:
    tag = _SCALARS.resolver.resolve(ScalarNode, text, (True, False))
    if str(tag) not in _TYPED or (("_" in text or "b" in text) and not _THOUSANDS.fullmatch(text)):
        return text
    constructor = _SCALARS.constructor
    return constructor.yaml_constructors[str(tag)](constructor, ScalarNode(tag, text))


class _Builder:
    """Builds Nodes from the parser's events."""

    def __init__(self, text: str, file: str, faults: Faults) -> None:
        self.text = text
        self.file = file
        self.faults = faults
        self.anchors: dict[str, Node | None] = {}  # None while the anchor's own value is being read.
        self.events: Iterator[Any] = YAML(typ="safe", pure=True).parse(text)

    def place(self, event: Any) -> Location:
        return Location(self.file, event.start_mark.line + 1, event.start_mark.column + 1)

    def document(self) -> Node:
        root = None
        for event in self.events:
            if not isinstance(event, events.DocumentStartEvent):
                continue
            if event.version not in (None, (1, 2)):
                hint = "delete the %YAML line; older versions read `no` and `010` differently"
                raise _fault("only YAML 1.2 is read", self.place(event), hint)
            node = self.node(next(self.events), 0)
            if node.content is None and not node.written:
                continue
            if root:
                hint = "keep one document per file: delete this --- or move the rest"
                raise _fault("a second YAML document starts here", self.place(event), hint)
            root = node
        return root or Node(None, Location(self.file, 1, 1))

    def node(self, event: Any, depth: int) -> Node:
        at = self.place(event)
        if isinstance(event, events.AliasEvent):
            return self.alias(event.anchor, at)
        if depth > MAX_DEPTH:
            raise too_large(at)
        if event.anchor:
            self.anchors[event.anchor] = None
        if isinstance(event, events.ScalarEvent):
            node = self.scalar(event, at)
        elif isinstance(event, events.SequenceStartEvent):
            node = Node(list(self.children(depth)), at)
        else:
            node = Node(self.mapping(depth), at)
        if event.ctag is not None and event.tag != _CORE + "str":
            self.spoil(node, f"the YAML tag {event.tag} is not supported", "delete it, or quote the text")
        if event.anchor:
            self.anchors[event.anchor] = node
        return node

    def spoil(self, node: Node, message: str, hint: str) -> Node:
        self.faults.add(_fault(message, node.at, hint))
        node.broken = True
        return node

    def alias(self, name: str, at: Location) -> Node:
        if name not in self.anchors:
            hint = f"define &{name} above this line, or quote text that starts with *"
            return self.spoil(Node(None, at), f"unknown alias *{name}", hint)
        anchored = self.anchors[name]
        if anchored is None:
            return self.spoil(
                Node(None, at), f"the alias *{name} refers to itself", "move it out of its anchor"
            )
        node = anchored.copy()
        node.key_at = node.use_at = at
        return node

    def scalar(self, event: Any, at: Location) -> Node:
        node = Node(event.value, at, self.text[event.start_mark.index : event.end_mark.index])
        try:
            if event.style == '"' and not event.value.isascii():  # JSON escapes an emoji as two halves.
                node.content = event.value.encode("utf-16", "surrogatepass").decode("utf-16")
            elif event.style is None and event.ctag is None:
                node.content = _plain_scalar(event.value)
        except (ValueError, OverflowError, IndexError):
            self.spoil(
                node, f"{shown(event.value)} is no valid date, number or text", "correct it, or quote it"
            )
        is_bare_text = event.style is None and isinstance(node.content, str)
        if is_bare_text and _NUMBER_SIGN.match(self.text, event.end_mark.index):
            hint = "put the whole text in quotes; if it is a comment, put two spaces before it"
            self.spoil(node, "the # after this text starts a comment, and would cut it short", hint)
        return node

    def children(self, depth: int) -> Iterator[Node]:
        while not isinstance(event := next(self.events), events.CollectionEndEvent):
            yield self.node(event, depth + 1)

    def mapping(self, depth: int) -> dict[Any, Node]:
        entries: dict[Any, Node] = {}
        seen: dict[Any, Node] = {}
        children = self.children(depth)
        previous = None
        for key, value in zip(children, children, strict=True):
            if previous and not value.written and value.content is None and _is_cut_short(previous):
                if not previous.broken:
                    self.spoil(previous, "inside { }, a comma ends a value", "put the whole text in quotes")
                continue
            previous, value.key_at = value, key.use_at
            if isinstance(key.content, dict | list):
                raise _fault("a key must be plain text", key.at, "quote text that starts with { or [")
            if could_be_a_code(key) and not key.broken:
                hint = f'write "{key.spelling}" in quotes for the text, or {key.content} for the number'
                self.spoil(key, f"the key {key.spelling} could be a code or a number", hint)
            elif (first := seen.setdefault(key.content, key)) is not key:
                message = f"the key {shown(key.content)} is repeated"
                hint = f"it is already on line {first.use_at.line}; keep one"
                self.faults.add(ConfigError(message, at=key.use_at, hint=hint, code="repeated_key"))
            elif key.written == "<<":
                for name, inherited in _merged(value):
                    entries.setdefault(name, inherited)
            else:
                entries[key.content] = value
        return entries


def _is_cut_short(value: Node) -> bool:
    """As `round(a` is in {compute: round(a, 2)}, where YAML takes `2)` for another key."""
    return value.written == value.content and value.written.count("(") > value.written.count(")")


def _merged(value: Node) -> Iterator[tuple[Any, Node]]:
    for part in value.content if isinstance(value.content, list) else [value]:
        if not isinstance(part.value, dict):
            raise _fault("<< takes a mapping or a list of mappings", part.use_at, "write it as <<: *anchor")
        yield from part.content.items()


def _fault(message: str, at: Location, hint: str) -> ConfigError:
    return ConfigError(message, at=at, hint=hint, code="yaml_syntax")
