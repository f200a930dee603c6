"""The layouts of result files, and finding which column has which role."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from evolve.data.formats.rows import Row, column_key, is_blank
from evolve.data.mapping.contents import id_column
from evolve.errors import InputError
from evolve.messages import abbreviate


@dataclass(frozen=True)
class ResultLayout:
    """One tool's columns. Names are patterns, separated by spaces, in which `.` leads into a nested value."""

    tool: str
    # A file has this layout if it has a column for each of these.
    marks: str
    # For each role, the names that only this tool uses, best first. They are tried after the usual ones.
    names: Mapping[str, str] = field(default_factory=dict)


LAYOUTS = (
    ResultLayout(
        "lmms-eval",
        "doc_id (filtered_)?resps",
        {
            # Each task logs its own metrics, as numbers or as objects with keys such as these.
            "id": "*.id *.question_id *.idx *.index",
            "group": "*.(group_id|patient_id|video_?id|case_id)",
            "gold": "(?!doc\\W)*.(answer|gt_content|gt_answer|ground_truth|gt|gold)",
            "prediction": "*.(parsed_pred|pred_parsed|pred_answer) *.pred filtered_resps resps",
            "correct": "exact_match acc accuracy (?!doc\\W)*.(is_correct|correct|score|acc|accuracy) "
            "*(_match|_acc|_accuracy|_score|_overall)|score",
            "options": "doc.options doc.choices",
        },
    ),
    ResultLayout(
        "Inspect",
        "id epoch scores|score_*",
        {"prediction": "scores.*.answer", "correct": "scores.*.value(.*)? score_*", "epoch": "epoch"},
    ),
    ResultLayout("VLMEvalKit", "index prediction hit|question|a", {"correct": "score"}),
    ResultLayout("", ""),
)
_USUAL = {
    "id": "id question_id qid item_id doc_id index idx problem_id sample_id q_id pid uid uuid",
    "group": "group group_id patient_id video_id case_id",
    "gold": "gold correct_answer ground_truth gt",
    "prediction": "prediction pred predicted predicted_answer pred_answer model_answer",
    "correct": "correct is_correct hit if_right",
    "options": "options choices",
}
# Other tools use these names for the gold answer, but also for the model's answer or a category.
_AMBIGUOUS = ("answer", "label", "target")
# These come last, so that they never displace a column that an earlier release would have read.
_RARER = {
    "gold": "correct_option correct_choice gold_answer gt_answer true_answer answer_key",
    "prediction": "selected_option selected_answer predicted_option parsed_pred extracted_answer "
    "(model_|raw_)?(response|reply|output)|completion|generation",
}
VERDICTS = {
    **dict.fromkeys(("true", "yes", "wahr", "vrai", "verdadero", "verdadeiro", "vero"), 1.0),
    **dict.fromkeys(("false", "no", "falsch", "faux", "falso"), 0.0),
}
# Inspect's grades: correct, partial, incorrect and no answer.
_GRADES = {"c": 1.0, "p": 0.5, "i": 0.0, "n": 0.0}


@dataclass(frozen=True)
class ResultColumns:
    """A file's layout, and its column for each role, or "" where it has none."""

    layout: ResultLayout
    of: Mapping[str, str]
    # The roles that the user set, and those whose named column is not in this file.
    named: frozenset[str]
    lacking: tuple[str, ...]

    def usual(self, role: str) -> bool:
        """Return whether a role's column was found under one of the names that any tool may use."""
        return role not in self.named and self.of[role] in _USUAL[role].split()


def header_names() -> list[str]:
    """Return the plain names by which the header of a results table is recognised."""
    patterns = " ".join([*_USUAL.values(), *_RARER.values(), *_AMBIGUOUS, "response filtered_resps epoch"])
    return [name for name in patterns.split() if name.isidentifier()]


def find_layout(rows: Sequence[Row]) -> ResultLayout:
    keys = _keys(rows)
    return next(lay for lay in LAYOUTS if all(_matching(mark, keys) for mark in lay.marks.split()))


def find_columns(
    rows: Sequence[Row], layout: ResultLayout, chosen: Mapping[str, str], where: str
) -> ResultColumns:
    """Return the column for each role. `chosen` is the user's choice, which applies where the file has it."""
    keys = _keys(rows)
    wanted = {role: [column_key(name) for name in names.split(",")] for role, names in chosen.items()}
    named = {role: ",".join(names) for role, names in wanted.items() if set(names) <= set(keys)}
    named |= {role: "" for role, names in wanted.items() if names == ["none"]}
    free = [key for key in keys if key not in named.values()]
    finder = _Finder(rows, free, layout, where)
    of = {role: named[role] if role in named else finder.find(role) for role in (*_USUAL, "epoch")}
    if layout.tool == "lmms-eval" and "id" not in named and of["id"] == "doc_id":
        # `doc_id` is only the row's position in the data.
        of["id"] = finder.first("id", layout.names["id"]) or "doc_id"
    scored = _Finder(rows, keys, layout, where).first("prediction", _USUAL["prediction"])
    if named.get("prediction") and "correct" not in named and scored not in ("", of["prediction"]):
        # The file's verdicts are about its other predictions.
        of["correct"] = ""
    if "prediction" not in named and not of["prediction"]:
        of["prediction"] = finder.first("prediction", _RARER["prediction"], strict=not of["correct"])
    if "gold" not in named and not of["gold"]:
        of["gold"] = _gold(finder, of, sure=bool(layout.tool or scored or named.get("prediction")))
    if "id" not in named and not of["id"]:
        unused = [key for key in free if key not in of.values()]
        of["id"] = id_column(rows, unused, [of["gold"], of["prediction"], of["options"]])
    columns = ResultColumns(layout, of, frozenset(named), tuple(role for role in wanted if role not in named))
    if missing := "id" if not of["id"] else "" if of["correct"] or of["prediction"] else "prediction":
        raise InputError(
            f"{where} needs the columns `id`, and `correct` or `prediction`. It has {abbreviate(keys, 20)}. "
            f"Name the column with --column {missing}=NAME."
        )
    return columns


def read_verdict(text: str, layout: ResultLayout) -> float | None:
    """Return a score from 0 to 1, or None if the text is not one."""
    words = VERDICTS | _GRADES if layout.tool == "Inspect" else VERDICTS
    try:
        number = float(text.removesuffix("%").replace(",", ".")) / (100 if text.endswith("%") else 1)
    except ValueError:
        return words.get(text.lower())
    return number if 0 <= number <= 1 else None


@dataclass(frozen=True)
class _Finder:
    rows: Sequence[Row]
    keys: Sequence[str]
    layout: ResultLayout
    where: str

    def find(self, role: str) -> str:
        usual = self.first(role, _USUAL.get(role, ""))
        return usual or self.first(role, self.layout.names.get(role, ""), own=True)

    def first(self, role: str, patterns: str, *, own: bool = False, strict: bool = True) -> str:
        """Return the column that the best pattern matches. If it matches several, they must agree.

        A tool's `own` names are loose, so a column with such a name must also hold the right kind of value.
        """
        for pattern in patterns.split():
            found = _matching(pattern, self.keys)
            found = [key for key in found if self._fits(role, key)] if own or "*" in pattern else found
            if len(found) > 1 and any(self._cells(key) != self._cells(found[0]) for key in found[1:]):
                if role not in ("gold", "prediction", "correct") or not strict:
                    continue
                if role == "prediction" and self.layout.tool == "Inspect":
                    return ""
                raise InputError(
                    f"{self.where}: the columns {abbreviate(found)} differ, and each could be `{role}`. "
                    f"Choose one, as in --column {role}={found[0]}."
                )
            if found:
                return found[0]
        return ""

    def _cells(self, key: str) -> list[object]:
        return [row.cells.get(key) for row in self.rows]

    def _fits(self, role: str, key: str) -> bool:
        cells = self._cells(key)
        filled = [str(cell).strip() for cell in cells if not is_blank(cell)]
        if role == "id":
            return len(set(filled)) == len(cells)
        if role == "correct" and any(read_verdict(text, self.layout) is None for text in filled):
            return False
        # lmms-eval logs the metric of a category only for its own items.
        partial = self.layout.tool == "lmms-eval" and (
            any(key not in row.cells for row in self.rows) or (role == "correct" and len(filled) < len(cells))
        )
        return not partial and (bool(filled) or role == "prediction")


def _gold(finder: _Finder, of: Mapping[str, str], *, sure: bool) -> str:
    """Return the gold column under a less clear name. `sure` says that another column is the prediction."""
    ambiguous = [name for name in _AMBIGUOUS if name in finder.keys]
    if finder.layout.tool in ("lmms-eval", "Inspect") and "target" in ambiguous:
        return "target"
    if len(ambiguous) == 1 and sure:
        return ambiguous[0]
    if rarer := finder.first("gold", _RARER["gold"]):
        return rarer
    if of["correct"] or not ambiguous:
        return ""
    if len(ambiguous) > 1 or not of["prediction"]:
        raise InputError(
            f"{finder.where}: {' or '.join(ambiguous)} could be the gold answer. "
            "Name the columns with --column gold=NAME and --column prediction=NAME."
        )
    return ambiguous[0]


def _keys(rows: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys(key for row in rows for key in row.cells))


def _matching(pattern: str, keys: Sequence[str]) -> list[str]:
    expression = re.compile(pattern.replace(".", r"\.").replace("*", "[^.]+"))
    return [key for key in keys if expression.fullmatch(key)]
