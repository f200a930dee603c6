import pytest
from hypothesis import given
from hypothesis import strategies as st

from evolve.config.yaml import dump_yaml, parse_yaml
from evolve.errors import InputError


def test_scalars_stay_text_except_under_free_form_keys():
    text = "a: no\nb: 007\nc:\nd: 'null'\nprocessor: {size: {edge: 512}, split: false, name: '3', x: 1e-3}"
    free = {"size": {"edge": 512}, "split": False, "name": "3", "x": 0.001}
    assert parse_yaml(text, "f") == {"a": "no", "b": "007", "c": None, "d": "null", "processor": free}


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("a: fast   # or: paper", "fast"),
        ("a: fast # or: paper", "fast"),
        ("a: [0, 1] # x", ["0", "1"]),
        ("a: 3 #5 before", "3"),
        ("a: Look closely.  # a note", "Look closely."),
        ('a: "é #1" # a note', "é #1"),
        ("a: C#", "C#"),
        ("a: # a note", None),
    ],
)
def test_ordinary_comments_are_comments(line, value):
    assert parse_yaml(line, "f") == {"a": value}


@pytest.mark.parametrize(
    "value", ["Look at frame #2 first", "éé 😀 the # of lesions", "Image #{n}", "#ffffff"]
)
def test_a_hash_never_cuts_text_in_silence(value):
    with pytest.raises(InputError, match=r"f, line 2: .*quotes"):
        parse_yaml(f"b: é\na: {value}", "f")


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a: 1\na: 2", "line 2: the key 'a' is given twice"),
        ("a: 1\n---\nb: 2", "second document"),
        ("a: Answer: now", "line 1: not valid YAML"),
        ("a: !!python/name:os.getcwd", "tag"),
        ("a:\n\tb: 1", "Line 2 has a tab"),
        ("a: &x [*x]", "no earlier anchor"),
        ("a: 1\nb: \x07", "line 2: .*control"),
        pytest.param("[" * 40 + "]" * 40, "nested deeper", id="deep"),
        pytest.param("- " * 400_000, "nested deeper", id="deeper-than-the-stack"),
        pytest.param(BOMB, "100,000 values", id="bomb"),
        pytest.param("- &a x\n" + "- *a\n" * 201, "200 aliases", id="aliases"),
        pytest.param("a" * 1_000_001, "characters", id="long"),
    ],
)
def test_bad_yaml_names_its_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_yaml(text, "f")


def test_merged_keys_give_way_to_own_keys():
    assert parse_yaml("a: &a {x: 1, y: 2}\nb: {<<: *a, y: 3}", "f")["b"] == {"x": "1", "y": "3"}


@given(st.text() | st.text(" \n\t\r#:-'\"a1\x85\u2028\ufeff") | st.sampled_from(["null", "~", "1e5", "tRue"]))
def test_any_text_survives_a_round_trip(text):
    value = {"b": text, "a": [text], "processor": {"x": text, "n": 2}}
    assert parse_yaml(dump_yaml(value), "f") == value


def test_dumped_yaml_is_fit_to_edit():
    assert dump_yaml({"z": "é\nb", "a": "x " * 99 + "x"}) == "z: |-\n  é\n  b\na: " + "x " * 99 + "x\n"


def test_empty_documents_are_ignored():
    assert parse_yaml("---\n---\na: 1\n---\n", "f") == {"a": "1"}


def test_an_alias_means_the_latest_anchor_of_its_name():
    assert parse_yaml("[&x a, *x, &x b, *x]", "f") == ["a", "a", "b", "b"]


def test_text_tagged_as_a_string_stays_text():
    assert parse_yaml("processor: {a: !!str 3, b: !!str null}", "f") == {"processor": {"a": "3", "b": "null"}}
