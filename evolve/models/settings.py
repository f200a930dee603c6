"""Which model to use, and where it is."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, Self
from urllib.parse import urlsplit

import orjson
from pydantic import Field, JsonValue, field_validator

from evolve.config.schema import Settings
from evolve.errors import InputError
from evolve.models.prices import Price
from evolve.models.serve_settings import Serving
from evolve.models.simulated.landscape import Landscape
from evolve.models.tuned import tuned_revision
from evolve.models.types import ANSWER_TOKENS

SIMULATED = "simulated"
_EXAMPLE = "http://127.0.0.1:8000/v1"
# The models that have a key of their own in a study file.
ROLES = ("answerer", "proposer")
_WEIGHTS = {"model", "revision", "dtype", "processor", "landscape"}
# Request fields that differ from call to call, or on which the reading of a reply depends.
_OWN_FIELDS = {
    *(
        "model",
        "messages",
        "stream",
        "n",
        "echo",
        "max_tokens",
        "max_completion_tokens",
        "temperature",
        "seed",
    ),
    *("logprobs", "top_logprobs", "logprob_token_ids", "prompt_logprobs", "return_tokens_as_token_ids"),
    *("continue_final_message", "add_generation_prompt", "response_format"),
}


class ModelSettings(Settings):
    """One model: its name, where it runs, and how it is loaded."""

    model: str = Field(min_length=1)
    """The served name, a hub id or a folder. `simulated` is the simulator."""
    url: tuple[str, ...] = Field((), repr=False)
    """An OpenAI-compatible server, or a list of replicas. Left out, the model runs in process."""
    revision: str | None = None
    """The weights' revision, part of every call's key. A folder from `describe train` sets its own."""
    concurrency: int | None = Field(None, ge=1)
    """Most requests in flight (in process: the batch size). Left out, it adapts."""
    api_key_env: str = "EVOLVE_API_KEY"
    """The environment variable that holds the server's key."""
    timeout: float = Field(600, gt=0)
    """Seconds to wait for one reply."""
    patience: float = Field(600, ge=0)
    """Seconds to wait out a failing server before the run stops, resumably."""
    answer_tokens: int = Field(ANSWER_TOKENS, ge=ANSWER_TOKENS)
    """Where a server answers in text: the most tokens for an answer. Raise it if the model reasons first."""
    extra_body: dict[str, JsonValue] = Field(default_factory=dict)
    """Further fields for every request to a server. `null` leaves a field out. Part of every call's key."""
    substitute: bool = False
    """Run an exported strategy with this model, although its study selected it with another."""
    device: str = "auto"
    """In process: `auto`, `cpu`, `cuda`, `cuda:1`."""
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    """In process or with `serve`. In process, `auto` is float32 on a CPU and the weights' type on a GPU."""
    processor: dict[str, Any] = Field(default_factory=dict)
    """In process or with `serve`: settings for the model's image processor."""
    price: Price = 1
    """What a million tokens cost in money, or one number: a new token's cost relative to other models'."""
    serve: Serving | None = None
    """Start vLLM for this model, with these settings."""
    landscape: Landscape | None = None
    """The simulator's ground truth, with `model: simulated` and no `url`."""

    @field_validator("url", mode="before")
    @classmethod
    def _one_or_many(cls, given: Any) -> Any:
        urls = () if given is None else (given,) if isinstance(given, str) else given
        # Pydantic's own message would quote the value, and so any password in it.
        if not isinstance(urls, list | tuple | set) or not all(isinstance(url, str) for url in urls):
            raise ValueError(f"expected an address or a list of addresses, such as {_EXAMPLE}")
        return urls

    @field_validator("serve", mode="before")
    @classmethod
    def _bare_heading(cls, given: Any) -> Any:
        if given is None:
            raise ValueError("it is empty; write `serve: true` to start vLLM, or delete the line")
        return given

    @field_validator("url")
    @classmethod
    def _web_addresses(cls, urls: tuple[str, ...]) -> tuple[str, ...]:
        for url in urls:
            if not _is_web_address(url):
                escape = ", and percent-encode any / ? # [ ] in the password" if "@" in url else ""
                raise ValueError(f"{_masked(url)!r} is not a web address; write it like {_EXAMPLE}{escape}")
        return urls

    @field_validator("model")
    @classmethod
    def _not_an_address(cls, name: str) -> str:
        # A model's name is printed and stored.
        if re.match(r"\s*https?://[^/]*@", name, re.I):
            raise ValueError(f"{_masked(name)!r} is an address; give it as `url`, and the model's name here")
        return name

    @field_validator("extra_body")
    @classmethod
    def _further_fields(cls, fields: dict[str, JsonValue]) -> dict[str, JsonValue]:
        for name in sorted(fields.keys() & _OWN_FIELDS):
            if fields[name] is not None or name not in ("temperature", "seed"):
                raise ValueError(f"{name!r} is set for each call and cannot be changed here; delete it")
        try:
            orjson.dumps(fields)
        except orjson.JSONEncodeError as error:
            raise ValueError(f"it cannot be sent as JSON ({error})") from None
        return fields

    def located(self, base: Path) -> Self:
        """Return the settings for loading a model whose name may be a folder under `base`."""
        folder = base / Path(self.model).expanduser()
        return self.model_copy(update={"model": str(folder)}) if not self.url and folder.is_dir() else self

    def identified(self, base: Path = Path()) -> Self:
        """Return the settings. For a model from `describe train`, `revision` is a digest of its weights."""
        revision = tuned_revision(base / Path(self.model).expanduser())
        return self.model_copy(update={"revision": revision}) if revision else self

    def weights(self) -> dict[str, Any]:
        """Return the settings that decide what is loaded. Models that agree in them can share a server."""
        return self.model_dump(mode="json", include=_WEIGHTS, exclude_defaults=True)

    def identity(self) -> dict[str, Any]:
        """Return the settings that decide a reply, which go into call keys. The address is not one."""
        names = _WEIGHTS | {"answer_tokens", "extra_body"}
        return self.model_dump(mode="json", include=names, exclude_defaults=True)


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        has_port = parts.port is not None
    except ValueError:
        return False
    # In http://me:12/34@host the password ends the address early, and messages would show it as a port.
    cut_short = has_port and re.match(r"[^=]*(?<!/)@|/@[^/]*[.:]", url.partition(parts.netloc)[2])
    return parts.scheme in ("http", "https") and bool(parts.hostname) and not cut_short


def _masked(url: str) -> str:
    """Return a possibly malformed address without what may be a user, a password or a query."""
    if "@" in url and "=" not in url.partition("?")[2].partition("@")[0]:
        return "***@" + url.rpartition("@")[2].partition("?")[0]
    # A port that is not a number is a password whose end was cut off, as by a YAML comment.
    return "***" if "@" in url else re.sub(r"(?<=\w):(?!//|\d*(?:/|$)).*", ":***", url.partition("?")[0])


def check_model_names(names: Iterable[str]) -> None:
    """Raise a ValueError unless each name can stand for a further model."""
    for name in names:
        if name in ROLES or not re.fullmatch(r"\w[\w.-]{0,39}", name):
            raise ValueError(
                f"{name!r} cannot name a further model; use one word, other than {' or '.join(ROLES)}"
            )


def told_apart(answerer: ModelSettings, further: Mapping[str, ModelSettings]) -> dict[str, ModelSettings]:
    """Return further models with identities of their own, so that none gets another's logged replies.

    Two servers may give one name to different weights. The later one's `revision` then holds its role.
    """
    models = {"answerer": answerer}
    for role, model in further.items():
        same = (r for r, m in models.items() if m.identity() == model.identity() and {*m.url} != {*model.url})
        if (namesake := next(same, None)) and not model.url:
            raise InputError(
                f"`{namesake}` and `{role}` are both called {model.model!r}, and only the first has a `url`, "
                f"so they may be different weights. Give `{namesake}` a `revision`, which may be any text."
            )
        revision = f"{model.revision or ''} as {role}".strip()
        models[role] = model.model_copy(update={"revision": revision}) if namesake else model
    return {role: models[role] for role in further}


def model_settings(given: str | Mapping[str, Any] | ModelSettings, where: str) -> ModelSettings:
    """Return a model's settings from a mapping, or from a name, which stands for `{model: name}`."""
    return ModelSettings.parse({"model": given} if isinstance(given, str) else given, where).identified()
