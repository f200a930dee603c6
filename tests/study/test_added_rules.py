"""Studies of rules that another package adds, or that a later release changes."""

from typing import ClassVar, Literal

import pytest

from evolve import Block, Decision, estimate_study, evaluate, make_split, replay_study, show
from evolve.errors import InputError
from evolve.models.types import Reply
from evolve.rules.order_vote import OrderVote
from evolve.rules.registry import load_strategy
from evolve.study.results import rows_of

WORDING = {key: value for key, value in load_strategy("fixed").plain().items() if key != "rule"}


class CommonestLetter(Block):
    """Always the letter that is most often gold on the items that it was fitted on."""

    frozen_keys: ClassVar[tuple[str, ...]] = (*Block.frozen_keys, "golds", "groups")

    rule: Literal["commonest"]
    golds: tuple[int, ...] = ()
    groups: tuple[str, ...] = ()

    @property
    def needs_fit(self):
        return not self.golds

    async def fit(self, training, ask):
        async def read(example):
            return example.gold, example.group

        golds, groups = zip(*await training.map(read), strict=True)
        return self.model_copy(update={"golds": golds, "groups": groups})

    def unfitted(self):
        return self.model_copy(update={"golds": (), "groups": ()})

    async def decide(self, question, ask):
        return Decision(max(self.golds, key=self.golds.count))


def test_a_study_fits_an_added_rule_on_its_mini_and_eval_does_the_same(
    search, study_file, install_rule, tmp_path
):
    install_rule("commonest", CommonestLetter)
    start = CommonestLetter(rule="commonest", **WORDING)
    keys = {"strategies": [{"use": start.plain()}], "protocol": "paper", "budgets": [3]}
    assert estimate_study(study_file(**keys), tmp_path / "out").calls > 0
    study = search(**keys)
    fitted, [row] = study.runs[0].candidates[0], rows_of(study)
    mini = [study.items[outcome.id] for outcome in fitted.outcomes]
    assert (len(mini), {item.part for item in mini}) == (24, {"pool"})
    assert fitted.block["golds"] == ["ABCD".index(item.answer) for item in mini]
    assert fitted.block["groups"] == [item.group for item in mini]
    assert replay_study(study.folder.path).results == 1
    result = evaluate(start, study_file.data, tmp_path / "eval", "simulated", split=study.folder.split_file)
    assert (result.strategy, result.accuracy) == (fitted.hash, row.start_test)


def test_eval_fits_only_a_strategy_that_needs_it_and_only_on_a_pool(study_file, tmp_path):
    start, arguments = (
        CommonestLetter(rule="commonest", **WORDING),
        (study_file.data, tmp_path / "out", "simulated"),
    )
    with pytest.raises(InputError, match=r"commonest strategy has something to learn.*--split"):
        evaluate(start, *arguments)
    fitted = start.model_copy(update={"golds": (2,)})
    assert evaluate(fitted, *arguments).accuracy == 0.25
    make_split(study_file.data, tmp_path / "split.json")
    assert evaluate(fitted, *arguments, split=tmp_path / "split.json").strategy == fitted.hash()


class OneCall(Block):
    """One call, like `fixed`."""

    async def decide(self, question, ask):
        view = await show(self, question, ask, tuple(range(len(question.options))), self.instructions)
        return Decision(view.choice, (view,))


@pytest.mark.parametrize("own_fit", [False, True])
def test_a_rule_that_waits_for_the_removed_letter_prior_is_refused(study_file, tmp_path, own_fit):
    class WithPrior(OneCall):
        frozen_keys: ClassVar[tuple[str, ...]] = (*Block.frozen_keys, "prior")
        prior: tuple[float, ...] = ()

        @property
        def needs_letter_prior(self):
            return not self.prior

        def with_letter_prior(self, prior):
            return self.model_copy(update={"prior": prior})

    class WithBoth(WithPrior):
        needs_fit: ClassVar[bool] = False

    start = (WithBoth if own_fit else WithPrior)(rule="with_prior", **WORDING)
    with pytest.raises(InputError, match=r"'with_prior' has `needs_letter_prior`.*`needs_fit` and `fit`"):
        evaluate(start, study_file.data, tmp_path / "out", "simulated")
    fitted = start.with_letter_prior((0, 0, 0, 0))
    assert evaluate(fitted, study_file.data, tmp_path / "out", "simulated").unanswered == 0


def edit(text):
    return Reply(f"<<<<<<< SEARCH\ninstructions: x\n=======\ninstructions: {text}\n>>>>>>> REPLACE")


def test_a_proposal_that_overflows_while_it_is_fitted_is_a_failed_attempt(search, serve, install_rule):
    class Rehearsing(OneCall):
        needs_fit: ClassVar[bool] = True

        async def fit(self, training, ask):
            await training.map(lambda example: self.decide(example.question, ask))
            return self

    def propose(call):
        retry = "could not be used" in call.messages[-1].parts[-1]
        return edit(f"Idea {call.seed}." + ("" if retry else " Look." * 500))

    install_rule("rehearsing", Rehearsing)
    study = search(
        strategies=[{"use": WORDING | {"rule": "rehearsing"}}],
        answerer=serve(max_context=400).settings,
        proposer=serve(propose, model="writer").settings,
        budgets=[3],
    )
    for child in study.runs[0].candidates[1:]:
        first, second = child.attempts
        assert ("context" in first.error, second.error) == (True, None)
    assert replay_study(study.folder.path).results == 1


@pytest.mark.parametrize("language_model", [False, True])
def test_a_study_is_verified_and_extends_after_its_rule_gains_an_optional_frozen_key(
    search, serve, install_rule, language_model
):
    class Later(OrderVote):
        __doc__ = OrderVote.__doc__
        frozen_keys: ClassVar[tuple[str, ...]] = (*OrderVote.frozen_keys, "max_side")
        max_side: int | None = None

    keys = (
        {"proposer": serve(lambda call: edit(f"Idea {call.seed}."), model="writer").settings}
        if language_model
        else {}
    )
    study, whole = search(budgets=[6], **keys), search("whole", budgets=[6, 9], **keys)
    install_rule("order_vote", Later)
    before = replay_study(study.folder.path)
    assert (before.search_repeated, before.results) == (False, 1)
    assert rows_of(search(budgets=[6, 9], **keys))[0] == rows_of(whole)[0]
    assert replay_study(study.folder.path).results == 2
