"""A patient is found under any name and in any number of rows, and again in later data."""

import pytest

from evolve import DataSource, InputError, check_data, evaluate, make_split, run_study
from evolve.data.column_names import names_patient
from evolve.records.folder import open_study
from evolve.records.plan import open_plan
from evolve.report.grid.results import GridResults
from evolve.study.run import search_study

# The patient of each row: 30 with 25 slices, 12 with 210 tiles, and 260 of whom 40 return.
SHAPES = {
    "slices": [n // 25 for n in range(750)],
    "tiles": [n // 210 for n in range(2520)],
    "few return": [n // 2 if n < 80 else n - 40 for n in range(300)],
}


def asked_about(data):
    return [problem.message for problem in check_data(data).problems if problem.kind == "unstated_group"]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("column", ["id_patient", "anon_patient_id", "mrn_hash", "USUBJID"])
def test_a_patients_word_in_a_longer_name_groups_the_items(write_set, column, shape):
    patients = SHAPES[shape]
    data = write_set(len(patients), lambda n: {column: patients[n]})
    assert check_data(data).groups == len(set(patients))


@pytest.mark.parametrize(
    "column", ["patient_age", "sex_of_patient", "num_patients", "patient_id_type", "referring_hospital_no"]
)
def test_a_column_about_patients_names_none(column):
    assert not names_patient(column)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("column", "value"),
    [
        ("subject", str),
        ("record_id", str),
        ("SlideID", str),
        ("slide", "TCGA-1{:03}".format),
        ("histology_no", "23.1{:03}".format),
        ("screening", "101-01-{:03}".format),
    ],
)
def test_a_code_is_asked_about_however_often_it_repeats(write_set, tmp_path, column, value, shape):
    patients = SHAPES[shape]
    data = write_set(len(patients), lambda n: {column: value(patients[n])})
    with pytest.raises(InputError, match=f"{column.lower()}' the group"):
        make_split(data, tmp_path / "split.json")


def test_a_code_that_spans_stated_groups_is_asked_about(write_set):
    data = write_set(120, lambda n: {"group": f"v{n // 2}", "CHI": 1010100000 + n // 6 * 7919})
    assert "'chi' the group" in asked_about(data)[0]
    assert not asked_about(DataSource(path=data, columns={"group": "group"}))
    assert not asked_about(write_set(120, lambda n: {"group": f"v{n // 2}", "object": "x" * (n // 6 + 1)}))


def test_a_code_is_asked_about_where_a_patients_cell_is_empty(write_set):
    def row(n):
        return {"patient_id": f"P{n // 3}" if n % 3 else "", "accession": f"AC{9000 + n // 3}"}

    assert "If not, give --group patient_id" in asked_about(write_set(90, row))[0]
    assert not asked_about(write_set(90, lambda n: {"patient_id": n // 3, "reader_id": n // 9}))


def test_a_case_inside_an_object_groups_the_items(write_set):
    assert check_data(write_set(60, lambda n: {"info": {"case_id": n // 3, "group": n % 3}})).groups == 20


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("count", [120, 900])
def test_a_benchmarks_columns_are_not_asked_about(write_set, count, grouped):
    def row(n):
        return {
            "subject": f"Field_{chr(97 + n % 26)}",
            "category_id": n % 30,
            "ClassID": n % 12,
            "year": 2000 + n % 24,
            "level": n % 10,
            "source_id": n % 5,
            "question_no": n % 40,
            "slice_no": n % 25,
            "num_objects": n % 15,
            "taken": f"{n % 28 + 1}/03/2021",
            "spacing": f"0.{50 + n % 20}",
        }

    data = write_set(count, lambda n: row(n // 2) | {"group": f"g{n // 2}"} if grouped else row(n))
    assert not asked_about(data)


def visits(write_set, name, first_visit, patient):
    """Writes two questions for each of 40 visits. `patient` gives the columns of a visit's patient."""

    def row(n):
        return {"question": f"{name} {n}?", "group": first_visit + n // 2} | patient(n // 2)

    return write_set(80, row, f"{name}.jsonl")


def left_out_of_transfer(small_study, tmp_path, first, later):
    data = [first | {"name": "first"}, later | {"name": "later", "test_only": True}]
    search_study(small_study("") | {"data": data}, tmp_path / "out")
    plan = open_plan(tmp_path / "out")
    [transfer], [study] = GridResults(plan).transfers, plan.studies.values()
    return transfer.left_out, sum(item.part != "test" for item in study.items.values())


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (lambda v: {"patient_id": f"MRN{v // 2}"}, lambda v: {"patient_id": f"MRN{v // 2}"}),
        (lambda v: {"patient_id": f"P-{v // 2:03}"}, lambda v: {"info": {"patient": f"p{v // 2}"}}),
        (lambda v: {"group": f"P{v // 2}"}, lambda v: {"mrn": f"P{v // 2}"}),
        (lambda v: {"mrn": f"P{v // 2}"}, lambda v: {"group": f"P{v // 2}"}),
    ],
)
def test_searched_patients_who_return_are_in_no_transfer(write_set, small_study, tmp_path, before, after):
    first, later = visits(write_set, "first", 1000, before), visits(write_set, "later", 5000, after)
    left_out, searched = left_out_of_transfer(
        small_study, tmp_path, {"path": str(first)}, {"path": str(later)}
    )
    assert left_out == {"group": searched}


def test_the_column_that_a_study_grouped_by_is_compared_in_later_data(write_set, small_study, tmp_path):
    first = {"path": str(visits(write_set, "first", 1000, lambda v: {"chi": 70000 + v}))}
    later = {"path": str(visits(write_set, "later", 5000, lambda v: {"chi": 70000 + v}))}
    left_out, searched = left_out_of_transfer(
        small_study, tmp_path, first | {"columns": {"group": "chi"}}, later
    )
    assert left_out == {"group": searched}


def test_a_new_patient_with_the_number_of_a_searched_visit_is_scored(write_set, small_study, tmp_path):
    first = visits(write_set, "first", 100, lambda v: {"patient_id": v})
    later = visits(write_set, "later", 200, lambda v: {"patient_id": 100 + v})
    assert left_out_of_transfer(small_study, tmp_path, {"path": str(first)}, {"path": str(later)})[0] == {}


def test_searched_patients_who_return_are_in_no_evaluation(write_set, small_study, tmp_path):
    run_study(small_study(visits(write_set, "first", 1000, lambda v: {"mrn": v // 2})), tmp_path / "first")
    later = visits(write_set, "later", 5000, lambda v: {"mrn": v // 2})
    scored = evaluate(tmp_path / "first/report/winner.yaml", later, tmp_path / "eval", "simulated")
    tested = sum(item.part == "test" for item in open_study(tmp_path / "first").items.values())
    assert len(scored.predictions.read_text().splitlines()) == tested


def test_a_start_is_never_tested_on_its_searched_patients(write_set, small_study, tmp_path):
    run_study(small_study(visits(write_set, "first", 1000, lambda v: {"mrn": v})), tmp_path / "first")
    later, winner = (
        visits(write_set, "later", 5000, lambda v: {"mrn": v}),
        tmp_path / "first/report/winner.yaml",
    )
    with pytest.raises(InputError, match="was searched or selected on"):
        search_study(small_study(later, strategies=[str(winner)], split={"seed": 5}), tmp_path / "next")
