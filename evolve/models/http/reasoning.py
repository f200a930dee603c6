"""Probing how a server's reasoning is switched on, and leaving room for reasoning that cannot be stopped."""

from dataclasses import replace
from typing import get_args

from evolve.errors import InputError
from evolve.models.http.capabilities import SIMULATOR_OWNER, Capabilities, CapabilityProbe, probe_call
from evolve.models.http.plain_call import LOW_EFFORTS
from evolve.models.http.request import Dialect, ReasoningMode, ReasoningSwitch
from evolve.models.types import ANSWER_TOKENS

# The tokens for an answer from a model that reasons first.
ROOM_TO_REASON = 2048


async def probe_reasoning(probe: CapabilityProbe, server: Capabilities) -> ReasoningMode:
    """Return the first switch after which the model reasons. Unknown ones are ignored or rejected."""
    if server.listing.owner in ("vllm", "llamacpp", SIMULATOR_OWNER) or server.dialect.mode == "token ids":
        return ReasoningMode()
    call, unswitched = replace(probe_call(think=True), max_tokens=ANSWER_TOKENS), ReasoningMode()
    for switch in get_args(ReasoningSwitch):
        for samples in False, True:
            tried = ReasoningMode(switch, hidden=True, samples=samples)
            if await probe.try_call(call, replace(server.dialect, reasoning=tried)) is None:
                continue
            if probe.reasoning == "shown":
                return replace(tried, hidden=False)
            if probe.reasoning == "hidden":
                # An effort says how long to reason, so it is better than the model's default.
                if switch != "template":
                    return tried
                unswitched = tried
            break
    return unswitched


async def with_room_to_reason(probe: CapabilityProbe, dialect: Dialect, answer_tokens: int) -> Dialect:
    """Return a dialect in which a model that cannot stop reasoning gets as far as its answer."""
    call = replace(probe_call(prefix="Answer:", letters=4), max_tokens=ANSWER_TOKENS)
    reply = await probe.try_call(call, dialect)
    if reply and (reply.logprobs or reply.spoken) and not probe.reasoning:
        return dialect
    roomy = replace(dialect, least_tokens=max(ROOM_TO_REASON, answer_tokens))
    efforts = [replace(roomy, extras={**roomy.extras, "reasoning_effort": effort}) for effort in LOW_EFFORTS]
    for variant in (*efforts, roomy):
        if (reply := await probe.try_call(call, variant)) and (reply.logprobs or reply.spoken):
            return variant
    if reply is None:
        # The server does not allow that many tokens.
        return dialect
    raise InputError(
        f"The model {dialect.model!r} reasons before it answers, and gave no answer to an easy question in "
        f"{roomy.least_tokens:,} tokens. Raise its `answer_tokens`, or switch reasoning off in `extra_body`."
    )
