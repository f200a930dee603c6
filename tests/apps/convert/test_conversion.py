import json
import shutil
from base64 import b64encode
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from evolve import InputError, RunError, convert_questions, read_items


def rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture
def model(server):
    return {"model": "writer", "url": server.url}


def test_the_command_writes_a_file_that_the_other_commands_take(evolve_cli, server, questions, tmp_path):
    answers = [*(f"organ {number}" for number in range(8)), "Yes", "yes", "yes", "No"]
    data, out = questions(*answers), tmp_path / "out/mc.jsonl"
    status, result, progress = evolve_cli(
        "convert", data, "--out", out, "--model", "writer", "--url", server.url
    )
    assert (status, result["converted"], result["passed_through"], result["calls"]) == (0, 8, 4, 8 * 17)
    assert "convert: item 8/8" in progress and result["simulated"]
    items = read_items(out)
    assert [item.options[item.gold] for item in items] == [answer.lower() for answer in answers]
    assert [(i.id, i.group) for i in items] == [(f"{n:03}", f"{n // 2}.png") for n in range(12)]
    assert items[3].images[0].read() == (data.parent / "1.png").read_bytes()
    assert Counter(item.answer for item in items[:8]) == dict.fromkeys("ABCD", 2)
    assert Counter(item.answer for item in items[8:]) == dict.fromkeys("AB", 2)
    assert sorted(items[8].options) == ["no", "yes"]
    # All that a prompt could show.
    assert items[0].metadata == {"group": "0.png", "organ": "abdomen", "distractors": "model-written"}
    assert items[8].metadata == {"group": "4.png", "organ": "abdomen"}
    details = rows(out)[0]["answer_details"]
    assert (details["model"], details["method"], details["score"]) == ("writer", "agentic", 5)
    for one, kind in zip(details["distractors"], ("concept", "visual", "wording"), strict=True):
        assert (one["kind"], one["score"], one["model_written"]) == (kind, 5, True)
        assert items[0].options["ABCD".index(one["letter"])] == one["text"]
    assert evolve_cli("check", out)[0] == 0
    assert evolve_cli("split", out, "--out", tmp_path / "split.json")[0] == 0
    assert evolve_cli("eval", "fixed", "--data", out, "--out", tmp_path / "e", "--model", "simulated")[0] == 0


def test_a_stopped_run_resumes_with_no_call_repeated(script, server, model, questions, tmp_path):
    data, out = questions("liver", "spleen"), tmp_path / "mc.jsonl"
    for _ in range(2):
        with pytest.raises(RunError, match="cap of 13"):
            convert_questions(data, out, model, max_calls=13)
        assert not out.exists()
    assert convert_questions(data, out, model).new_calls == 2 * 17 - 26
    resumed = out.read_bytes()
    assert convert_questions(data, out, model).new_calls == 0
    assert (server.stats.answered, server.stats.duplicates) == (34, 0)
    convert_questions(data, tmp_path / "unbroken.jsonl", model)
    assert resumed == out.read_bytes() == (tmp_path / "unbroken.jsonl").read_bytes()


def test_writers_and_questions_are_asked_at_once(server, model, questions, tmp_path):
    server.latency = 0.05
    convert_questions(questions("liver", "spleen"), tmp_path / "mc.jsonl", model)
    assert server.stats.peak_in_flight > 5


def test_a_question_that_fails_is_set_aside_and_can_be_converted_again(script, model, questions, tmp_path):
    data, out = questions("liver", "yes"), tmp_path / "mc.jsonl"
    script.queued["evaluate"] = ["oops", script.verdicts("clearly wrong", "partly right", "clearly wrong")]
    result = convert_questions(data, out, model, rounds=0)
    assert (result.converted, result.passed_through, result.stopped_at) == (0, 1, {"evaluator": 1})
    [aside] = rows(result.set_aside_file)
    assert (aside["id"], aside["answer"], rows(out)[0]["id"]) == ("000", "liver", "001")
    assert "scored 3" in aside["reason"]
    assert [one["score"] for one in aside["answer_details"]["distractors"]] == [5, 3, 5]
    convert_questions(result.set_aside_file, tmp_path / "again.jsonl", model)
    assert read_items(tmp_path / "again.jsonl")[0].metadata.keys() == {"group", "organ", "distractors"}
    # More rounds cost a refinement and an evaluation; the malformed reply too is read from the log.
    result = convert_questions(data, out, model)
    assert (result.new_calls, result.refined, rows(result.set_aside_file)) == (2, 1, [])


@pytest.mark.parametrize("form", ["parquet", "tsv"])
def test_embedded_images_are_written_out_once(model, questions, tmp_path, form):
    picture = (questions("x").parent / "0.png").read_bytes()
    data = tmp_path / f"data/open.{form}"
    if form == "parquet":
        columns = {
            "question": ["What?", "Where?"],
            "answer": ["cyst", "left"],
            "image": [{"bytes": picture}] * 2,
        }
        pq.write_table(pa.table(columns), data)
    else:
        text = b64encode(picture).decode()
        data.write_text(f"index\tquestion\tanswer\timage\n1\tWhat?\tcyst\t{text}\n2\tWhere?\tleft\t1\n")
    convert_questions(data, tmp_path / "out/mc.jsonl", model, method="naive")
    shutil.rmtree(data.parent)
    moved = (tmp_path / "out").rename(tmp_path / "moved")
    first, second = read_items(moved / "mc.jsonl")
    assert first.images[0].read() == picture and first.group == second.group
    assert [path.suffix for path in (moved / "mc.images").iterdir()] == [".png"]


def test_questions_with_options_keep_them(model, tmp_path):
    data = tmp_path / "mixed.csv"
    data.write_text(
        "id,question,A,B,C,D,answer,distractors\n1,Which?,,x,y,All of the above,C,3\n2,What?,,,,,cyst,\n"
    )
    convert_questions(data, tmp_path / "mc.jsonl", model, method="naive")
    closed, converted = read_items(tmp_path / "mc.jsonl")
    assert (closed.letters, closed.options[closed.gold], closed.options[2]) == (
        "BCD",
        "y",
        "All of the above",
    )
    assert closed.metadata == {"group": "1", "source_distractors": "3"}
    assert sorted(converted.options) == ["air", "bone", "cyst", "fat"]


def test_the_seed_changes_the_order(model, questions, tmp_path):
    data, out, orders = questions(*(f"organ {number}" for number in range(8))), tmp_path / "mc.jsonl", []
    for seed in (0, 1, 0):
        convert_questions(data, out, model, method="naive", seed=seed)
        orders.append([row["answer"] for row in rows(out)])
    assert orders[0] == orders[2] != orders[1]


def test_bad_input_is_refused_before_any_call(server, model, questions, tmp_path):
    data, out, other = questions("liver"), tmp_path / "mc.jsonl", tmp_path / "other.jsonl"
    other.write_text('{"question": "What?", "answer": "cyst"}\n')
    refusals = {
        "is the data": lambda: convert_questions(other, other, model),
        "other.jsonl is not from an earlier convert": lambda: convert_questions(data, other, model),
        "ending in .jsonl": lambda: convert_questions(data, tmp_path / "mc.csv", model),
        "threshold": lambda: convert_questions(data, out, model, threshold=6),
        "did you mean 'rounds'": lambda: convert_questions(data, out, model, round=1),
        "cannot write": lambda: convert_questions(data, out, "simulated"),
        "no such image": lambda: (data.parent / "0.png").unlink() or convert_questions(data, out, model),
    }
    for message, attempt in refusals.items():
        with pytest.raises(InputError, match=message):
            attempt()
    assert server.stats.requests == 0 and "cyst" in other.read_text()


def test_options_that_begin_like_labels_can_be_read_back(script, model, questions, tmp_path):
    script.queued["naive"] = [{"distractors": ["B. cereus", "C. albicans", "D. latum"]}] * 2
    convert_questions(questions("A. niger", "A. flavus"), tmp_path / "mc.jsonl", model, method="naive")
    assert [i.options[i.gold] for i in read_items(tmp_path / "mc.jsonl")] == ["A. niger", "A. flavus"]


@pytest.mark.parametrize(("question", "written"), [("what scan?", "mri"), ("What scan?", "MRI")])
def test_a_set_in_lower_case_gets_no_acronyms_in_capitals(script, server, questions, question, written):
    data = questions("ct")
    data.write_text(data.read_text().replace("What is at site 0?", question))
    script.queued["naive"] = [{"distractors": ["MRI", "Plain Film", "ultrasound"]}]
    out = data.with_name("out.jsonl")
    convert_questions(data, out, {"model": "writer", "url": server.url}, method="naive")
    assert set(read_items(out)[0].options) == {"ct", written, "plain film", "ultrasound"}


def test_none_of_several_right_answers_becomes_a_distractor(script, server, questions):
    data = questions(["lung", "chest"])
    script.queued["naive"] = [{"distractors": ["Chest", "liver", "skull"]}]
    out = data.with_name("out.jsonl")
    convert_questions(data, out, {"model": "writer", "url": server.url}, method="naive")
    assert set(read_items(out)[0].options) == {"lung / chest", "bone", "fat", "air"}
