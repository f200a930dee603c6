"""Finding the mentions that are only one of several: entries of a list, and rows such as "B or C"."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

from evolve.data.words import words
from evolve.models.parsing.context import Context

_LONGEST_GAP = 120
_ONLY_JOINS = (
    r'[ ()\[\]"]{0,4}(?:(?:[,;/&+]|<conjunction supposition>)'
    r'(?:[ ,("]|<conjunction supposition link option>){0,7})?\Z'
)
_ENDS_IN_OR = r"<conjunction>(?: ?<supposition link option>){0,3} ?\Z"


def in_lists(contexts: Sequence[Context]) -> set[int]:
    """Return the starts of the mentions that are entries of a list of options."""
    entries = [context for context in contexts if context.opens_line]
    found = _paired(entries, _same_list) | _paired(contexts, _starts_list)
    # A reply may copy the list, and then repeat the entry that it chooses.
    if entries and entries[-1].last_line and entries[-1].ends_line:
        *copied, chosen = [entry.mention.option for entry in entries]
        if copied == list(range(len(copied))) and chosen in copied:
            found.discard(entries[-1].mention.start)
    return found


def in_rows(text: str, contexts: Sequence[Context]) -> set[int]:
    """Return the starts of the mentions that stand in a row with another option."""
    return _paired(contexts, partial(_same_row, text))


def _paired(contexts: Sequence[Context], together: Callable[[Context, Context], bool]) -> set[int]:
    pairs = [(a, b) for a, b in pairwise(contexts) if a.mention.option != b.mention.option and together(a, b)]
    return {context.mention.start for pair in pairs for context in pair}


def _same_list(first: Context, second: Context) -> bool:
    ascending, alike = first.mention.option < second.mention.option, first.style == second.style
    if first.line_end + 1 == second.line_start:
        return alike or (ascending and first.bullet == second.bullet)
    # A heading between two entries starts another list, as in "The others are wrong:".
    if second.after_colon:
        return alike and first.after_colon and first.commented
    return alike and ascending


def _starts_list(first: Context, second: Context) -> bool:
    """Whether a list starts on the line that announces it, with `second` as its next entry."""
    follows = first.line_end + 1 == second.line_start and second.mention.option == first.mention.option + 1
    alike = first.mention.punctuation == second.mention.punctuation and first.ends_line == second.ends_line
    return follows and alike and second.decorated and not second.commented


def _same_row(text: str, first: Context, second: Context) -> bool:
    one, other = first.mention, second.mention
    if other.start - one.end > _LONGEST_GAP or "\n" in (gap := text[one.end : other.start]):
        return False
    # "The answer is B, and A is wrong" offers only one.
    if first.announced and second.denied and not second.supposed:
        return False
    if words(_ONLY_JOINS).match(gap):
        return True
    # The first letter may be followed by some other wording of its option.
    gloss = gap.removeprefix(".") if one.punctuation else gap
    if first.denied or ". " in gloss or not (other.punctuation or second.decorated or second.called_option):
        return False
    in_order = bool(one.punctuation) and other.option == one.option + 1 and not second.ends_line
    alike = one.punctuation == other.punctuation and not one.by_text
    return bool(words(_ENDS_IN_OR).search(gloss)) or (alike and (first.decorated or in_order))
