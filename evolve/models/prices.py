"""What a model's new, cached and generated tokens cost, and how many of each some calls take."""

from collections.abc import Collection
from typing import Annotated, Any, NamedTuple

from pydantic import Discriminator, Field, Tag

from evolve.config.schema import Settings
from evolve.data.images.picture import Picture
from evolve.models.types import Call, Reply

# For estimates, where no reply gives the count.
CHARACTERS_PER_TOKEN, PICTURE_TOKENS = 4, 256


class Tokens(NamedTuple):
    """Numbers of tokens, by their price."""

    new: float = 0
    cached: float = 0
    generated: float = 0


class Ratios(NamedTuple):
    """What a cached and a generated token cost, as multiples of a new one. The defaults are not measured."""

    cached: float = 0.25
    generated: float = 4.0

    def prices(self, new: float) -> "TokenPrices":
        return TokenPrices(new=new, cached=new * self.cached, generated=new * self.generated)


class TokenPrices(Settings):
    """What a million tokens cost, in any one currency."""

    new: float = Field(ge=0)
    """Tokens of a prompt, images included."""
    cached: float | None = Field(None, ge=0)
    """Tokens of a prompt that the server has cached. Left out: the same as `new`."""
    generated: float = Field(ge=0)
    """Tokens of a reply, thinking included."""

    def money(self, tokens: Tokens) -> float:
        return priced(self, tokens) / 1e6


Price = Annotated[
    Annotated[float, Field(gt=0), Tag("number")] | Annotated[TokenPrices, Tag("prices")],
    Discriminator(lambda given: "prices" if _has_keys(given) else "number"),
]


def _has_keys(given: Any) -> bool:
    return isinstance(given, dict | TokenPrices)


def new_price(price: float | TokenPrices) -> float:
    return price.new if isinstance(price, TokenPrices) else price


def priced(price: float | TokenPrices, tokens: Tokens) -> float:
    """Return the tokens weighted by their prices. A number is the price of a new token."""
    if not isinstance(price, TokenPrices):
        ratios = Ratios()
        return price * (tokens.new + ratios.cached * tokens.cached + ratios.generated * tokens.generated)
    cached = price.new if price.cached is None else price.cached
    return price.new * tokens.new + cached * tokens.cached + price.generated * tokens.generated


def billed(reply: Reply) -> Tokens:
    """Return a reply's tokens as the server counted them."""
    cached = min(reply.cached_tokens or 0, reply.prompt_tokens)
    return Tokens(reply.prompt_tokens - cached, cached + reply.repeated_tokens, reply.completion_tokens)


def estimated_prompt(call: Call, picture_tokens: int = PICTURE_TOKENS) -> float:
    """Return about how many tokens a call's prompt has."""
    parts = [*_parts(call), call.prefix, *call.continuations]
    return sum(_size(part, picture_tokens) for part in parts)


def counted_tokens(call: Call, reply: Reply) -> tuple[int, int]:
    """Return a call's prompt and generated tokens, or estimates if the server gave no count."""
    if reply.prompt_tokens:
        return reply.prompt_tokens, reply.completion_tokens
    return int(estimated_prompt(call)), len(reply.text) // CHARACTERS_PER_TOKEN


def tokens_alone(calls: Collection[tuple[Call, Reply]]) -> Tokens:
    """Return the tokens that some distinct calls would take on a server that has answered no others.

    The beginning that a prompt shares with another counts as cached. The server's own count of cached tokens
    is not used, because it depends on timing, and on what else was asked before.
    """
    counts = [counted_tokens(call, reply) for call, reply in calls]
    cached = 0.0
    if len(calls) > 1:
        # A server scores a continuation without its cache.
        sharing = [(c, count[0]) for (c, _), count in zip(calls, counts, strict=True) if not c.continuations]
        cached = _shared_share([call for call, _ in sharing]) * sum(prompt for _, prompt in sharing)
    return Tokens(sum(prompt for prompt, _ in counts) - cached, cached, sum(count[1] for count in counts))


def _shared_share(calls: Collection[Call]) -> float:
    """Return the share of the prompts that repeats the first parts of another. Their order has no effect."""
    beginnings: dict[tuple[int, str], int] = {}
    whole = distinct = 0.0
    for call in calls:
        node = 0
        for part in _parts(call):
            step, size = (node, part if isinstance(part, str) else part.digest), _size(part, PICTURE_TOKENS)
            whole, distinct = whole + size, distinct + size * (step not in beginnings)
            node = beginnings.setdefault(step, len(beginnings) + 1)
    return 1 - distinct / whole if whole else 0.0


def _parts(call: Call) -> list[str | Picture]:
    return [*(part for message in call.messages for part in message.parts), call.thought]


def _size(part: str | Picture, picture_tokens: int) -> float:
    return len(part) / CHARACTERS_PER_TOKEN if isinstance(part, str) else picture_tokens
