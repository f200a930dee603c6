"""Finding the question and its options in an evaluation tool's prompt.

A strategy has its own instructions and reorders the options, so the tool's must not reach the model.
"""

import re
from dataclasses import dataclass
from itertools import pairwise

from evolve.data.items import LETTERS
from evolve.data.mapping.listed import HEADING, INLINE_LABEL, listed_options
from evolve.errors import InputError

_LINE_LABEL = re.compile(
    r"^[ \t]{0,8}(?:(?:Options|Choices): )?(\(?)([A-Z])([.):\u3001\uff0e\uff1a])", re.MULTILINE
)
_INLINE_A = re.compile(INLINE_LABEL.format("A"))
# Before the options only these wordings are removed, since "Select the letter that is red" is a question.
_PREAMBLE = re.compile(
    r"Answer the following multiple.choice question\.|Think step by step before answering\."
    r"|The (?:entire content|last line) of your response should [^\n]{0,200}?LETTER is [^\n.]{0,80}\."
    r"|Note: You only need to respond with [^\n]{0,200}"
    r"|Select the best answer to the following multiple.choice question[^\n.]{0,80}\."
    r"|Respond with only the letter [^\n.]{0,80}\."
    r"|Answer with the option's letter from the given choices[^\n.]{0,80}\."
    r"|There are several options:|^(?:Hint|Context): (?:N/A$)?|^Question: ",
    re.MULTILINE,
)
# After the options, a line with one of these words is about the reply, unless it is a question.
_INSTRUCTION = re.compile(
    r"\b(?:answers?|respon(?:d|se)|reply|letters?|options?|choices?|choose|select|explain|output|step.by.step)\b"
    r"|\u9009\u9879|\u7b54\u6848|\u56de\u7b54|\$LETTER",
    re.IGNORECASE,
)
# An instruction that was appended to the last option without a line break.
_APPENDED = re.compile(
    r"(?<=.)(?:(?:Please|First please) [a-z]+|Answer|Respond|Only give|Give me|Note:) [^\n]{0,200}?"
    r"\b(?:letter|options?|answer)\b"
)
_FORMAT = re.compile(r"""['"]([^'"\n]{1,20}: ?)\$LETTER(S?)['"]""")
_MOST_LISTS = 8


@dataclass(frozen=True)
class Asked:
    """A question and its options by letter, without the instructions that came with them."""

    question: str
    options: dict[str, str]


def read_prompt(text: str) -> Asked:
    """Return what a prompt asks, or raise an InputError if it lists no options."""
    text = text.replace("\r\n", "\n").rstrip()
    if not (found := _on_their_own_lines(text) or _in_running_text(text)):
        raise InputError(
            "The last user message has no options. This model answers only multiple-choice questions, so "
            "list the options after the question, one to a line, as `A. text`, `A) text` or `(A) text`."
        )
    before, options, after = found
    last = max(options)
    question = HEADING.sub("", _PREAMBLE.sub("", before).rstrip()).strip()
    # Where the instructions come first, as in Inspect's prompts, nothing follows the last option.
    ends_with_options = bool(_FORMAT.search(before))
    if not ends_with_options and (appended := _APPENDED.search(options[last])):
        options[last] = options[last][: appended.start()].strip()
    kept = [line for line in after.split("\n") if ends_with_options or not _is_instruction(line)]
    rest = "\n".join(kept).rstrip()
    runs_on = ends_with_options or any("\n" in option for option in options.values()) or rest[1:2].islower()
    if question and runs_on:
        options[last], rest = options[last] + rest, ""
    if empty := [letter for letter, option in options.items() if not option]:
        raise InputError(f"Option {empty[0]} has no text. Give it one, or leave it out.")
    return Asked(f"{question}\n{_PREAMBLE.sub('', rest).strip()}".strip(), options)


def reply_prefix(text: str) -> str:
    """Return what a prompt wants before the letter, as in 'ANSWER: $LETTER'. Inspect reads no bare letter."""
    wanted = _FORMAT.search(text)
    if wanted and wanted[2]:
        raise InputError("The prompt allows several correct options, and a strategy chooses exactly one.")
    return wanted[1] if wanted else ""


def _is_instruction(line: str) -> bool:
    return bool(_INSTRUCTION.search(line)) and not line.rstrip().endswith(("?", "\uff1f"))


def _on_their_own_lines(text: str) -> tuple[str, dict[str, str], str] | None:
    """Return the text before the last list whose labels start lines, its options, and the text after it."""
    found = list(_LINE_LABEL.finditer(text))
    for start in [n for n, label in enumerate(found) if label[2] == "A"][::-1][:_MOST_LISTS]:
        labels = [found[start]]
        alike = [label for label in found[start + 1 :] if label.group(1, 3) == labels[0].group(1, 3)]
        for label in alike:
            labels += [label] * (label[2] == LETTERS[len(labels) :][:1])
        if len(labels) < 2:
            continue
        # A list that skips a letter is left to the reader of question sets.
        if any(x.start() > labels[-1].start() and ord(x[2]) - ord(labels[-1][2]) == 2 for x in alike):
            return None
        options = {one[2]: text[one.end() : following.start()].strip() for one, following in pairwise(labels)}
        last, line_break, after = text[labels[-1].end() :].lstrip().partition("\n")
        return text[: labels[0].start()], options | {labels[-1][2]: last.strip()}, line_break + after
    return None


def _in_running_text(text: str) -> tuple[str, dict[str, str], str] | None:
    if not (options := listed_options(text)) or "A" not in options:
        return None
    starts = (
        label for label in _INLINE_A.finditer(text) if text[label.end() :].lstrip().startswith(options["A"])
    )
    if not (first := [*starts][-1:]):
        return None
    end = first[0].end()
    for option in options.values():
        end = text.index(option, end) + len(option) if option in text[end:] else len(text)
    return text[: first[0].start()], options, text[end:]
