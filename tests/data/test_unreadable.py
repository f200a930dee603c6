"""One flag goes on past rows and images that cannot be read, in every command."""

import json
from base64 import b64encode
from io import BytesIO

import pytest
from PIL import Image

from evolve import DataSource, check_data, evaluate, predict, read_items, replay_study, run_study
from evolve.data.split.make import make_split
from evolve.errors import InputError
from evolve.records.evaluation import open_evaluation
from evolve.report.paper.methods import evaluation_methods


def row(n, **changes):
    cells = {"id": f"q{n}", "question": f"Which, {n}?", "options": ["rib", "hip"], "answer": "AB"[n % 2]}
    return json.dumps(cells | {"images": ["a.png"]} | changes)


def chat(n, speaker="user"):
    asked = {"role": speaker, "content": "Which?\nA. rib\nB. hip"}
    return json.dumps({"id": f"q{n}", "messages": [asked, {"role": "assistant", "content": "B"}]})


def picture(kind="PNG"):
    Image.effect_noise((32, 32), 50).save(buffer := BytesIO(), kind)
    return buffer.getvalue()


@pytest.fixture
def saved(tmp_path):
    (tmp_path / "a.png").write_bytes(picture())
    (tmp_path / "cut.png").write_bytes(picture()[:60])
    (tmp_path / "empty").mkdir()

    def save(*lines, name="d.jsonl"):
        (tmp_path / name).write_text("\n".join(lines))
        return tmp_path / name

    return save


def skipping(path, **settings):
    return DataSource(path=path, skip_unreadable=True, **settings)


CSV = "id,question,A,B,answer", "q1,Which?,rib,hip,A"
FILES = {
    "gold": ((row(1), row(2, answer="E"), row(3)), "q2"),
    "one option": ((row(1), row(2, options=["rib"]), row(3)), "q2"),
    "no id": ((row(1), row(2, id=None), row(3)), "line 2"),
    "line cut short": ((row(1), row(2)[:30], row(3)), "line 2"),
    "first line cut short": ((row(2)[:30], row(1), row(3)), "line 1"),
    "no object": ((row(1), "7", row(3)), "line 2"),
    "conversation": ((chat(1), chat(2, "tool"), chat(3)), "q2"),
    "extra cell": ((*CSV, "q2,Which, then?,rib,hip,A", "q3,Which?,rib,hip,B"), "line 3"),
    "no statement": (("id,statement,label", "q1,It is.,true", "q2,,true", "q3,It was.,false"), "q2"),
    "missing image": ((row(1), row(2, images=["a.png", "lost.png"]), row(3)), "q2"),
    "damaged image": ((row(1), row(2, images=["cut.png"]), row(3)), "q2"),
    "empty series": ((row(1), row(2, images=["empty"]), row(3)), "q2"),
    "embedded image": ((row(1), row(2, images=[b64encode(picture()).decode()[:81]]), row(3)), "q2"),
}


@pytest.mark.parametrize("fault", FILES)
def test_the_error_offers_the_flag_and_the_flag_names_what_it_skips(saved, tmp_path, fault):
    lines, name = FILES[fault]
    path = saved(*lines, name="d.jsonl" if lines[0][0] == "{" else "d.csv")
    with pytest.raises(InputError, match="--skip-unreadable"):
        evaluate("fixed", path, tmp_path / "refused", "simulated")
    assert [item.id for item in read_items(skipping(path))] == ["q1", "q3"]
    (problem,) = (p for p in check_data(skipping(path)).problems if p.kind == "unreadable")
    assert problem.ids == (name,)
    assert f"1 of its 3 rows cannot be read and are LEFT OUT: {name}." in problem.message


def test_a_question_that_the_answers_file_lacks_is_skipped(saved):
    path, key = saved(row(1), row(2), "{", row(3)), saved("id,answer", "q1,B", "q3,A", name="key.csv")
    assert [(i.id, i.answer) for i in read_items(skipping(path, answers=key))] == [("q1", "B"), ("q3", "A")]


def test_row_numbers_do_not_move_when_a_row_is_skipped(saved):
    path = saved(row(1), "{", row(3))
    assert [item.id for item in read_items(skipping(path, columns={"id": "none"}))] == ["1", "3"]


@pytest.mark.parametrize("changes", [{"answer": "E"}, {"images": ["lost.png"]}])
def test_a_set_of_which_nothing_can_be_read_is_still_refused(saved, changes):
    with pytest.raises(InputError, match="2 of 2 rows cannot be read") as raised:
        read_items(skipping(saved(row(1, **changes), row(2, **changes))))
    assert "--skip-unreadable" not in str(raised.value)


def test_a_split_made_before_an_image_was_missed_keeps_its_parts(saved, tmp_path):
    path = saved(*(row(n, images=[f"lost{n}.png"] if n % 4 == 0 else []) for n in range(12)))
    make_split(path, split := tmp_path / "split.json", sizes=[10, 1, 1], random=True)
    pool = json.loads(split.read_text())["splits"]["pool"]
    result = predict("fixed", skipping(path), tmp_path / "out", "simulated", split=split, part="pool")
    assert result.items == len(set(pool) - {"q0", "q4", "q8"}) < len(pool)
    assert any("LEFT OUT: q0, q4, q8." in warning for warning in result.warnings)
    methods = evaluation_methods(open_evaluation(tmp_path / "out"))
    assert "We left out 3 questions whose row or images could not be read." in methods
    saved(*path.read_text().splitlines()[:-1])
    with pytest.raises(InputError, match="the data lacks: 'q11'"):
        predict("fixed", skipping(path), tmp_path / "out", "simulated", split=split)


def test_a_studys_methods_count_what_was_left_out_of_each_set(saved, tmp_path, evolve_cli, monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    path = saved(*(row(n, images=[]) for n in range(12)), row(12, answer="E"), row(13, images=["lost.png"]))
    other = saved(*(row(n, images=[]) for n in range(20, 24)), "{", name="other.jsonl")
    assert evolve_cli("split", path, "--skip-unreadable", "--random", "--out", tmp_path / "s.json")[0] == 0
    skip = {"skip_unreadable": True}
    study = {"data": [{"path": str(path)} | skip, {"path": str(other), "test_only": True} | skip]}
    study |= {"answerer": {"model": "simulated"}, "strategies": ["fixed"], "seeds": [0], "budgets": [2]}
    study |= {"split": str(tmp_path / "s.json"), "search": {"islands": 2}}
    page = run_study(study, tmp_path / "out").report.read_text()
    assert "We left out 2 questions whose row" in page
    assert "We left out 1 question whose row" in page
    assert replay_study(tmp_path / "out").data_checked
