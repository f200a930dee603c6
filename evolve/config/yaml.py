"""Strict YAML reading, and YAML writing.

Scalars stay strings, so that pydantic converts them by each field's type and `no` never becomes False.
Anything that YAML would drop silently, such as a repeated key, is an error.
"""

import re
import sys
from collections.abc import Callable, Mapping
from pathlib import Path, PurePath
from typing import Any, NoReturn

import yaml

from evolve.errors import InputError
from evolve.files.text import read_text, require_file
from evolve.limits import MAX_YAML_ALIASES, MAX_YAML_CHARS, MAX_YAML_DEPTH, MAX_YAML_VALUES

_BaseLoader: Any = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
# Values under this key go straight to transformers, so no field gives their types and they are typed here.
_FREE_FORM_KEY = "processor"
_NULLS = ("", "~", "null", "Null", "NULL")
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,30})")
_FLOAT = re.compile(r"[-+]?(([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)")
_LINE_END = re.compile("\r\n|[\n\r\x85\u2028\u2029]")
_COMMENT = re.compile(r"([ \t]+)#(.*)")
_QUOTE_IT = 'Indent with spaces, and put text that holds `: `, `#` or a leading `{`, `[` or `*` in "quotes".'


def read_yaml(path: Path, max_chars: int = MAX_YAML_CHARS) -> Any:
    """Read and parse a YAML file. See `parse_yaml`."""
    require_file(path)
    if path.stat().st_size > 4 * max_chars:
        raise InputError(f"{path}: over the limit of {max_chars:,} characters of YAML. Check the path.")
    return parse_yaml(read_text(path), str(path), max_chars)


def parse_yaml(text: str, where: str, max_chars: int = MAX_YAML_CHARS) -> Any:
    """Parse one YAML document into dicts, lists, strings and None. Error messages start with `where`."""
    if len(text) > max_chars:
        raise InputError(f"{where}: over the limit of {max_chars:,} characters of YAML. Shorten it.")
    try:
        return yaml.load(text.removeprefix("\ufeff"), _Loader)
    except InputError as error:
        raise InputError(f"{where}, {error}") from None
    except yaml.MarkedYAMLError as error:
        mark, opened = error.problem_mark, error.context_mark
        line = f", line {mark.line + 1}" if mark else ""
        context = f" ({error.context} from line {opened.line + 1})" if opened and error.context else ""
        raise InputError(
            f"{where}{line}: not valid YAML: {error.problem}{context}. {_syntax_advice(text)}"
        ) from None
    except (yaml.YAMLError, UnicodeError):
        lines = enumerate(text.split("\n"), 1)
        bad = next((n for n, row in lines if yaml.reader.Reader.NON_PRINTABLE.search(row)), 1)
        raise InputError(f"{where}, line {bad}: YAML allows no control characters. Remove it.") from None


def _syntax_advice(text: str) -> str:
    """Return advice for a syntax error, naming invisible causes that the parser's message leaves out."""
    for pattern, what in (("^ *\t", "a tab"), ("(^ *|:)\xa0", "a no-break space"), ("^```", "a code fence")):
        if match := re.search(pattern, text, re.MULTILINE):
            line = text.count("\n", 0, match.start()) + 1
            return f"Line {line} has {what}: remove it, and indent with plain spaces."
    return _QUOTE_IT


def dump_yaml(value: Mapping[str, Any]) -> str:
    """Return YAML that is easy to edit: keys in their given order, no aliases and no wrapped lines."""
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=sys.maxsize)


class _Composer(yaml.composer.Composer):
    """Checks tags and limits as it builds the nodes. It replaces libyaml's composer, which has no hooks."""

    peek_event: Callable[[], Any]

    def __init__(self) -> None:
        self.anchors = {}
        self._depth = self._aliases = self._values = 0
        # The number of values under each anchor that is complete.
        self._sizes: dict[str, int] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        event, before = self.peek_event(), self._values
        if self._depth > MAX_YAML_DEPTH:
            _fail(event, f"nested deeper than the limit of {MAX_YAML_DEPTH} levels. Flatten it.")
        if isinstance(event, yaml.AliasEvent):
            self._count_alias(event)
            return super().compose_node(parent, index)
        if event.tag and not re.fullmatch(r"tag:yaml.org,2002:(str|int|float|bool|map|seq)", event.tag):
            _fail(event, f"the tag {event.tag!r} is not supported. Quote text that begins with `!`.")
        # A key has no index, and is not counted.
        self._count(event, int(parent is None or index is not None))
        # YAML lets an anchor be defined again, but PyYAML does not.
        self.anchors.pop(event.anchor, None)
        self._sizes.pop(event.anchor, None)
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        if event.anchor:
            self._sizes[event.anchor] = self._values - before
        return node

    def _count_alias(self, event: Any) -> None:
        if event.anchor not in self._sizes:
            _fail(event, f"*{event.anchor} names no earlier anchor. Quote text that begins with `*`.")
        self._aliases += 1
        if self._aliases > MAX_YAML_ALIASES:
            _fail(event, f"over the limit of {MAX_YAML_ALIASES} aliases. Use fewer.")
        self._count(event, self._sizes[event.anchor])

    def _count(self, event: Any, values: int) -> None:
        self._values += values
        if self._values > MAX_YAML_VALUES:
            _fail(event, f"over the limit of {MAX_YAML_VALUES:,} values, counting aliases. Use fewer.")


class _Loader(_Composer, _BaseLoader):  # type: ignore[misc]
    """Builds plain values, and refuses whatever YAML would drop silently."""

    # This tells plain text from text that is tagged `!!str`.
    DEFAULT_SCALAR_TAG = "plain"

    def __init__(self, text: str) -> None:
        _BaseLoader.__init__(self, text)
        _Composer.__init__(self)
        self._lines = _LINE_END.split(text) if "#" in text else []
        self._free_form = False

    def get_single_data(self) -> Any:
        """Return the only document that is not empty, so that a final `---` is harmless."""
        document = None
        while self.check_node():
            if (value := self.construct_document(node := self.get_node())) is None:
                continue
            if document is not None:
                _fail(node, "a second document begins here. Remove the `---` above it.")
            document = value
        return document

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        outer = self._free_form
        for key, inner in node.value:
            if not isinstance(key, yaml.ScalarNode):
                _fail(key, f"a key must be plain text. {_QUOTE_IT}")
            if key.value in own:
                _fail(key, f"the key {key.value!r} is given twice. Keep one.")
            self._free_form = outer or key.value.lower() == _FREE_FORM_KEY
            value = self.construct_object(inner)
            self._free_form = outer
            if key.value != "<<" or key.style:
                own[key.value] = value
                continue
            for other in value if isinstance(value, list) else [value]:
                if not isinstance(other, dict):
                    _fail(key, "`<<` merges `key: value` blocks only. Point it at one.")
                merged = other | merged
        return merged | own

    def construct_scalar(self, node: Any) -> Any:
        text, end = node.value, node.end_mark
        if node.style:
            return text
        comment = _COMMENT.match(self._lines[end.line], end.column) if end.line < len(self._lines) else None
        if comment and _comment_cuts_text(text, gap=comment[1], rest=comment[2]):
            raise InputError(
                f"line {end.line + 1}: `#{comment[2]:.30}` would be dropped as a comment. "
                "If it is part of the text, put the whole text in quotes; "
                "if not, put two spaces before the # and one after."
            )
        if node.tag.endswith(":str"):
            return text
        if text in _NULLS:
            return None
        return _convert_scalar(text) if self._free_form else text


def _fail(where: Any, problem: str) -> NoReturn:
    """Raise InputError with the line on which an event or a node starts."""
    raise InputError(f"line {where.start_mark.line + 1}: {problem}")


def _comment_cuts_text(text: str, gap: str, rest: str) -> bool:
    """Return whether what YAML takes for a comment is probably the rest of the unquoted text."""
    spaced = rest[:1] in ("", " ")
    if gap != " " and spaced:
        return False
    if not text:
        return not spaced
    if " " in text or text.endswith((":", ",")) or (text.isalpha() and text.istitle()):
        return text not in ("True", "False")
    return text.isalpha() and bool(re.match(r"\d|\s*\{", rest))


def _convert_scalar(text: str) -> str | int | float | bool:
    """Return the boolean or number that `text` spells, or else the text itself."""
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _FLOAT.fullmatch(text) else text


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: yaml.SafeDumper, value: object) -> yaml.Node:
    """Represent a string so that it reads back unchanged, as a block if it has several lines."""
    text = str(value)
    style = None
    if re.search("[\x85\u2028\u2029]", text) or _convert_scalar(text) != text:
        style = '"'
    elif "\n" in text:
        style = "|"
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _represent_text)
_Dumper.add_multi_representer(PurePath, _represent_text)
