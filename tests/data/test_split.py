import json
from collections import Counter
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from typer.testing import CliRunner

from evolve.cli import application
from evolve.data.items import Item
from evolve.data.reader import read_items
from evolve.data.split.balance import columns_of, figures_of
from evolve.data.split.make import SplitSettings, make_split, split_items
from evolve.data.split.manifest import PARTS, manifest_text, read_split
from evolve.errors import InputError


def grouped(sizes):
    return [
        Item(f"q{g}-{n}", f"g{g}", answer="AABC"[(g * 7 + n) % 4], metadata={"modality": "CM"[g % 3 == 0]})
        for g, size in enumerate(sizes)
        for n in range(size)
    ]


def lengths(split):
    return [len(split.part(name)) for name in PARTS]


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.fixture
def data(tmp_path):
    rows = [{"id": f"q{n}", "answer": "AB"[n % 2], "site": f"w{n // 4}"} for n in range(40)]
    return write_rows(tmp_path / "items.jsonl", rows)


@given(st.lists(st.integers(1, 12), min_size=3, max_size=14), st.integers(0, 99), st.booleans())
def test_every_item_is_in_one_part_and_no_group_straddles(sizes, seed, random):
    items = grouped(sizes)
    split = split_items(items, SplitSettings(seed=seed, random=random))
    assert sorted(split.pool + split.holdout + split.test) == sorted(item.id for item in items)
    assert sum(len({id_.split("-")[0] for id_ in split.part(name)}) for name in PARTS) == len(sizes)
    assert min(lengths(split)) > 0


@given(st.lists(st.integers(1, 30), min_size=3, max_size=7), st.data(), st.booleans())
def test_sizes_are_as_near_as_any_layout_comes(sizes, choices, random):
    total = sum(sizes)
    pool = choices.draw(st.integers(1, total - 2))
    holdout = choices.draw(st.integers(1, total - pool - 1))
    wanted = np.array([pool, holdout, total - pool - holdout])
    every = (np.bincount(layout, sizes, 3) for layout in product(range(3), repeat=len(sizes)))
    nearest = min(abs(counts - wanted).sum() for counts in every if counts.all())
    split = split_items(grouped(sizes), SplitSettings(sizes=wanted.tolist(), random=random))
    assert abs(lengths(split) - wanted).sum() == nearest


def test_exact_sizes_are_found_without_small_groups():
    rng = np.random.default_rng(0)
    sizes = rng.integers(20, 60, 30)
    wanted = np.bincount(rng.integers(0, 3, 30), sizes).astype(int).tolist()
    assert lengths(split_items(grouped(sizes), SplitSettings(sizes=wanted))) == wanted


def test_sizes_that_cannot_be_met_are_reported(caplog):
    assert lengths(split_items(grouped([4] * 10), SplitSettings(sizes="21,7,12"))) == [20, 8, 12]
    assert "21, 7, 12. The nearest found are 20, 8, 12" in caplog.text


def test_the_shortfall_from_an_oversized_group_is_shared():
    split = split_items(grouped([300] + [2] * 50), SplitSettings(sizes="200,80,120"))
    assert lengths(split) == [300, 40, 60]


def test_the_file_depends_on_the_seed_and_not_on_row_order():
    items = grouped([1, 2, 3] * 10)
    first = split_items(items, SplitSettings(seed=3))
    assert manifest_text(split_items(items[::-1], SplitSettings(seed=3))) == manifest_text(first)
    assert split_items(items, SplitSettings(seed=4)) != first


def test_a_perfect_balance_is_found_where_there_is_one():
    items = [
        Item(f"q{n}", f"g{n}", answer="AAAB"[n % 4], metadata={"Modality": "CM"[n < 40]}) for n in range(160)
    ]
    split = split_items(items, SplitSettings(sizes="0.5,0.25,0.25"))
    test = [item for item in items if item.id in split.test]
    assert Counter(item.answer for item in test) == {"A": 30, "B": 10}
    assert Counter(item.metadata["Modality"] for item in test) == {"C": 30, "M": 10}
    assert split.figures["objective"] == 0


def test_big_groups_go_to_the_pool():
    split = split_items(grouped([40, 40, 30] + [2] * 95), SplitSettings(balance=()))
    assert {"q0-0", "q1-0", "q2-0"} <= set(split.pool)


def test_a_random_split_is_blind_to_labels():
    items, settings = grouped([1, 2, 3] * 10), SplitSettings(random=True)
    blank = [replace(item, answer="A", metadata={}) for item in items]
    assert split_items(items, settings) == split_items(blank, settings)


@pytest.mark.parametrize(
    ("sizes", "given", "message"),
    [
        ([5, 5], {}, "need a group each, and these 10 items make 2"),
        ([], {}, "need a group each"),
        ([2] * 5, {"sizes": "50,20,30"}, "10 items.*0.5,0.2,0.3"),
        ([2] * 5, {"sizes": "0.5,0.5"}, "three numbers"),
        ([2] * 5, {"sizes": "5,0,5"}, "above 0"),
        ([2] * 5, {"sizes": "0.5,0.2,0.2"}, "add up to 0.9"),
        ([2] * 5, {"sizes": "a,b,c"}, "sizes.0"),
        ([2] * 5, {"balance": "organ"}, "no column 'organ'.*answer, modality"),
        ([2] * 5, {"balance": "answer", "random": True}, "balances nothing"),
        ([2] * 5, {"seed": -1}, "seed"),
    ],
)
def test_impossible_requests_are_explained(sizes, given, message):
    with pytest.raises(InputError, match=message):
        split_items(grouped(sizes), SplitSettings.parse(given, "split"))


def test_groups_that_share_a_picture_stay_together(tmp_path):
    rng = np.random.default_rng(0)
    for n in range(6):
        noise = Image.fromarray(rng.integers(0, 255, (8, 8), dtype=np.uint8))
        noise.resize((64, 64)).save(tmp_path / f"{n}.png")
    rows = [{"id": f"q{n}", "answer": "A", "images": [f"{n % 6}.png"]} for n in range(18)]
    data = write_rows(tmp_path / "items.jsonl", rows)
    make_split(data, tmp_path / "split.json")
    split = read_split(tmp_path / "split.json", read_items(data, need="metadata"))
    assert sum(len({int(id_[1:]) % 6 for id_ in split.part(name)}) for name in PARTS) == 6


def test_a_different_file_is_kept_unless_forced(data, tmp_path):
    out = tmp_path / "split.json"
    make_split(data, out)
    frozen = out.read_bytes()
    make_split(data, out)
    with pytest.raises(InputError, match="--force"):
        make_split(data, out, seed=1)
    assert out.read_bytes() == frozen
    make_split(data, out, seed=1, force=True)
    assert out.read_bytes() != frozen
    with pytest.raises(InputError, match="the data itself"):
        make_split(data, data, force=True)


def test_the_command_groups_by_the_named_column_and_records_it(data, tmp_path):
    out = tmp_path / "split.json"
    words = ["split", str(data), "--sizes", "20,8,12", "--group", "site", "--out", str(out), "--json"]
    parts = json.loads(CliRunner().invoke(application(), words).stdout.splitlines()[-1])["parts"]
    assert [(parts[name]["items"], parts[name]["groups"]) for name in PARTS] == [(20, 5), (8, 2), (12, 3)]
    assert str(tmp_path) not in out.read_text()
    with pytest.raises(InputError, match="grouped by 'site'"):
        read_split(out, read_items(data, need="metadata"))


def medframeqa_figures(real_data, path):
    items = read_items(real_data / "medframeqa/metadata.jsonl", need="metadata")
    split, by_id = read_split(path, items), {item.id: item for item in items}
    assert lengths(split) == [1331, 665, 855]
    parts = {name: [by_id[id_] for id_ in split.part(name)] for name in PARTS}
    figures = figures_of(parts, columns_of(items, ["modality", "answer", "organ"]))
    return figures["objective"], [round(figures["parts"][name]["effective_groups"]) for name in PARTS[1:]]


def test_the_objective_is_the_published_one(real_data):
    objective, effective = medframeqa_figures(real_data, real_data / "medframeqa/published-split.json")
    assert objective == pytest.approx(4.813532, abs=1e-4)
    assert effective == [36, 14]


def test_the_shipped_split_and_a_new_one_beat_the_published_one(real_data, tmp_path, request):
    options = {"sizes": (1331, 665, 855), "balance": ("modality", "answer", "organ"), "seed": 7}
    make_split(real_data / "medframeqa/metadata.jsonl", tmp_path / "new.json", **options)
    for path in (tmp_path / "new.json", request.config.rootpath / "splits/medframeqa.json"):
        objective, effective = medframeqa_figures(real_data, path)
        assert objective <= 2 and min(effective) >= 35


def test_two_spellings_of_a_balanced_value_are_named(caplog):
    columns_of([Item(name, name, metadata={"modality": name}) for name in ("CT", "ct", "MRI")], None)
    assert "modality are balanced separately: 'CT' and 'ct'." in caplog.text
