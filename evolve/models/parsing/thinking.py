"""Separating a model's reasoning from its answer."""

import re

# Each opening mark and its closing one, in lower case: Qwen and DeepSeek, Mistral, Kimi, MedGemma.
_TEMPLATES = {
    "<think>": "</think>",
    "[think]": "[/think]",
    "\u25c1think\u25b7": "\u25c1/think\u25b7",
    "<unused94>": "<unused95>",
    # Gemma 4, gpt-oss, Seed, Command A, OpenThinker, MiniMax, LongCat and Apertus.
    "<|channel>": "<channel|>",
    "<|channel|>analysis<|message|>": "<|channel|>final<|message|>",
    "<seed:think>": "</seed:think>",
    "<|start_thinking|>": "<|end_thinking|>",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<mm:think>": "</mm:think>",
    "<longcat_think>": "</longcat_think>",
    "<|inner_prefix|>": "<|inner_suffix|>",
}
# Tags that a prompt may ask for.
_TAGS = {f"<{tag}>": f"</{tag}>" for tag in ("thinking", "reasoning", "thought", "scratchpad")}
_CLOSING = _TEMPLATES | _TAGS
# A server that drops special tokens leaves only this of the marks of Gemma 4, MedGemma and gpt-oss.
_BARE_OPENING = re.compile(r"\s*(?:thought\r?\n|analysis[A-Z])")
_BARE_CLOSING = "assistantfinal"


def _pattern(pairs: dict[str, str]) -> re.Pattern[str]:
    marks = [mark for pair in pairs.items() for mark in pair]
    # "[Think]" is an ordinary word in brackets.
    patterns = [f"(?-i:{re.escape(m.upper())})" if m[0] == "[" else re.escape(m) for m in marks]
    return re.compile(f"({'|'.join(patterns)})", re.I)


_TEMPLATE_MARK, _ANY_MARK = _pattern(_TEMPLATES), _pattern(_CLOSING)


def without_thinking(text: str, *, keep_tags: bool = False) -> str:
    """Return a reply without the reasoning between its thinking marks.

    Reasoning may be unfinished, or have only its closing mark because the template opened it. `keep_tags`
    leaves `<reasoning>` and the like in place, since a prompt that a model writes may ask for them.
    """
    text = text.replace(_BARE_CLOSING, "</think>")
    first, *rest = (_TEMPLATE_MARK if keep_tags else _ANY_MARK).split(text)
    kept, closing = ["" if _BARE_OPENING.match(first) else first], None
    for written, after in zip(rest[::2], rest[1::2], strict=True):
        mark = written.lower()
        if closing:
            if mark == closing:
                kept.append(after)
                closing = None
        elif "/" in mark or mark in _CLOSING.values():
            kept = [after]
        else:
            closing = _CLOSING.get(mark, f"{mark[0]}/{mark[1:]}")
    return "\n".join(filter(None, kept))


def without_marks(text: str) -> str:
    """Return all of a reply, reasoning included, with a line break in place of each thinking mark."""
    return "\n".join(filter(None, map(str.strip, _TEMPLATE_MARK.split(text)[::2])))
