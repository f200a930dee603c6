"""Look for regular expressions in the package whose time grows faster than their input.

    python analysis/regexes.py

For each repetition in a pattern, it builds text that reaches the repetition, feeds it, and then fails to
match. It prints the patterns that take over a second of CPU time on 200,000 such characters, and then exits
with status 1. This is a search, and no proof.
"""

import ast
import re
import signal
import sys
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path
from re import _parser  # type: ignore[attr-defined]
from time import perf_counter
from typing import Any

import evolve

ALPHABET = " \na1A.,-*_(<[\"':#=\té中"
METHODS = {"match", "fullmatch", "search", "findall", "finditer", "sub", "subn", "split"}
SIZE = 200_000
# Patterns that would be slow in a search of a long text, with the reason that they never make one.
BOUNDED = {
    "numbers._TOKEN": "a number format is cut to 255 characters",
    "table._SHARD": "it reads a file's name",
    "replies._HYPOTHETICAL": "it reads a window of fixed size",
    "conversations._LEADING_IMAGES": "only the match at the start is taken",
    "language_model._QUOTED": "it is matched only at the start",
    "language_model._QUOTED_SENTENCE": "it is matched only at the start",
}


def characters(node: Any) -> str:
    """Return some characters that a node of one character matches."""
    operation, value = node
    if str(operation) == "LITERAL":
        return chr(value)
    own = "".join(chr(v) for o, v in value if str(o) == "LITERAL")[:4] if str(operation) == "IN" else ""
    pattern = re._compiler.compile(_parser.SubPattern(_parser.State(), [node]), re.I | re.U)  # type: ignore[attr-defined]
    return "".join(dict.fromkeys(filter(pattern.match, ALPHABET + own)))[:6]


def walk(nodes: Any, before: str, pumps: set[tuple[str, str]]) -> list[str]:
    """Return short texts that the nodes match, and add each repetition's lead-in and body to `pumps`."""
    texts = [""]
    for node in nodes:
        name, value, lead = str(node[0]), node[1], before + texts[0]
        if name in ("LITERAL", "NOT_LITERAL", "IN", "ANY"):
            ends = [*characters(node)]
        elif name.endswith("_REPEAT"):
            bodies = walk(value[2], lead, pumps)
            if value[1] > 1000:
                pumps.update((lead, body) for body in bodies if body)
            ends = [body * value[0] for body in bodies]
        elif name == "BRANCH":
            ends = [text for branch in value[1] for text in walk(branch, lead, pumps)[:2]][:8]
        elif name in ("SUBPATTERN", "ATOMIC_GROUP"):
            ends = walk(value[-1] if name == "SUBPATTERN" else value, lead, pumps)
        else:
            ends = [""]
            if name.startswith("ASSERT"):
                walk(value[1], lead, pumps)
        ends = ends or [""]
        texts = list(dict.fromkeys([*(t + ends[0] for t in texts), *(texts[0] + end for end in ends)]))[:8]
    return texts


def exceeds(seconds: float, use: Callable[[str], object], text: str) -> bool:
    """Whether using the pattern on the text takes more than this much CPU time."""
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        use(text)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    except TimeoutError:
        return True
    return False


def slow_text(pattern: re.Pattern[str], anchored: bool) -> str | None:
    """Describe a text on which the pattern's time grows too fast, if one is found."""
    if isinstance(source := pattern.pattern, bytes):
        pattern = re.compile(source.decode("latin-1"), pattern.flags)
    pumps: set[tuple[str, str]] = set()
    walk(_parser.parse(pattern.pattern, pattern.flags), "", pumps)
    use = pattern.fullmatch if anchored else pattern.findall
    for lead, body in sorted(pumps):
        for start, unit in dict.fromkeys([(lead, body), ("x", lead + body), ("", lead + body + " ")]):
            for end in ("\0x\0", "\n\0"):
                short, long = (start + unit * (size // len(unit)) + end for size in (SIZE // 25, SIZE))
                began = perf_counter()
                exceeds(0.02, use, short)
                if perf_counter() - began > 0.001 and exceeds(1, use, long):
                    return f"{start!r} + {unit!r} * n + {end!r}"
    return None


def patterns() -> Iterator[tuple[str, re.Pattern[str] | None, bool]]:
    """Yield each pattern's place, the pattern unless it is built at run time, and whether it is anchored."""
    root = Path(evolve.__file__).parent
    sources = {path: path.read_text() for path in sorted(root.rglob("*.py"))}
    for path, source in sources.items():
        if "\nimport re\n" not in source:
            continue
        place = path.relative_to(root.parent)
        scope, tree = vars(import_module(".".join(place.with_suffix("").parts))), ast.parse(source)
        names = {n.value: ast.unparse(n.targets[0]) for n in ast.walk(tree) if isinstance(n, ast.Assign)}
        for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
            module, _, method = ast.unparse(call.func).partition(".")
            if module != "re" or method not in {*METHODS, "compile"}:
                continue
            if f"{path.stem}.{names.get(call)}" in BOUNDED:
                continue
            uses = {method}
            if method == "compile" and (name := names.get(call)):
                users = source if name.startswith("_") else "".join(sources.values())
                uses = METHODS & set(re.findall(rf"\b{re.escape(name)}\.(\w+)", users))
            rest = [ast.unparse(a) for a in (*call.args[1:], *(keyword.value for keyword in call.keywords))]
            flags = next((a for a in rest if re.fullmatch(r"re\.[A-Z]+( \| re\.[A-Z]+)*", a)), "0")
            try:
                pattern = eval(f"re.compile({ast.unparse(call.args[0])}, {flags})", scope)
            except NameError:
                pattern = None
            yield f"{place}:{call.lineno}", pattern, bool(uses) and uses <= {"match", "fullmatch"}


def _interrupt(*_: object) -> None:
    raise TimeoutError


if __name__ == "__main__":
    signal.signal(signal.SIGVTALRM, _interrupt)
    checked = slow = 0
    for place, pattern, anchored in patterns():
        if pattern is None:
            print(f"{place}: not checked, because it is built at run time")
            continue
        checked += 1
        if text := slow_text(pattern, anchored):
            slow += 1
            print(f"{place}: {pattern.pattern!r:.120} is slow on {text}")
    print(f"{slow} of {checked} patterns are slow.")
    sys.exit(slow > 0)
