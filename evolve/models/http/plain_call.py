"""Finding a form in which a server accepts a plain chat call. Hosted APIs reject some of the usual ones."""

import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace

from evolve.models.http.endpoint import RequestRejected
from evolve.models.http.request import REPLACEMENTS, Dialect

PlainCall = Callable[[Dialect], Awaitable[object]]

# The smallest `max_tokens` that OpenAI's reasoning models accept.
SHORT_REPLY = 16
# The values of `reasoning_effort` that switch thinking off, or keep it short.
LOW_EFFORTS = ("none", "minimal", "low")
TOO_FEW_TOKENS = re.compile(r"output limit was reached|max_\w{0,40}tokens.{0,80}(?:minimum|at least|>=)")


async def accepted_dialect(send: PlainCall, dialect: Dialect, answer_tokens: int) -> Dialect:
    """Return the first variant of a dialect in which a plain call is answered. Raises RequestRejected."""
    try:
        return await _without_rejected_fields(send, dialect)
    except RequestRejected as rejection:
        if rejection.status not in (400, 422):
            raise
    # GPT-5 and its kind reject a call whose reply does not fit, where other models cut the reply off.
    dialect = replace(dialect, least_tokens=SHORT_REPLY)
    try:
        return await _without_rejected_fields(send, dialect)
    except RequestRejected as rejection:
        if TOO_FEW_TOKENS.search(str(rejection)):
            quiet = [replace(dialect, extras={"reasoning_effort": effort}) for effort in LOW_EFFORTS]
            for variant in (*quiet, replace(dialect, least_tokens=answer_tokens)):
                with suppress(RequestRejected):
                    return await _without_rejected_fields(send, variant)
        raise


def likely_fix(rejection: RequestRejected, dialect: Dialect) -> str:
    """Return what to do about a server that accepts no form of a plain call."""
    message = str(rejection)
    if TOO_FEW_TOKENS.search(message):
        return "the model reasons before it answers, so raise its `answer_tokens`, for example to 2048"
    if any(name in message for name in dialect.extra_body):
        return "correct `extra_body`"
    if "temperature" in message:
        return "to accept answers that are random samples, set `extra_body: {temperature: null}`"
    return "check that `url` is an OpenAI-compatible server and that `model` is a chat model that it serves"


async def _without_rejected_fields(send: PlainCall, dialect: Dialect) -> Dialect:
    """Make a plain call, dropping each standard field that the server names when it rejects the call."""
    while True:
        try:
            await send(dialect)
        except RequestRejected as rejection:
            message = str(rejection)
            named = [name for name in REPLACEMENTS if name in message and name not in dialect.rejected]
            if rejection.status not in (400, 422) or not named or TOO_FEW_TOKENS.search(message):
                raise
            dialect = replace(dialect, rejected=dialect.rejected | {min(named, key=message.index)})
        else:
            return dialect
