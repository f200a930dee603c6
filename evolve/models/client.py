"""Asking a model through a call log, and adding up what the calls cost."""

from collections.abc import Mapping

from evolve.errors import InputError
from evolve.models.cache import CachedModel
from evolve.models.calllog import CallLog, read_reply
from evolve.models.parsing.choice import is_follow_up
from evolve.models.prices import TokenPrices, billed
from evolve.models.types import Call, Reply
from evolve.records.events import Usage


class ModelClient:
    """Asks a model through one call log, and tracks the usage of the distinct calls.

    A call whose key is in `counted` is not counted again; new keys are added to that set.
    `others` are the models that `Call.model` may name.
    """

    def __init__(
        self,
        model: CachedModel,
        log: CallLog,
        counted: set[str] | None = None,
        others: Mapping[str, CachedModel] | None = None,
    ) -> None:
        self.model, self.log = model, log
        # The keys of the calls that this client counted.
        self.keys: list[str] = []
        self._others = others or {}
        self._counted = set() if counted is None else counted
        self._prompt = self._completion = self._cached = self._reported = self._repeated = 0
        self._follow_ups = 0
        self._seconds = self._money = 0.0

    def model_for(self, call: Call) -> CachedModel:
        if call.model is None:
            return self.model
        if call.model not in self._others:
            raise InputError(
                f"There is no model called {call.model!r}. Add it under `models` in the study file, "
                "or with --models."
            )
        return self._others[call.model]

    async def ask(self, call: Call) -> Reply:
        model = self.model_for(call)
        key = call.key(model.identity)
        # The reply is read back from its log line, so that a replay sees exactly the same numbers.
        reply, seconds = read_reply(await model.line(call, key, self.log), self.log.reader)
        if key not in self._counted:
            self._counted.add(key)
            self.keys.append(key)
            self._prompt += reply.prompt_tokens
            self._completion += reply.completion_tokens
            self._repeated += reply.repeated_tokens
            self._seconds += seconds
            self._follow_ups += is_follow_up(call)
            if isinstance(price := model.settings.price, TokenPrices):
                self._money += price.money(billed(reply))
            if reply.cached_tokens is not None:
                self._cached += reply.cached_tokens
                self._reported += reply.prompt_tokens
        return reply

    @property
    def usage(self) -> Usage:
        tokens = self._prompt, self._completion, self._cached, self._reported
        seconds, money = round(self._seconds, 3), round(self._money, 12)
        return Usage(len(self.keys), *tokens, seconds, self._follow_ups, money, self._repeated)
