"""Telling what a model says from what it thought on the way."""

import re

# The marks of chat templates: Qwen and DeepSeek, Mistral, Kimi, MedGemma.
_START = r"<think>|\[THINK\]|\u25c1think\u25b7|<unused94>"
_END = r"</think>|\[/THINK\]|\u25c1/think\u25b7|<unused95>"
_OWN = re.compile(_START, re.I), re.compile(_END, re.I)
_ANY = (
    re.compile(rf"{_START}|<thinking>|<reasoning>", re.I),
    re.compile(rf"{_END}|</thinking>|</reasoning>", re.I),
)


def without_thinking(text: str, *, keep_tags: bool = False) -> str:
    """A thought may be unfinished, or opened by the template and so have only its end.

    `keep_tags` spares `<reasoning>` and the like, which a written prompt may well ask for.
    """
    start, end = _OWN if keep_tags else _ANY
    return start.split(end.split(text)[-1], maxsplit=1)[0]
