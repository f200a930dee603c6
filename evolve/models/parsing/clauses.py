"""Reading the sentence around a mention in a language other than English.

A negation can stand anywhere in such a sentence, and no list of negations is complete. So every word of it
must be known, apart from a reason that it gives and the option's own wording. Otherwise it is unread.
"""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace

from evolve.data.words import folded, has, words
from evolve.models.parsing.context import PHRASE_END, Context, context_of
from evolve.models.parsing.mentions import MASK, Marked, Mention, find_mentions

_REACH = 160
_OTHER_SCRIPT = re.compile("[\u0400-\u1dff\u3040-\ud7af]")
_SENTENCE_END = re.compile(r"[.!?](?: |$)|\n")
# How a Japanese or Korean verb ends.
_INFLECTED = re.compile("[\u3041-\u3093\ub2e4\uc694\uc8e0]$")
# The patterns below are templates for `words`.
_KNOWN = "<answer chosen verdict link option ending filler particle therefore>"
# "Not A but", and a double negative such as "without doubt". A sentence says the same without them.
_SUPERFLUOUS = (
    rf"(?:(?<!{MASK}){MASK}++(?:<particle filler>|[ ,]){{0,4}})?"
    rf"(?<!{MASK}){MASK}++(?: ?\([^()]{{0,40}}\))? ?<replaced>,?"
    rf"|\u4e0d\u662f ?{MASK}+[ ,]{{0,2}}\u800c|<doubtless>"
)
_REASON_BEFORE = r".*(?:[,;] ?<therefore>|<cause>(?![\u3041-\u3093]))|\A\W*<reason source>[^,]*,"


def read_clauses(reply: str, options: Sequence[str]) -> tuple[Marked, list[Context]]:
    """Return a reply with its mentions marked, and their contexts."""
    marked = find_mentions(_spaced(reply), [_spaced(option) for option in options])
    text = marked.text
    if _OTHER_SCRIPT.search(text):
        text = words(_SUPERFLUOUS).sub(lambda found: " " * len(found[0]), text)
    mentions = [mention for mention in marked.mentions if text[mention.start] != " "]
    characters = list(text)
    for mention in mentions:
        characters[mention.start : mention.end] = MASK * (mention.end - mention.start)
    masked, contexts = "".join(characters), []
    english = has("<english>", masked)
    for mention in mentions:
        context, end = context_of(text, mention), max(mention.end, mention.wording_end)
        *earlier, before = _SENTENCE_END.split(masked[max(0, mention.start - _REACH) : mention.start])
        if context.opens_line and earlier and (context.after_colon or context.announced):
            before = f"{earlier[-1]} {before}"
        after = re.sub(r"^ ?\([^()]*\)", "", masked[end : end + _REACH].partition("\n")[0])
        # A reply to a question of yes or no opens with its answer.
        if len(options) == 2 and not (mention.by_letter or mention.start):
            after = after.partition(",")[0]
        announced_otherwise = has("<answer>", before) and not has("<english>", before)
        if not english or announced_otherwise or _OTHER_SCRIPT.search(before + after[:20]):
            context = _judged(context, words(_REASON_BEFORE).sub("", before), after)
            if _denied_in_place(mention, after, options):
                context = replace(context, unread=True)
        denied = has("<doubt>[^,;:]*\\Z", before) or not _is_wording(masked[mention.end : end])
        contexts.append(replace(context, unread=True) if denied else context)
    return Marked(text, mentions), contexts


def _spaced(text: str) -> str:
    """Part a capital from a known word that follows it, and from a stop that cannot be a label's."""
    if not _OTHER_SCRIPT.search(text):
        return text
    text = words(rf"(?<=[A-Z])(?={_KNOWN}|<doubtless instead>)").sub(" ", unicodedata.normalize("NFKC", text))
    return re.sub(r"(?<=[A-Z])([)*\u300d]{0,3})\u3002", r"\1! ", text)


def _judged(context: Context, before: str, after: str) -> Context:
    """Return the context with what the known words around it say, or as unread if there are others."""
    mention = context.mention
    lead = words(r"(?:<option>|[^\w:,;])+\Z").sub("", before[-48:])
    chosen = _ends_in("<verdict>", lead.rstrip(": "))
    linked = context.announced and _ends_in("<link>", lead) and not _ends_in("<particle>", lead)
    verb_before = chosen or linked or lead.endswith(":")
    # Within a sentence, a letter in brackets is as often followed by the rest of that sentence.
    label = mention.punctuation and (mention.punctuation not in ("()", "[]", '""') or lead[-1:] in ":")
    glossed = label and not (mention.by_text or mention.wording_end or words(f" ?{_KNOWN}").match(after))
    rest = _SENTENCE_END.split(after.lstrip(".: ") if glossed else after, maxsplit=1)[0]
    tail = words(f"{PHRASE_END}|<source>").split(rest, maxsplit=1)[0].strip(' "')
    if glossed:
        # What follows is the option's text in some other wording. Where the verb comes last, it ends this.
        known_after = verb_before or (_is_word(tail) if lead else _is_wording(tail))
    else:
        # Until the verb has come, a reason is only an aside.
        rest = words("<reason source>" + (".*" if verb_before or tail else "[^,]*")).sub("", rest)
        known_after = _known(rest, own=0) and not _ends_in("<particle>", tail)
    plain = known_after and not glossed
    affirmed = plain and has("<answer chosen verdict>", tail)
    return replace(
        context,
        unread=not (_known(before, own=-1) and known_after),
        ends_clause=context.ends_clause or plain,
        affirmed=affirmed or (context.affirmed and known_after),
        linked=context.linked
        or _ends_in(f"(?:{_KNOWN}|<contrast>)", lead)
        or ((affirmed or (plain and has("<ending>", tail))) and lead[-1:] in ","),
        announced=context.announced or chosen,
    )


def _denied_in_place(mention: Mention, after: str, options: Sequence[str]) -> bool:
    """Whether a denial stands in place of the option's text. Among two options, "no" may be that text."""
    option = options[mention.option] if len(options) > max(2, mention.option) else ""
    if not option or mention.by_text or has("<negation rejection>", folded(option)):
        return False
    return bool(words(r"[.:!]? ?<negation rejection>(?: ?<answer chosen ending>)?[.! ]*\Z").match(after))


def _known(text: str, own: int) -> bool:
    """Whether every word is known. A clause about another option, unlike the mention's `own`, may deny it."""
    clauses = words("[,;]|<contrast instead>").split(text)
    rest = [
        clauses.pop(own),
        *(words("<negation rejection>").sub(" ", c) if MASK in c else c for c in clauses),
    ]
    text = words("<harmless>").sub(" ", " ".join(rest))
    # Without spaces, one known word may seem to run into the next, so they are allowed to overlap.
    covered = {at for word in words(f"(?=({_KNOWN}))").finditer(text) for at in range(*word.span(1))}
    letters = (letter.start() for letter in re.finditer(r"[^\W\d_]", text))
    return covered.issuperset(letters) and not has("<misleading>", text)


def _is_wording(phrase: str) -> bool:
    """Whether a phrase may be an option's text. One that ends in a Japanese or Korean verb says more."""
    wording = words(r" ?<ending>\Z").sub("", phrase)
    return not (
        _INFLECTED.search(wording) or has("(?<=[\u3040-\ud7af])<negation rejection>.{0,4}\\Z", wording)
    )


def _is_word(phrase: str) -> bool:
    """Whether a phrase is one word of an option's text, with at most "is" after it."""
    return _is_wording(phrase) and not has(
        r"[ \u3041-\u306d\u306f-\u3093]", words(r" ?<ending>\Z").sub("", phrase)
    )


def _ends_in(template: str, text: str) -> bool:
    # A vowel sign is no word character, and must stay with its word.
    return has(rf"{template}[\u0900-\u0dff]?\Z", text[-24:])
