from itertools import permutations

import pytest

from evolve.data.images.picture import Picture
from evolve.models.prices import TokenPrices, Tokens, billed, priced, tokens_alone
from evolve.models.settings import ModelSettings
from evolve.models.types import Call, Message, Reply


def asked(picture, text, cached=None, **keys):
    call = Call((Message("user", (Picture(picture, b""), text)),), **keys)
    return call, Reply("A", None, 1000, 10, cached)


def test_a_number_is_the_price_of_a_new_token_and_money_has_three_prices():
    tokens = Tokens(100, 40, 10)
    assert priced(ModelSettings(model="m", price="3").price, tokens) == 3 * (100 + 10 + 40)
    assert priced(TokenPrices(new=2, cached=0.5, generated=8), tokens) == 200 + 20 + 80
    assert TokenPrices(new=2, generated=8).money(billed(Reply("", None, 140, 10, 40))) == 360 / 1e6


def test_a_reading_is_not_cheaper_for_what_the_server_had_cached():
    assert (
        tokens_alone([asked("a", "Why?", cached=990)]) == tokens_alone([asked("a", "Why?")]) == (1000, 0, 10)
    )


def test_the_images_that_a_readings_calls_share_count_as_cached_in_any_order():
    calls = [asked("a", "x" * 1024), asked("a", "y" * 1024), asked("b", "x" * 1024)]
    [tokens] = {tokens_alone(each) for each in permutations(calls)}
    assert tokens == pytest.approx((2500, 500, 30))


def test_continuations_use_no_cache():
    assert tokens_alone([asked("a", "Why?", continuations=(text,)) for text in "xy"]).cached == 0
