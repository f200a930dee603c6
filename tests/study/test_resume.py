import errno
import json
import shutil

import pytest

from evolve import replay_study, study_status
from evolve.errors import InputError, RunError
from evolve.models.types import Reply
from evolve.records.jsonl import Appender, encode_line
from evolve.records.lease import leased
from evolve.study.results import rows_of

RUN = "runs/order_vote/seed-0"


def rewrite_line(path, number, change):
    lines = path.read_bytes().splitlines(keepends=True)
    lines[number] = change(lines[number])
    path.write_bytes(b"".join(lines))


def test_a_capped_study_goes_on_at_a_new_address_and_repeats_only_its_check_of_the_model(
    search, serve, tmp_path
):
    reference, first, second = serve(), serve(), serve()
    whole = search("whole", answerer=reference.settings)
    with pytest.raises(RunError, match="cap of 200"):
        search(answerer=first.settings, max_calls=200)
    assert (first.stats.answered, study_status(tmp_path / "out").runs[0].state) == (200, "stopped")
    assert search(answerer=second.settings).runs == whole.runs
    assert second.stats.answered == reference.stats.answered - 200
    assert study_status(tmp_path / "out").done


def test_a_finished_study_needs_no_server(search, serve):
    server = serve()
    before = rows_of(search(answerer=server.settings))
    server.outage = True
    assert rows_of(search(answerer=server.settings)) == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"search": {"islands": 4, "mini": 24}}, "search.islands was 3 and is now 4"),
        ({"protocol": "paper"}, "protocol was 'fast' and is now 'paper'"),
        ({"answerer": {"model": "other"}}, "answerer.model was 'simulated' and is now 'other'"),
        ({"images": {"quality": 60}}, "images.quality was 90 and is now 60"),
        ({"split": {"seed": 1}}, "split.seed was 0 and is now 1"),
        ({"strategies": [{"use": {"rule": "order_vote", "views": 3}}]}, "strategies.order_vote.views was 2"),
    ],
)
def test_changed_settings_are_refused_by_name(search, change, message):
    search(budgets=[0])
    with pytest.raises(InputError, match=message):
        search(**change)


def test_changed_data_or_split_is_refused_by_item(search, study_file, tmp_path):
    from evolve import make_split

    search(budgets=[0])
    make_split(study_file.data, tmp_path / "other.json", seed=5)
    with pytest.raises(InputError, match="the split moves items 's0-"):
        search(split="other.json")
    shutil.copy(tmp_path / "data/images/g0-1-0.png", tmp_path / "data/images/g0-0-0.png")
    study_file.data.write_text(study_file.data.read_text().replace("finding 9a", "finding nine"))
    for command in (search, lambda: replay_study(tmp_path / "out")):
        with pytest.raises(
            InputError, match=r"changed 'images' in items 's0-0'.*changed 'options' in items 's0-9'"
        ):
            command()


def test_a_study_that_never_began_may_be_corrected(search, serve):
    server = serve()
    with pytest.raises(InputError, match="simulated"):
        search(answerer=server.settings | {"model": "typo"})
    assert rows_of(search(answerer=server.settings, budgets=[0]))


def test_other_weights_behind_the_same_name_are_refused(search, serve):
    search(answerer=serve().settings, budgets=[0])
    with pytest.raises(InputError, match="not the model that this folder began with"):
        search(answerer=serve(landscape={"seed": 1}).settings)


def test_replay_does_not_confirm_a_run_that_never_began(search, serve, tmp_path):
    server = serve()
    search(answerer=server.settings, budgets=[0])
    with pytest.raises(InputError, match="not the model"):
        search(answerer=serve(landscape={"seed": 1}).settings, budgets=[0], seeds=[0, 1])
    assert (len(study_status(tmp_path / "out").runs), replay_study(tmp_path / "out").runs) == (2, 1)


def test_long_replies_in_text_are_held_to_their_openings(search, serve):
    def reasoner(opening, middle):
        reply = Reply(f"{opening} {'Let me look again. ' * 8}{middle} The answer is A.")
        return serve(lambda call: reply, logprobs=False).settings | {"answer_tokens": 200}

    search(answerer=reasoner("Well.", "It is round."), budgets=[0])
    with pytest.raises(InputError, match="not the model that this folder began with"):
        search(answerer=reasoner("Hello!", "It is round."), budgets=[3])
    assert search(answerer=reasoner("Well.", "It is oval."), budgets=[3]).runs[0].wave == 1


def test_a_folder_with_the_users_own_files_is_not_overwritten(search, study_file):
    before = study_file.data.read_bytes()
    with pytest.raises(InputError, match=r"items\.jsonl, which a study would overwrite"):
        search("data")
    assert study_file.data.read_bytes() == before


def test_a_second_writer_is_refused(search, tmp_path):
    with leased(tmp_path / "out" / RUN), pytest.raises(RunError, match="already writing"):
        search()


def test_a_lasting_outage_stops_the_run_and_scores_nothing(search, serve, tmp_path):
    server = serve()
    inner = server.answer

    def failing(call):
        server.outage = server.stats.answered > 100
        return inner(call)

    server.answer = failing
    with pytest.raises(RunError):
        search(answerer=server.settings | {"patience": 0.2})
    assert study_status(tmp_path / "out").runs[0].state == "failed"
    server.answer, server.outage = inner, False
    assert search(answerer=server.settings).runs == search("whole", answerer=server.settings).runs


@pytest.mark.parametrize("full_after", [1, 60, 300])
def test_a_full_disk_tears_a_line_and_changes_no_result(
    search, study_file, evolve_cli, monkeypatch, tmp_path, full_after
):
    whole, write, left = search("whole"), Appender.write, iter(range(full_after))

    def filling(self, line):
        if next(left, None) is not None:
            return write(self, line)
        self._file.write(line[:20])
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Appender, "write", filling)
        status, _, message = evolve_cli("run", study_file(), "--out", tmp_path / "out")
    assert (status, "fix the disk" in message) == (1, True)
    assert search().runs == whole.runs


@pytest.mark.parametrize(("file", "line"), [("journal.jsonl", 0), ("journal.jsonl", 2), ("calls.jsonl", 5)])
def test_a_corrupted_line_is_named_by_replay_and_repaired_by_run(search, file, line):
    whole = search()
    rewrite_line(whole.folder.path / RUN / file, line, lambda text: b"\0\0\0" + text[3:])
    with pytest.raises(RunError, match="damaged"):
        replay_study(whole.folder.path)
    assert search().runs == whole.runs
    assert replay_study(whole.folder.path).results == 1


def test_a_moved_folder_replays_without_its_data_and_checks_it_when_given(search, study_file, tmp_path):
    moved = shutil.move(search().folder.path, tmp_path / "data/images/elsewhere")
    assert not replay_study(moved).data_checked
    assert replay_study(moved, data=study_file.data).data_checked


def test_a_split_that_leaves_items_out_replays_without_the_data(search, tmp_path):
    ids = [[f"s0-{n}" for n in range(start, start + 24)] for start in (0, 24, 48)]
    (tmp_path / "part.json").write_text(
        json.dumps({"splits": dict(zip(("pool", "holdout", "test"), ids, strict=True))})
    )
    folder = search(split="part.json").folder.path
    shutil.rmtree(tmp_path / "data")
    assert replay_study(folder).results == 1


def test_replay_names_the_first_divergence(search):
    folder = search().folder.path
    results = (folder / "results.json").read_text()
    (folder / "results.json").write_text(results.replace('"search_calls": ', '"search_calls": 1'))
    with pytest.raises(RunError, match="order_vote, seed 0, budget 6, in search_calls"):
        replay_study(folder)

    def another_reply(line):
        logged = json.loads(line)
        del logged["crc"]
        return encode_line(logged | {"logprobs": logged["logprobs"][::-1]})

    rewrite_line(folder / RUN / "calls.jsonl", 1, another_reply)
    with pytest.raises(RunError, match=r"seed-0 diverges at wave 0, in candidates\[0\]"):
        replay_study(folder)


@pytest.mark.parametrize("copies", [0, 2])
def test_a_lost_or_doubled_wave_is_damage_and_is_repaired(search, copies):
    whole = search()
    rewrite_line(whole.folder.path / RUN / "journal.jsonl", 2, lambda line: line * copies)
    assert "damaged" in study_status(whole.folder.path).runs[0].error
    assert search().runs == whole.runs


def test_a_study_that_has_lost_its_replies_still_knows_its_model(search, serve):
    (search(answerer=serve().settings, budgets=[0]).folder.path / RUN / "calls.jsonl").unlink()
    with pytest.raises(InputError, match="not the model that this folder began with"):
        search(answerer=serve(weights=1).settings, budgets=[3])


def writer(serve, only=""):
    def answer(call):
        edit = f"<<<<<<< SEARCH\ninstructions: x\n=======\ninstructions: Idea {call.seed}.\n>>>>>>> REPLACE"
        return Reply(edit if only in call.messages[-1].parts[-1] else "no idea")

    return serve(answer, model="writer")


def test_a_models_logged_proposals_are_not_asked_for_again(search, serve):
    reference, proposer = writer(serve), writer(serve)
    whole = search("whole", proposer=reference.settings)
    # The start takes 96 calls, with and without its images, so the cap falls within the first race.
    with pytest.raises(RunError, match="cap of 108"):
        search(proposer=proposer.settings, max_calls=108)
    assert proposer.stats.answered == 3
    assert search(proposer=proposer.settings).runs == whole.runs
    assert proposer.stats.answered == reference.stats.answered == 6


def test_a_run_with_no_valid_proposal_does_not_withhold_the_others_results(search, serve, tmp_path):
    proposer = writer(serve, only="rule: order_vote").settings
    with pytest.raises(RunError, match=r"fixed/seed-0: all 3 proposals were invalid.*results\.json"):
        search(proposer=proposer, strategies=["fixed", "order_vote"], budgets=[3])
    rows = json.loads((tmp_path / "out/results.json").read_text())["runs"]
    assert [row["strategy"] for row in rows] == ["order_vote"]
