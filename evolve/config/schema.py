"""The base class of all settings that users write in YAML, and the wording of validation errors."""

import re
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from types import NoneType, UnionType
from typing import Any, Literal, Self, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from evolve.errors import InputError


class Settings(BaseModel):
    """An immutable group of settings that rejects unknown keys.

    Each field's docstring becomes its entry in the generated reference page.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True, allow_inf_nan=False)

    @staticmethod
    def plain_keys(given: Mapping[Any, Any]) -> dict[str, Any]:
        """Return the mapping with its keys spelled as field names, so `Tie-Break` becomes `tie_break`."""
        values: dict[str, Any] = {}
        for key, value in given.items():
            name = str(key).strip().lower().replace("-", "_").replace(" ", "_")
            if name in values:
                raise ValueError(f"the key {name!r} is given twice; keep one")
            values[name] = value
        return values

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, raw: Any) -> Any:
        if not isinstance(raw, Mapping):
            return raw
        values = cls.plain_keys(raw)
        for name, value in values.items():
            if name not in cls.model_fields:
                similar = get_close_matches(name, list(cls.model_fields), n=1)
                fix = (
                    f"did you mean {similar[0]!r}?"
                    if similar
                    else f"the keys are {', '.join(cls.model_fields)}"
                )
                # With no space after its colon, `url:http://...` is one key.
                shown = _shown(name) if "://" in str(name) else repr(name)
                raise ValueError(f"unknown key {shown}; {fix}")
            annotation = cls.model_fields[name].annotation
            if get_origin(annotation) is UnionType and get_args(annotation)[1:] == (NoneType,):
                annotation = get_args(annotation)[0]
            if (
                get_origin(annotation) is Literal
                and isinstance(value, str)
                and value not in get_args(annotation)
            ):
                values[name] = value.lower() if value.lower() in get_args(annotation) else value
            elif (
                get_origin(annotation) is tuple
                and get_args(annotation)[-1] is ...
                and isinstance(value, str | int | float)
            ):
                # Accept a single value for a list, such as `seeds: 0` for `seeds: [0]`.
                values[name] = [value]
        return values

    @classmethod
    def parse(cls, given: object, where: str) -> Self:
        """Validate `given`, or raise an InputError that names `where`, each bad key and the cause."""
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            raise InputError(f"{where}: {explain(error)}") from None


def explain(error: ValidationError) -> str:
    """Return a validation error as one line that names each bad key and the cause."""
    problems = []
    for problem in error.errors():
        key = ".".join(str(step) for step in problem["loc"])
        if problem["type"] == "missing":
            problems.append(f"the key {key!r} is missing; add it")
            continue
        if problem["type"] == "value_error":
            cause = problem["msg"].removeprefix("Value error, ")
        elif problem["type"] == "model_type":
            cause = f"expected `key: value` lines, found {_shown(problem['input'])}"
        else:
            cause = f"{problem['msg']}, found {_shown(problem['input'])}"
        problems.append(f"{key}: {cause}" if key else cause)
    return "; ".join(problems)


def huge_numbers(value: object, key: str = "") -> Iterator[str]:
    """Yield the key of each whole number in plain values that does not fit the records' 64 bits."""
    if isinstance(value, dict | list):
        for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from huge_numbers(inner, f"{key}.{step}" if key else str(step))
    elif isinstance(value, int) and not -(2**63) <= value < 2**64:
        yield key


def _shown(value: object) -> str:
    """Return the start of a misplaced value, without the password or query of any address in it."""
    text = re.sub(r"[^\s'\"]*:\S*@", "***@", repr(value)[:300])
    return re.sub(r"(https?://[^\s?]*\?)[^\s'\"]+", r"\1***", text)[:80]
