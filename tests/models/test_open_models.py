import asyncio

import pytest

from evolve.errors import ContextOverflow, InputError
from evolve.models import open as opening
from evolve.models.cache import CapReached
from evolve.models.calllog import CallLog
from evolve.models.open import open_models
from evolve.models.settings import ModelSettings
from evolve.models.types import Call, Message, Reply

LOCAL, OTHER = ModelSettings(model="local"), ModelSettings(model="other")
# Its backend is replaced below, so nothing connects to this address.
SERVED = ModelSettings(model="served", url="http://127.0.0.1:1/v1")


@pytest.fixture(autouse=True)
def events(monkeypatch):
    """What happens to the backends, in order. Each replies with its own name and the prompt."""
    events = []

    class Backend:
        simulated = False

        def __init__(self, settings, oracle):
            self.name = settings.model

        async def start(self):
            events.append(f"start {self.name}")
            if self.name == "broken":
                raise InputError("no such model")

        async def complete(self, call):
            [text] = call.messages[0].parts
            events.append(f"ask {self.name} {text}")
            if text == "long":
                raise ContextOverflow("too long")
            return Reply(f"{self.name} {text}")

        async def close(self):
            events.append(f"close {self.name}")

    monkeypatch.setattr(opening, "make_backend", Backend)
    return events


def ask(wanted, *questions, log=None, model=None, **keys):
    """Open the models and ask each (role, text). Return the replies, and the count of answered calls."""

    async def work():
        async with open_models(wanted, **keys) as models:
            replies = [
                await models.client(role, log or CallLog()).ask(
                    Call((Message("user", (text,)),), model=model)
                )
                for role, text in questions
            ]
            return [reply.text for reply in replies], models.answered

    return asyncio.run(work())


def test_servers_start_before_weights_and_equal_settings_start_once(events):
    ask({"answerer": LOCAL, "proposer": LOCAL, "second": SERVED})
    assert events == ["start served", "start local", "close local", "close served"]


def test_a_failed_start_closes_what_was_opened(events):
    with pytest.raises(InputError, match="no such model"):
        ask({"answerer": LOCAL, "proposer": ModelSettings(model="broken"), "second": OTHER})
    assert events == ["start local", "start broken", "close broken", "close local"]


def test_roles_with_equal_settings_share_replies_and_other_models_do_not():
    roles = {"answerer": LOCAL, "twin": LOCAL, "second": OTHER}
    assert ask(roles, *((role, "a") for role in roles)) == (["local a", "local a", "other a"], 2)


@pytest.mark.parametrize("roles", [("answerer", "proposer"), ("proposer", "answerer")])
def test_the_proposer_is_neither_capped_nor_counted_even_on_the_answerers_model(events, roles):
    wanted, questions = dict.fromkeys(roles, LOCAL), [("proposer", "a"), ("proposer", "b"), ("answerer", "c")]
    assert ask(wanted, *questions, max_calls=1) == (["local a", "local b", "local c"], 1)
    with pytest.raises(CapReached):
        ask(wanted, *questions, ("answerer", "d"), max_calls=1)
    assert events[-2:] == ["ask local c", "close local"]


def test_a_cap_below_one_is_refused_before_anything_starts(events):
    with pytest.raises(InputError, match="1 or more"):
        ask({"answerer": LOCAL}, max_calls=0)
    assert events == []


def test_known_replies_are_reused_and_copied_but_a_known_overflow_is_asked_again(events):
    earlier, own, wanted = CallLog(), CallLog(), {"answerer": LOCAL}
    with pytest.raises(ContextOverflow):
        ask(wanted, ("answerer", "a"), ("answerer", "long"), log=earlier)
    events.clear()
    with pytest.raises(ContextOverflow):
        ask(wanted, ("answerer", "a"), ("answerer", "long"), log=own, known=[earlier])
    assert (events, own.lines) == (["start local", "ask local long", "close local"], earlier.lines)


def test_a_call_may_name_another_model_but_not_the_proposer():
    wanted = {"answerer": LOCAL, "proposer": SERVED, "second": OTHER}
    assert ask(wanted, ("answerer", "a"), model="second") == (["other a"], 1)
    with pytest.raises(InputError, match="no model called 'proposer'"):
        ask(wanted, ("answerer", "a"), model="proposer")


def test_a_name_is_a_folder_under_the_base_if_there_is_one(events, tmp_path):
    (tmp_path / "local").mkdir()
    ask({"answerer": LOCAL, "second": OTHER}, base=tmp_path)
    assert events[:2] == [f"start {tmp_path / 'local'}", "start other"]
