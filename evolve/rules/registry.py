"""Finding rules by name, and reading strategies."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from difflib import get_close_matches
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from pkgutil import iter_modules
from typing import Any

from evolve.config.yaml import read_yaml
from evolve.errors import InputError
from evolve.files.text import read_text
from evolve.limits import MAX_STRATEGY_CHARS
from evolve.records.fingerprints import SelectedWith
from evolve.rules.base import Block
from evolve.rules.files import RuleFile, read_rule_file, rules_in

_ENTRY_POINTS = "vqa_evolve.rules"
STARTS = Path(__file__).parent.parent / "strategies"
# The order of tables and messages. Any other rule follows, by name.
_FIRST = ("fixed", "reasoning", "order_vote", "order_rerank", "order_vote_plus", "prob_vote")


def _built_in(name: str) -> type[Block]:
    """Return a built-in rule: for `draft_check`, the class `DraftCheck` in `rules/draft_check.py`."""
    rule: type[Block] = getattr(import_module(f"evolve.rules.{name}"), name.title().replace("_", ""))
    return rule


# A user's own strategy file in that folder has no module, and is not a rule.
_MODULES = {module.name for module in iter_modules([str(Path(__file__).parent)])}
_NAMES = sorted(path.stem for path in STARTS.glob("*.yaml") if path.stem in _MODULES)
RULES = {name: _built_in(name) for name in dict.fromkeys([*_FIRST, *_NAMES])}
# The rules of the files that this process has run. Stored and proposed strategies are parsed with them.
_FROM_FILES: dict[str, type[Block]] = {}
# The installed rules that were found. A missing one is looked for again, since it may be installed meanwhile.
_FROM_PACKAGES: dict[str, type[Block]] = {}

# One Python file of rules, or several.
RulePaths = str | Path | Sequence[str | Path]


def paths_of(given: RulePaths, base: Path) -> list[Path]:
    return [base / Path(path).expanduser() for path in ([given] if isinstance(given, str | Path) else given)]


def load_rules(paths: RulePaths, base: Path = Path()) -> dict[str, RuleFile]:
    """Run the user's files of rules, and return the file of each rule by its name."""
    return add_rules(map(read_rule_file, paths_of(paths, base)))


def add_rules(files: Iterable[RuleFile]) -> dict[str, RuleFile]:
    """Run files that have been read, and return the file of each rule by its name."""
    homes: dict[str, RuleFile] = {}
    for file in files:
        for name in rules_in(file):
            if name in RULES or name in _installed():
                owner = "is built in" if name in RULES else "comes with an installed package"
                raise InputError(f"{file.path}: a rule called {name!r} {owner}. Give yours another name.")
            if homes.setdefault(name, file).digest != file.digest:
                raise InputError(f"{homes[name].path} and {file.path} both define {name!r}. Rename one rule.")
    _FROM_FILES.update({name: rules_in(file)[name] for name, file in homes.items()})
    return homes


def _rule(name: str) -> type[Block] | None:
    """Return a built-in rule, or one that an installed package registers, or None."""
    if known := RULES.get(name) or _FROM_PACKAGES.get(name):
        return known
    entry = next(iter(entry_points(group=_ENTRY_POINTS, name=name)), None)
    if entry is None:
        return None
    where = f"The rule {name!r} is registered as {entry.value}"
    try:
        rule = entry.load()
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"{where}, which cannot be loaded: {error}. Fix the package, and install it again."
        ) from None
    if not (isinstance(rule, type) and issubclass(rule, Block)):
        raise InputError(f"{where}, which is not a subclass of `evolve.Block`. Register the rule's class.")
    _FROM_PACKAGES[name] = rule
    return rule


def _installed() -> list[str]:
    return sorted(entry.name for entry in entry_points(group=_ENTRY_POINTS) if entry.name not in RULES)


def parse_block(given: object, where: str) -> Block:
    """Return the strategy that `given` spells out in full. `where` names it in errors."""
    values = _keys(given, where)
    rule = _rule(values["rule"]) or _FROM_FILES.get(values["rule"])
    if rule is None:
        raise InputError(
            f"{where}: rule: there is no rule {values['rule']!r}. Use one of {', '.join(RULES)}, "
            "or install the package that adds it."
        )
    return rule.parse(values, where)


def complete_block(given: object, where: str, own: Collection[str] = ()) -> Block:
    """Return a strategy as users write it: keys that are left out come from the rule's start.

    `own` has the rules of the files that were named with it. A file that ran earlier does not count.
    """
    values = _keys(given, where)
    if values["rule"] not in own and _rule(values["rule"]) is None:
        names = [*RULES, *own, *_installed()]
        near = get_close_matches(values["rule"], names, n=1)
        fix = f"Did you mean {near[0]!r}? " if near else ""
        raise InputError(
            f"{where}: rule: there is no rule {values['rule']!r}. {fix}Use one of {', '.join(names)}, "
            "or install the package that adds it, or name its Python file (`rules` in a study file, or "
            "the command's --rules)."
        )
    start = read_yaml(STARTS / f"{values['rule']}.yaml") if values["rule"] in RULES else {}
    return parse_block(start | values, where)


def load_strategy(strategy: str | Path | Block, base: Path = Path(), own: Collection[str] = ()) -> Block:
    """Return a built-in starting strategy by its rule's name, or the strategy in a YAML file."""
    if isinstance(strategy, Block):
        return strategy
    name, path = str(strategy), base / Path(strategy).expanduser()
    if name.lower() in RULES:
        path = STARTS / f"{name.lower()}.yaml"
    # Unlike Path.is_file, this answers False for a name that is too long.
    elif not os.path.isfile(path):  # noqa: PTH113
        if name in own or name in _installed():
            raise InputError(
                f"The rule {name!r} is {'yours' if name in own else 'installed'}, but has no built-in start. "
                f"Give a YAML file with `rule: {name}` and all its keys."
            )
        near = get_close_matches(name, RULES, n=1)
        fix = f"Did you mean {near[0]!r}?" if near else f"Give a YAML file, or one of {', '.join(RULES)}."
        raise InputError(f"The strategy {name!r} is not built in, and there is no file {path}. {fix}")
    if path.suffix.lower() == ".py":
        raise InputError(
            f"{path} is Python, and a strategy is a YAML file. Name this file under `rules` in a study file, "
            "or with --rules, and write a strategy that uses its rule."
        )
    block = complete_block(read_yaml(path, MAX_STRATEGY_CHARS), str(path), own)
    return block.from_study(SelectedWith.find(read_text(path), str(path)))


def _keys(given: object, where: str) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise InputError(f"{where}: expected `key: value` lines, starting with `rule: NAME`.")
    try:
        values = Block.plain_keys(given)
    except ValueError as error:
        raise InputError(f"{where}: {error}") from None
    if not isinstance(values.get("rule"), str):
        near = get_close_matches("rule", values, n=1)
        found = f" (found {near[0]!r})" if near and near != ["rule"] else ""
        raise InputError(f"{where}: the key 'rule' is missing{found}. Add one of {', '.join(RULES)}.")
    return values | {"rule": values["rule"].strip().lower()}
