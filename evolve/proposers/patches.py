"""Turning a proposer's reply into a block, accepting small mistakes of format."""

import json
import re
from difflib import SequenceMatcher, get_close_matches
from textwrap import dedent
from typing import Literal

from evolve.config.yaml import dump_yaml, parse_yaml
from evolve.errors import InputError
from evolve.limits import MAX_PATCH_CHARS
from evolve.models.parsing.thinking import without_thinking
from evolve.rules.base import Block
from evolve.rules.pipeline import Pipeline
from evolve.rules.pipeline.reading import Reading
from evolve.rules.registry import parse_block

# The repeats are possessive. Otherwise a long run of spaces is shared out among them in every possible way.
_OPEN = re.compile(r"\s*+(<{3,}+\s*+(search|original)?|<*+\s*+search:?)\s*+", re.IGNORECASE)
_DIVIDE = re.compile(r"\s*+(={3,}+|-{4,}+)\s*+(replace)?\s*+=*+\s*+|\s*+replace:\s*+", re.IGNORECASE)
_CLOSE = re.compile(r"\s*+(>{3,}+.*+|```|replace\s*+>*+)\s*+", re.IGNORECASE)
_FENCE = re.compile(r"^[ \t]*```.*$", re.MULTILINE)
_KEY = re.compile(r"^[ \t]*([a-z_]+):", re.MULTILINE)
_ENTRY = re.compile(r"\s*([a-z_]+):(?:\s++(.*))?")
_ALIKE = 0.85
# In a pipeline: the first line of a reading, and wording inside one.
_READING = re.compile(rf"\s*- +(\{{|({'|'.join(Reading.model_fields)}):)")
_NESTED_WORDING = re.compile(r"( +|\s*- +)(system|caption|instructions|prefix):\s+([^\s\"'|>].*)")


def _without_thinking(reply: str) -> str:
    return without_thinking(reply, keep_tags=True)


def kind_of(patch: str) -> Literal["diff", "full"]:
    """Return the kind of patch that was written, which is not always the kind that was asked for."""
    return "diff" if any(_OPEN.fullmatch(line) for line in _without_thinking(patch).splitlines()) else "full"


def lacks_opening(reply: str) -> bool:
    """Whether the reply is an edit without its first marker, as when that marker was the call's prefix."""
    lines = _without_thinking(reply).splitlines()
    marks = [line for line in lines if _OPEN.fullmatch(line) or _DIVIDE.fullmatch(line)]
    return bool(marks) and not _OPEN.fullmatch(marks[0])


def closed_part(reply: str) -> str:
    """Return a reply that was cut off, up to the last marker that closes an edit or a block."""
    lines, begun, end = _without_thinking(reply).splitlines(), False, 0
    for number, line in enumerate(lines, start=1):
        if begun and _CLOSE.fullmatch(line):
            end = number
        begun = begun or bool(_KEY.match(line) or _DIVIDE.fullmatch(line))
    return "\n".join(lines[:end])


def begins_as_patch(reply: str) -> bool:
    """Whether a reply's first line is a marker, a code fence or a key, which a thought's is not."""
    first = next(iter(reply.strip().splitlines()), "")
    return bool(_OPEN.fullmatch(first) or _FENCE.match(first) or _KEY.match(first))


def block_text(block: Block) -> str:
    """Return a strategy as the YAML that proposers read and write."""
    return dump_yaml(block.plain())


def apply_patch(parent: Block, patch: str) -> Block:
    """Return the patched strategy, or raise an InputError that is written for the proposer to read."""
    patch = _without_thinking(patch).replace("\r\n", "\n")
    if len(patch) > MAX_PATCH_CHARS:
        raise InputError(f"the reply is over the limit of {MAX_PATCH_CHARS:,} characters; write less.")
    before, nested = parent.plain(), isinstance(parent, Pipeline)
    if kind_of(patch) == "diff":
        text = block_text(parent)
        for search, replace in _edits(patch):
            text = _edit(text, search, replace, nested=nested)
    else:
        # Either fence may be missing, so the block is the stretch with the most keys.
        text = dedent(max(_FENCE.split(patch), key=lambda part: len(before.keys() & _KEY.findall(part))))
    text = _quoted(text, parent)
    values = parse_yaml(_quoted_in_readings(text) if nested else text, "the new block")
    if not isinstance(values, dict):
        raise InputError("the reply holds neither an edit nor `key: value` lines.")
    # A frozen key that was left out has only one possible value. Any other is missing, and an error.
    # A rule's own list need not repeat the keys that are frozen in every rule.
    frozen = dict.fromkeys([*parent.frozen_keys, *Block.frozen_keys])
    child = parse_block({key: before[key] for key in frozen if key in before} | values, "the new block")
    for key in frozen:
        if child.plain().get(key) != before.get(key):
            raise InputError(f"the key {key!r} may not change; leave it as {before.get(key)!r}.")
    return child


def _edits(patch: str) -> list[tuple[list[str], list[str]]]:
    edits: list[tuple[list[str], list[str]]] = []
    search: list[str] | None = None
    replace: list[str] | None = None
    # The end of the reply closes an edit too: small models stop early.
    for line in [*patch.splitlines(), ">>>"]:
        opens = _OPEN.fullmatch(line)
        if (
            replace is not None
            and search is not None
            and (opens or _CLOSE.fullmatch(line) or _DIVIDE.fullmatch(line))
        ):
            edits.append((search, replace))
            search = replace = None
        if opens:
            search = []
        elif search is not None and replace is None and _DIVIDE.fullmatch(line):
            replace = []
        elif search is not None and not line.lstrip().startswith("```"):
            (search if replace is None else replace).append(line.rstrip())
    if not edits:
        raise InputError("the edit needs the old line, then a line of =======, then the new line.")
    # A model that loops writes the same edit again and again.
    return list({repr(edit): edit for edit in edits}.values())


def _edit(text: str, search: list[str], replace: list[str], *, nested: bool) -> str:
    """Return the text with the lines that are most like `search` replaced."""
    lines = text.splitlines()
    old, new = ("\n".join(part).strip("\n") for part in (search, replace))
    wanted = [_loose(line) for line in search if line.strip()]
    if not wanted:
        raise InputError("the SEARCH part is empty; copy into it the line to change.")
    span, likeness = _most_alike(wanted, [_loose(line) for line in lines])
    if likeness < 1 and text.count(old.strip()) == 1:
        return text.replace(old.strip(), new.strip())
    if likeness < _ALIKE:
        # The old value is misquoted, but its key leaves no doubt which line is meant.
        entry = _ENTRY.fullmatch(old) if "\n" not in old else None
        keyed = [
            n
            for n, line in enumerate(lines)
            if entry and line.startswith(f"{entry[1]}:") and line[-1] not in "|-"
        ]
        if not keyed:
            near = get_close_matches(old.strip().splitlines()[0], lines, n=2, cutoff=0)
            raise InputError(
                f"the SEARCH text is not in the strategy. The nearest lines are: {' | '.join(near)}"
            )
        span = range(keyed[0], keyed[0] + 1)
    indent = lines[span.start][: -len(lines[span.start].lstrip())]
    written = _aligned(new, old, len(indent)) if nested else [indent + x for x in dedent(new).splitlines()]
    return "\n".join([*lines[: span.start], *written, *lines[span.stop :]]) + "\n"


def _most_alike(wanted: list[str], lines: list[str]) -> tuple[range, float]:
    """Return the first run of lines that is most like `wanted`, and its likeness if that is high."""
    best, likeness, text = range(0), 0.0, "\n".join(wanted)
    for start in range(len(lines) - len(wanted) + 1):
        matcher = SequenceMatcher(None, text, "\n".join(lines[start : start + len(wanted)]))
        # The quick ratio is an upper bound that takes linear time.
        bound = matcher.quick_ratio()
        if bound >= _ALIKE and bound > likeness and (ratio := matcher.ratio()) > likeness:
            best, likeness = range(start, start + len(wanted)), ratio
    return best, likeness


def _aligned(new: str, old: str, depth: int) -> list[str]:
    """Return the lines of `new`, indented to replace `old` in a pipeline, where `old` stands at `depth`.

    A proposer may indent the list of readings or not. Each reading is moved to the margin, as it was shown.
    """
    lines, shift, dash = [], depth - _depth(old), None
    for line in new.splitlines():
        if _READING.match(line):
            dash = _depth(line)
        elif line.strip() and dash is not None and _depth(line) <= dash:
            # Only a key of the block itself can follow the list.
            shift, dash = -_depth(line), None
        lines.append(" " * (_depth(line) + (shift if dash is None else -dash)) + line.lstrip())
    return lines


def _depth(line: str) -> int:
    return len(line) - len(line.lstrip())


def _loose(line: str) -> str:
    return " ".join(re.sub("[\"'`]", "", line).split())


def _quoted(text: str, parent: Block) -> str:
    """Quote one-line wording that YAML would misread, such as `prefix: Answer:` or a `#` in a sentence."""
    wording = {key for key, value in parent.plain().items() if isinstance(value, str)}
    lines = text.splitlines()
    for number, line in enumerate(lines):
        entry = _ENTRY.fullmatch(line.rstrip())
        if (
            not entry
            or entry[1] not in wording
            or line[0].isspace()
            or not entry[2]
            or entry[2][0] in "\"'|>"
        ):
            continue
        continued = number + 1 < len(lines) and lines[number + 1][:1].isspace()
        if not continued and _needs_quotes(entry[2]):
            lines[number] = f"{entry[1]}: {json.dumps(entry[2], ensure_ascii=False)}"
    return "\n".join(lines) + "\n"


def _quoted_in_readings(text: str) -> str:
    """Quote such wording inside a pipeline's readings too. Text of several lines is left as it is."""
    lines = text.splitlines()
    # The depth of the key whose value goes on over the following lines.
    open_key = None
    for number, line in enumerate(lines):
        if not line.strip() or (open_key is not None and _depth(line) > open_key):
            continue
        key = re.match(r"(\s*(?:- +)?)[a-z_]+:\s+[^\s#]", line)
        open_key = len(key[1]) if key else None
        entry = _NESTED_WORDING.fullmatch(line.rstrip())
        continued = number + 1 < len(lines) and _depth(lines[number + 1].rstrip()) > (open_key or 0)
        if entry and not continued and entry[3] != "~" and _needs_quotes(entry[3]):
            lines[number] = f"{entry[1]}{entry[2]}: {json.dumps(entry[3], ensure_ascii=False)}"
    return "\n".join(lines) + "\n"


def _needs_quotes(value: str) -> bool:
    # After one word, a `#` starts a comment, as in `tie_break: later  # why`.
    return not re.match(r"\w+\s+#", value) and bool(re.search(r":|#|^\W", value))
