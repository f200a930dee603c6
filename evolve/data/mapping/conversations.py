"""Rows that hold a conversation, as in the OpenAI, LLaVA and ShareGPT layouts."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

from evolve.data.formats.rows import (
    BadCell,
    Row,
    as_text,
    column_key,
    column_names,
    is_blank,
    make_row,
    unpacked,
)
from evolve.data.images.refs import Spool
from evolve.data.mapping.columns import named
from evolve.data.mapping.gold import as_letter
from evolve.data.mapping.labels import label_of
from evolve.errors import InputError

_SPEAKER_KEYS = ("role", "from", "speaker")
_CONTENT_KEYS = ("content", "value", "text", "parts")
# The parts that hold a file in Gemini's layout, whose keys have two spellings.
_FILE_KEYS = ("inlineData", "inline_data", "fileData", "file_data", "fileUri", "file_uri")
_IMAGE_KEYS = ("image_url", "image", "url", "path", "source", "data", "bytes", *_FILE_KEYS)
_SPEAKERS = {
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "gpt": "assistant",
    "model": "assistant",
    "bot": "assistant",
    "system": "system",
    "developer": "system",
}
_IMAGE = "<image>"
# Qwen-VL's layout has the path of each image in the text.
_TAGGED_IMAGE = re.compile(r"(?:Picture \d{1,3}: )?<img>([^<>]*+)</img>")
_LEADING_IMAGES = re.compile(r"(?:\s*+<image>)*+")
# What a reply may put before the answer itself.
_PREAMBLE = re.compile(r"(?:the )?(?:correct |right |final |best )?(?:answer|option)(?: is:?|:)\s*", re.I)
_SEVERAL_TURNS = (
    "{count:,} conversations have several questions. Each becomes an item, which is asked without the "
    "earlier turns."
)


def conversation_column(rows: Sequence[Row], mapping: Mapping[str, str]) -> str | None:
    """Return the column that holds conversations, unless the questions have a column of their own."""
    keys = column_names(rows)
    chosen = [column_key(mapping["question"])] if "question" in mapping else named("question", keys)[:1]
    found = [key for key in chosen or keys if any(_messages(row.cells.get(key)) for row in rows[:50])]
    if len(found) > 1:
        raise InputError(
            f"{rows[0].place}: the columns {' and '.join(found)} hold conversations. "
            f"Choose one, as in --column question={found[0]}."
        )
    return found[0] if found else None


def unfolded(rows: Sequence[Row], key: str) -> tuple[list[Row], str]:
    """Return a row for each question of the conversations in the column `key`, and a warning or "".

    The question replaces the conversation, and the reply, if there is one, goes to the column `answer`.
    """
    exchanges, faults = [], {}
    for number, row in enumerate(rows, 1):
        try:
            exchanges.append(_exchanges(row, key))
        except BadCell as error:
            exchanges.append([{key: None}])
            faults[number] = row.fault or f"{row.place}: {error}"
    several = sum(len(each) > 1 for each in exchanges)
    keys = column_names(rows)
    id_key, spool, result = next(iter(named("id", keys)), "id"), Spool(), []
    for number, (row, each) in enumerate(zip(rows, exchanges, strict=True), 1):
        for turn, cells in enumerate(each, 1):
            if several:
                name = row.cells.get(id_key) if id_key in keys else str(number)
                cells[id_key] = f"{name}/{turn}" if name and len(each) > 1 else name
                if not named("group", keys):
                    cells["group"] = _only_path(row.cells | cells) or name
            made = make_row(row.place, row.cells | cells, spool)
            result.append(replace(made, fault=faults.get(number, row.fault)))
    return result, _SEVERAL_TURNS.format(count=several) if several else ""


def _only_path(cells: dict[str, Any]) -> str | None:
    """Return the path of a conversation's only image. Questions about one picture form a group."""
    cell = next((cells[key] for key in named("images", list(cells)) if cells[key]), None)
    path = cell[0] if isinstance(cell, list) and len(cell) == 1 else cell
    return path if isinstance(path, str) and len(path) < 1000 else None


def _messages(cell: Any) -> list[dict[str, Any]]:
    """Return the messages in a cell, with their keys in lower case, or [] if it holds no conversation."""
    value = unpacked(cell)
    # A batch file has a whole request in each row.
    if isinstance(value, dict):
        value = _first(value, ("messages", "contents")) or value
    # `datasets` can store a list of messages as one list for each key.
    if isinstance(value, dict) and value and all(isinstance(inner, list) for inner in value.values()):
        value = [dict(zip(value, message, strict=True)) for message in zip(*value.values(), strict=False)]
    if not isinstance(value, list) or not all(isinstance(message, dict) for message in value):
        return []
    messages = [{key.lower(): inner for key, inner in message.items()} for message in value]
    # The Cauldron's layout has a question and its reply in each entry.
    if all({"user", "assistant"} <= message.keys() for message in messages):
        return [{"role": role, "content": pair[role]} for pair in messages for role in ("user", "assistant")]
    return messages if any(map(_speaker, messages)) else []


def _first(entry: dict[str, Any], keys: Sequence[str]) -> Any:
    return next((entry[key] for key in keys if not is_blank(entry.get(key))), None)


def _speaker(message: dict[str, Any]) -> str | None:
    return _SPEAKERS.get(str(_first(message, _SPEAKER_KEYS)).strip().lower())


def _exchanges(row: Row, key: str) -> list[dict[str, Any]]:
    """Return the cells that each question of a row's conversation adds to the row."""
    cell, images = row.cells.get(key), list[Any]()
    if isinstance(cell, str):
        as_text(cell, f"the column {key}")
    shared: dict[str, Any] = {}
    turns: list[dict[str, Any]] = []
    for message in _messages(cell):
        if not (speaker := _speaker(message)):
            raise BadCell(
                f"a message is from {_first(message, _SPEAKER_KEYS)!r:.40}. "
                "Keep only those of the system, the user and the assistant."
            )
        text = "\n".join(_parts(_first(message, _CONTENT_KEYS), images if speaker == "user" else []))
        if speaker == "system":
            shared["system_prompt"] = text
        elif speaker == "user":
            if not turns or "answer" in turns[-1]:
                turns.append({key: []})
            turns[-1][key].append(text)
        elif turns:
            turns[-1]["answer"] = stated_answer(text)
    if not turns:
        raise BadCell(f"the column {key} has no message from the user. Add one, or remove the row.")
    if len(turns) == 1 and not is_blank(row.cells.get("answer")):
        turns[0].pop("answer", None)
    questions = _placed([as_text("\n".join(turn[key]), "the question") for turn in turns])
    shared |= {"images": images} if images else {}
    return [shared | turn | {key: question} for turn, question in zip(turns, questions, strict=True)]


def _parts(content: Any, images: list[Any]) -> Iterator[str]:
    """Yield the texts of a message, with a placeholder for each image, which is added to `images`."""
    for part in content if isinstance(content, list) else [content]:
        if not isinstance(part, dict):
            text = as_text(part, "a message")
            images += _TAGGED_IMAGE.findall(text)
            yield _TAGGED_IMAGE.sub(_IMAGE, text)
        elif "image" in str(part.get("type") or [key for key in part if part[key]]) or _first(
            part, _FILE_KEYS
        ):
            image = part
            while isinstance(image, dict):
                image = _first(image, _IMAGE_KEYS)
            # A part without an image marks the place of one from the row's image column.
            images += [image.removeprefix("file://") if isinstance(image, str) else image] if image else []
            yield _IMAGE
        elif "text" in (str(part["type"]) if part.get("type") else part):
            yield as_text(part.get("text"), "a message")
        else:
            raise BadCell(
                f"a message has a part of type {part.get('type')!r:.40}. Keep only text and images."
            )


def _placed(questions: list[str]) -> list[str]:
    """Number the placeholders, or remove them if they only put all the images before or after the text."""
    bare = [_without_outer_images(question) for question in questions]
    if sum(_IMAGE in question for question in questions) < 2 and not any(_IMAGE in text for text in bare):
        return bare
    numbers = count(1)
    return [re.sub(_IMAGE, lambda _: f"<image {next(numbers)}>", question) for question in questions]


def _without_outer_images(question: str) -> str:
    lines = _LEADING_IMAGES.sub("", question, count=1).split("\n")
    while lines and not lines[-1].replace(_IMAGE, "").strip():
        lines.pop()
    return "\n".join(lines).strip()


def stated_answer(reply: str) -> str:
    """Return the answer in a reply such as `<think>...</think>The answer is **B**.`"""
    text = reply.rpartition("</think>")[2].rpartition("<answer>")[2].partition("</answer>")[0]
    text = text.replace("**", "").strip()
    lines = [line.strip() for line in text.split("\n")]
    # An explanation may come before a line that states the answer, or after a line that is only the answer.
    stated = [line[match.end() :] for line in lines if (match := _PREAMBLE.match(line))]
    if len(stated) == 1 and stated[0] and (len(lines) == 1 or as_letter(stated[0]) or label_of(stated[0])):
        return stated[0]
    lettered = [line for line in lines if as_letter(line) or label_of(line)]
    if not stated and lettered == lines[:1]:
        return lines[0]
    return text[match.end() :] if (match := _PREAMBLE.match(text)) else text
