"""Reading the clause around a mention in a language other than English.

A negation can stand anywhere in such a clause, and no list of negations is complete. So the words that lead
to a letter, and all those that follow it, must be known ones. Otherwise the mention is unread.
"""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace

from evolve.models.parsing.context import PHRASE_END, Context, context_of
from evolve.models.parsing.mentions import MASK, Marked, find_mentions
from evolve.models.parsing.words import words

_REACH = 160
_OTHER_SCRIPT = re.compile("[\u0400-\u1dff\u3040-\ud7af]")
# How a Japanese or Korean verb ends.
_INFLECTED = re.compile("[\u3041-\u3093\ub2e4\uc694\uc8e0]$")
# The patterns below are templates for `words`.
_KNOWN = "<answer chosen verdict link option ending filler particle>"
# "Not A but", and a double negative such as "without doubt". A sentence says the same without them.
_SUPERFLUOUS = (
    rf"(?:(?<!{MASK}){MASK}++(?:<particle filler>|[ ,]){{0,4}})?"
    rf"(?<!{MASK}){MASK}++(?: ?\([^()]{{0,40}}\))? ?<replaced>,?"
    rf"|\u4e0d\u662f ?{MASK}+[ ,]{{0,2}}\u800c|<doubtless>"
)


def read_clauses(reply: str, options: Sequence[str]) -> tuple[Marked, list[Context]]:
    """Return a reply with its mentions marked, and their contexts."""
    marked = find_mentions(_spaced(reply), [_spaced(option) for option in options])
    english = bool(words("<english>").search(marked.text))
    text = marked.text
    if _OTHER_SCRIPT.search(text):
        text = words(_SUPERFLUOUS).sub(lambda found: " " * len(found[0]), text)
    mentions = [mention for mention in marked.mentions if text[mention.start] != " "]
    contexts = []
    for mention, following in zip(mentions, [*mentions[1:], None], strict=False):
        end = mention.end
        # The option's text may follow its letter after a particle.
        if following and following.option == mention.option and not following.by_letter:
            end = following.end if following.start - end < 4 else end
        before = re.split(r"[.!?](?: |$)|\n", text[max(0, mention.start - _REACH) : mention.start])[-1]
        context, after = context_of(text, mention), text[end : end + _REACH].partition("\n")[0]
        foreign = not english or _OTHER_SCRIPT.search(before + after[:20])
        contexts.append(_judged(context, before, after) if foreign else context)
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
    named = mention.punctuation and not mention.by_text and not words(f" ?{_KNOWN}").match(after)
    rest = after.lstrip(".: ") if named else re.sub(r"^ ?\([^()]*\)", "", after)
    tail = words(f"{PHRASE_END}|<source>").split(rest, maxsplit=1)[0].strip(' "')
    if named:
        # What follows is the option's text in some other wording. Where the verb comes last, it ends this.
        verb_before = lead.endswith(":") or (_ends_in("<link>", lead) and not _ends_in("<particle>", lead))
        known_after = verb_before or not _may_deny(tail)
    else:
        unknown = words(_KNOWN).sub(" ", tail)
        known_after = not (re.search(r"\w", unknown) or _ends_in("<particle>", tail))
    plain = known_after and not named
    affirmed = plain and bool(words("<answer chosen verdict>").search(tail))
    led = _ends_in(f"(?:{_KNOWN}|<contrast>)", lead) and not _ends_in("<misleading>", lead)
    # One word and a colon are the label of a field, whatever the word is.
    labelled = lead.endswith(":") and (" " not in lead.strip(" :") or context.announced)
    bare = not re.search(r"[^\W\d]", lead) or (lead[-1] in ",;" and words(_KNOWN).search(before + tail))
    chosen = _ends_in("<verdict>", lead.rstrip(": "))
    return replace(
        context,
        unread=not (known_after and (led or labelled or bare or affirmed)),
        ends_clause=context.ends_clause or plain,
        affirmed=affirmed or (context.affirmed and known_after),
        linked=context.linked or led or (affirmed and lead.endswith(",")),
        announced=context.announced or chosen,
    )


def _may_deny(phrase: str) -> bool:
    """Whether a phrase ends in a verb that is not known to affirm it."""
    affirms = _ends_in("<ending>", phrase)
    if affirms and words("<negation rejection>").search(phrase, 1):
        return True
    return not affirms and bool(_INFLECTED.search(phrase) or _ends_in("(?<=.)<negation rejection>", phrase))


def _ends_in(template: str, text: str) -> bool:
    # A vowel sign is no word character, and must stay with its word.
    return bool(words(rf"{template}[\u0900-\u0dff]?\Z").search(text[-24:]))
