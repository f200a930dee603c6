import csv
import json

import pytest
from openpyxl import Workbook

from evolve import compare
from evolve.errors import InputError
from evolve.evaluation.results.inspect_log import zipfile


def saved(folder, rows, name="a.jsonl"):
    path = folder / name
    if name.endswith(".jsonl"):
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    elif name.endswith(".json"):
        path.write_text(json.dumps(rows, indent=1))
    elif name.endswith(".xlsx"):
        book = Workbook()
        for line in (rows[0], *(row.values() for row in rows)):
            book.active.append(list(line))
        book.save(path)
    else:
        with path.open("w", newline="") as file:
            writer = csv.DictWriter(file, rows[0], delimiter="\t" if name.endswith(".tsv") else ",")
            writer.writeheader()
            writer.writerows(rows)
    return path


def table(header, *lines):
    return [dict(zip(header.split(), line, strict=True)) for line in lines]


def alone(path, **settings):
    return compare(path, path, **settings)


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv"])
@pytest.mark.parametrize(
    "metrics",
    [
        lambda n, said: {"exact_match": float(said == "B")},
        lambda n, said: {"set_acc": {"id": f"val_{n}", "answer": "B", "parsed_pred": [said]}},
        lambda n, said: {"set_acc": {"id": f"val_{n}", "gt_content": "B", "is_correct": said == "B"}},
        lambda n, said: {"average": {"question_id": n, "score": int(said == "B")}},
        lambda n, said: {"overall": {"pred": f"The answer is {said}.", "answer": "B", "idx": n}},
    ],
)
def test_lmms_eval_is_scored_by_its_tasks_own_metric(tmp_path, metrics, name):
    rows = [
        {"doc_id": n, "target": "answer", "filtered_resps": ["Hm."], "input": "Which?", **metrics(n, said)}
        for n, said in enumerate("BBCB")
    ]
    assert alone(saved(tmp_path, rows, name)).a == 0.75


def test_lmms_eval_pairs_by_the_datas_id_or_else_by_position(tmp_path):
    logs = [
        {"doc_id": n, "doc": {"id": id_, "choices": ["cyst", "mass"]}, "target": "B", "resps": [[reply]]}
        for n, (id_, reply) in enumerate([("y", "mass"), ("x", "cyst")])
    ]
    theirs = saved(tmp_path, {"args": {"model": "m"}, "logs": logs}, "a.json")
    for ids in ("yx", "01"):
        ours = saved(tmp_path, table("id correct", (ids[0], True), (ids[1], False)))
        assert compare(theirs, ours).delta == 0


def test_log_likelihoods_and_metrics_that_differ(tmp_path):
    rows = [{"doc_id": 0, "target": "1", "filtered_resps": [["-2", "False"], ["-1", "True"]], "acc": 1.0}]
    assert alone(saved(tmp_path, rows)).a == 1
    path = saved(tmp_path, table("doc_id resps loose_acc strict_acc", (0, "x", 1, 0)))
    with pytest.raises(InputError, match=r"loose_acc, strict_acc differ.*--column correct=loose_acc"):
        alone(path)
    assert alone(path, columns={"correct": "strict_acc"}).a == 0


@pytest.mark.parametrize("name", ["a.xlsx", "a.tsv", "a.csv", "a.json"])
def test_vlmevalkit_rotations_count_only_if_all_are_right(tmp_path, name):
    rows = table(
        "index question A B C answer prediction",
        (7, "Which?", "cyst", "mass", "", "A", "cyst"),
        (8, "Which?", "cyst", "mass", "", "B", "B. mass"),
        (1000007, "Which?", "mass", "cyst", "", "B", "B"),
        (1000008, "Which?", "mass", "cyst", "", "A", "B"),
    )
    path = saved(tmp_path, rows, name)
    scored = table("index answer prediction hit", (7, "A", "A", 1), (8, "B", "B", 0))
    result = compare(path, saved(tmp_path, scored, f"result-{name}"))
    assert (result.a, result.b, result.items) == (0.5, 0.5, 2)
    assert not any("differ" in warning for warning in result.warnings)
    assert alone(path, columns={"id": "index"}).a == 0.75
    plain = compare(path, saved(tmp_path, [rows[0], rows[1]], "plain.csv"))
    assert "differ in the positions: A has circular, and B has published" in " ".join(plain.warnings)


def test_large_indices_are_not_rotations_and_failed_calls_are_named(tmp_path):
    failed = "Failed to obtain answer via API."
    rows = table("index answer prediction hit", (1000001, "A", "A", 1), (2000001, "B", failed, 0))
    result = alone(saved(tmp_path, rows))
    assert (result.a, result.items) == (0.5, 2)
    assert "1 of its calls failed" in result.warnings[0]


def inspect_log(grades, **header):
    samples = [
        {"id": id_, "epoch": epoch, "target": "A", "metadata": {"patient_id": id_ // 2}}
        | {"scores": {"choice": {"value": grade, "answer": "A" if grade == "C" else "B"}}}
        for id_, own in enumerate(grades)
        for epoch, grade in enumerate(own, 1)
    ]
    return {"version": 2, "status": "success", "eval": {"model": "m"}, "samples": samples} | header


def archive(folder, log, compression, summaries):
    with zipfile.ZipFile(folder / "a.eval", "w", compression) as file:
        file.writestr("header.json", json.dumps({key: log[key] for key in log if key != "samples"}))
        for sample in log["samples"]:
            file.writestr(f"samples/{sample['id']}_epoch_{sample['epoch']}.json", json.dumps(sample))
        if summaries:
            file.writestr("summaries.json", json.dumps(log["samples"]))
    return folder / "a.eval"


@pytest.mark.parametrize(("compression", "summaries"), [(zipfile.ZIP_DEFLATED, False), (93, True)])
def test_inspect_scores_the_mean_of_its_epochs_in_both_formats(tmp_path, compression, summaries):
    log = inspect_log(["CC", "CI", "NI", "PC"])
    other = saved(tmp_path, log | {"eval": {"model": "n"}, "reductions": [{"scorer": "choice"}]}, "a.json")
    result = compare(path := archive(tmp_path, log, compression, summaries), other)
    assert (result.a, result.b, result.items, result.groups) == (4.5 / 8, 4.5 / 8, 4, 2)
    assert result.warnings == ("The two sides differ in the model: A has m, and B has n.",)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(InputError, match="damaged or unfinished"):
        alone(path)


def test_an_inspect_sample_that_failed_is_not_a_wrong_answer(tmp_path):
    log = inspect_log(["C", "C"])
    log["samples"][1] |= {"scores": None, "error": {"message": "timeout"}}
    with pytest.raises(InputError, match="sample 1, epoch 1: it failed"):
        alone(saved(tmp_path, log, "a.json"))


def test_inspect_scorers_that_disagree_need_a_choice(tmp_path):
    log = inspect_log(["C", "C"])
    for sample, grade in zip(log["samples"], "CI", strict=True):
        sample["scores"]["judge"] = {"value": grade, "answer": "Surely A."}
    with pytest.raises(InputError, match=r"--column correct=scores\.choice\.value"):
        alone(path := saved(tmp_path, log, "a.json"))
    assert alone(path, columns={"correct": "scores.judge.value"}).a == 0.5


def test_raw_replies_are_read_and_the_unclear_ones_counted(tmp_path):
    replies = ["C. a mass", "The answer is (C).", "I cannot tell.", "Answer: A", ""]
    ours = saved(tmp_path, [{"id": n, "gold": "C", "prediction": "C"} for n in range(5)], "ours.jsonl")
    for gold in ({"answer": "C"}, {}):
        rows = [{"id": n, "response": reply, **gold} for n, reply in enumerate(replies)]
        result = compare(saved(tmp_path, rows), ours)
        assert (result.a, result.unclear, result.blank) == (0.4, (1, 0), (1, 0))
        assert "1 of 5 replies are unclear" in " ".join(result.warnings)


def test_gold_as_text_is_matched_through_the_options(tmp_path):
    rows = table("id answer options pred", *((n, "mass", "['cyst', 'mass']", p) for n, p in enumerate("BA")))
    assert alone(saved(tmp_path, rows, "a.csv")).a == 0.5


@pytest.mark.parametrize(
    ("predictions", "message"),
    [(["", None], "every prediction is blank"), (["0", "1"], "no prediction, such as")],
)
def test_a_file_with_no_readable_prediction_is_not_a_score_of_zero(tmp_path, predictions, message):
    rows = [{"id": n, "gold": "A", "prediction": text} for n, text in enumerate(predictions)]
    with pytest.raises(InputError, match=message):
        alone(saved(tmp_path, rows, "a.csv"))


def test_rarer_column_names_are_found_and_never_displace_the_usual_ones(tmp_path):
    rows = table("problem_id correct_option selected_option", ("p", "A", "A"), ("q", "B", "A"))
    assert alone(saved(tmp_path, rows)).a == 0.5
    rows = table("id answer response score correct", (1, "B", "B", 1, False), (2, "A", "A", 1, True))
    assert (
        compare(saved(tmp_path, rows), saved(tmp_path, table("id gold pred", "1AA", "2AA"), "b.csv")).a == 0.5
    )


def test_options_apply_to_both_sides_or_to_one(tmp_path, evolve_cli):
    val = table("key truth small large", ("v1", "(A)", "B", "A"), ("v2", "(B)", "B", "B"))
    path = saved(tmp_path, {"val": val, "test": val[:1]}, "a.json")
    flags = ["--column", "id=key", "--column", "gold=truth", "--column", "prediction=small"]
    _, found, _ = evolve_cli(
        "compare", path, path, *flags, "--column", "A:prediction=large", "--data-split", "val"
    )
    assert (found["a"], found["b"]) == (1, 0.5)
    status, _, error = evolve_cli("compare", path, path, *flags, "--column", "prediction=large")
    assert status == 2
    assert "Put A: or B: before" in error


def test_a_setting_that_applies_to_neither_side_is_refused(tmp_path):
    path = saved(tmp_path, table("id gold pred", "1AA"))
    with pytest.raises(InputError, match=r"prediction=prde: there is no such column.*has id, gold, pred"):
        alone(path, columns={"prediction": "prde"})
    with pytest.raises(InputError, match="--budget chooses from a study"):
        compare({"path": path, "budget": 0}, path)


def test_a_table_that_went_through_a_spreadsheet_gives_the_same_result(tmp_path):
    clean = saved(tmp_path, table("index answer prediction hit", (1, "A", "A", 0), (2, "B", "B", 1)), "a.csv")
    lines = ["Results", "", "Index;Answer;Prediction;Hit", "1.0;A;A;0,00", "2.0;B;B;WAHR", "Total;;;1"]
    (path := tmp_path / "b.csv").write_bytes("\r\n".join(lines).encode("utf-16"))
    result = compare(path, clean)
    assert (result.a, result.b, result.items) == (0.5, 0.5, 2)


def test_a_missing_circular_verdict_is_not_worked_out_from_one_pass(tmp_path):
    rows = table("index answer prediction hit", (1, "A", "A", 0), (2, "B", "B", ""))
    with pytest.raises(InputError, match="line 3: `hit` is empty"):
        alone(saved(tmp_path, rows, "a.csv"))


def test_positions_from_0_and_from_1_are_paired_only_if_gold_or_the_user_says_so(tmp_path, evolve_cli):
    def lmms(golds):
        rows = [{"doc_id": n, "target": g, "resps": ["?"], "acc": int(n == 0)} for n, g in enumerate(golds)]
        return saved(tmp_path, rows[::-1])

    log = inspect_log(["C", "I", "I"])
    for sample, gold in zip(log["samples"], "ABB", strict=True):
        sample |= {"id": sample["id"] + 1, "target": gold, "metadata": {}}
    theirs = saved(tmp_path, log, "b.json")
    result = compare(theirs, lmms("ABB"))
    assert (result.items, result.delta, result.p) == (3, 0, 1)
    assert "1 is added to each `doc_id`" in result.warnings[0]
    for golds in ("BAB", ["cyst", "mass", "mass"]):
        with pytest.raises(InputError, match=r"different items.*--id-offset A:1"):
            compare(path := lmms(golds), theirs)
    assert evolve_cli("compare", path, theirs, "--id-offset", "A:1")[1]["items"] == 3
    assert evolve_cli("compare", path, theirs, "--id-offset", "1")[0] == 2
    with pytest.raises(InputError, match="disagree on the gold of '1', '2'"):
        compare({"path": lmms("BAB"), "id_offset": 1}, theirs)


def test_a_groups_name_may_differ_in_unicode_form(tmp_path):
    a, b = (
        saved(tmp_path, [{"id": n, "group": f"{name}{n // 2}", "correct": 1} for n in range(4)], file)
        for name, file in (("\xe9", "a.csv"), ("e\u0301", "b.csv"))
    )
    assert compare(a, b).groups == 2


def log(questions, **columns):
    """Returns the rows of a log that numbers its documents by position. Every gold answer is A."""
    return [
        {"doc_id": n, "target": "A", "resps": [["A"]], "acc": int(text == "rib")}
        | {name: make(text) for name, make in columns.items()}
        for n, text in enumerate(questions)
    ]


@pytest.mark.parametrize(
    "columns",
    [
        {"doc_hash": str.upper},
        {"doc": lambda text: {"question": "Broken?", "image": text}},
        {"input": "Is the {} broken?".format},
    ],
    ids=["hash", "document", "prompt"],
)
def test_logs_that_number_their_documents_differently_are_refused(tmp_path, columns):
    a = saved(tmp_path, log(["rib", "hip", "jaw"], **columns))
    with pytest.raises(InputError, match=r"different questions under the ids '0', '1',.*--column id="):
        compare(a, b := saved(tmp_path, log(["hip", "rib", "jaw"], **columns), "b.csv"))
    if "doc_hash" in columns:
        assert compare(a, b, columns={"id": "doc_hash"}).items == 3


@pytest.mark.parametrize("key", ["question", "problem", "text"])
def test_other_questions_are_refused_but_other_prompts_and_unstable_hashes_are_not(tmp_path, key):
    def side(name, questions):
        columns = {"doc": lambda text: {key: text}, "doc_hash": name.__add__, "input": name.__add__}
        return saved(tmp_path, log(questions, **columns), name)

    assert compare(side("a.jsonl", ["rib", "hip"]), side("b.jsonl", ["rib", "hip"])).items == 2
    with pytest.raises(InputError, match="different questions under the ids '0', '1'"):
        compare(side("a.jsonl", ["rib", "hip"]), side("b.jsonl", ["toe", "jaw"]))


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv"])
@pytest.mark.parametrize("scores", [[[-2.0, False], [-1.0, True]], [["-2", "False"], ["-1", "True"]]])
def test_a_wrong_item_that_was_scored_by_likelihoods_is_not_blank(tmp_path, name, scores):
    rows = [{"doc_id": n, "target": n, "filtered_resps": scores, "acc": n} for n in (0, 1)]
    result = alone(saved(tmp_path, rows, name))
    assert (result.a, result.blank) == (0.5, (0, 0))
    rows = [{"id": n, "prediction": {"A": 0.1, "B": 0.9}, "correct": n} for n in (0, 1)]
    assert alone(saved(tmp_path, rows)).blank == (0, 0)


@pytest.mark.parametrize("name", ["name", "Sample Key", "example_id"])
def test_a_column_of_distinct_names_is_the_id_and_one_of_letters_is_not(tmp_path, name):
    rows = [
        {name: id_, "gold": "<answer>A</answer>", "pred": said} for id_, said in (("x1", "A"), ("x2", "B"))
    ]
    assert compare(saved(tmp_path, rows, "a.csv"), saved(tmp_path, rows[::-1])).a == 0.5
    with pytest.raises(InputError, match="--column id=NAME"):
        alone(saved(tmp_path, table("key pred", "AA", "BA")))


@pytest.mark.parametrize("names", [("none", "maj@8"), ("1", "2")], ids=["named", "older"])
def test_one_filter_of_a_log_is_chosen_by_its_name(tmp_path, evolve_cli, names):
    rows = [
        {"doc_id": n, "target": "A", "resps": [["Hm, A"]], "exact_match": int(n <= at)}
        | ({} if name.isdigit() else {"filter": name})
        for n in range(4)
        for at, name in enumerate(names)
    ]
    status, _, error = evolve_cli("compare", path := saved(tmp_path, rows), path)
    assert status == 2
    assert f"filters, which are {', '.join(names)}" in error
    found = evolve_cli("compare", path, path, "--data-subset", names[0], "--data-subset", f"B:{names[1]}")[1]
    assert (found["a"], found["b"], found["items"]) == (0.25, 0.5, 4)


RECORDS = {"x": {"gold": "A", "pred": "A"}, "y": {"gold": "A", "pred": "B"}}


@pytest.mark.parametrize(
    "document",
    [
        {"predictions": RECORDS},
        {"config": {"model": "m"}, "items": RECORDS},
        {"seed": 1, "run": {"model": "m", "outputs": RECORDS}},
        {"run": {"rows": [{"id": id_} | record for id_, record in RECORDS.items()]}},
    ],
)
def test_records_are_found_inside_another_object(tmp_path, document):
    assert alone(saved(tmp_path, document, "a.json")).a == 0.5


def test_of_several_maps_of_records_one_must_be_chosen(tmp_path):
    path = saved(tmp_path, {"small": RECORDS, "large": RECORDS | {"y": RECORDS["x"]}}, "a.json")
    with pytest.raises(InputError, match=r"small, large.*--data-split"):
        alone(path)
    assert alone(path, data_split="large").a == 1
