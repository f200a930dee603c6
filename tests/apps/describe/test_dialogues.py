"""Training rows as other trainers' users have them. What changes a row's meaning is read or refused."""

import pytest
from PIL import Image

from evolve import InputError
from evolve.apps.describe.training.dialogues import read_dialogues
from evolve.data.images.prepare import ImagePrep, ImageStore


@pytest.fixture
def read(write, tmp_path):
    def read(question="Hi", reply=(), **keys):
        Image.new("RGB", (8, 8)).save(tmp_path / "a.png")
        messages = [
            {"role": "user", "content": question},
            {"role": "assistant", "content": "Yes", **dict(reply)},
        ]
        path = write("rows.jsonl", {"messages": messages, **keys})
        return read_dialogues(path, ImageStore(ImagePrep()))[0][0]

    return read


def test_a_rows_system_prompt_is_its_first_turn(read):
    assert read(system="Be brief.").turns == (("system", "Be brief."), ("user", "Hi"), ("assistant", "Yes"))


@pytest.mark.parametrize("key", ["image", "image_path"])
def test_one_image_may_have_a_key_of_its_own(read, key):
    assert len(read("<image>Hi", **{key: "a.png"}).images) == 1


def test_empty_columns_and_default_weights_change_nothing(read):
    keys = {"system": "", "videos": [], "tools": "", "rejected_response": None, "label": "polyp"}
    assert read(reply={"loss": True, "weight": 1}, **keys) == read()


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"image": "a.png"}, "lists 1 `images`, and has 0"),
        ({"question": "<video>Hi", "videos": ["a.mp4"]}, "has `videos`"),
        ({"rejected_response": "No"}, "has `rejected_response`"),
        ({"label": False}, "`label` marks its reply as bad"),
        ({"reply": {"loss": False}}, "turn 2 sets `loss`"),
        ({"reply": {"weight": 0}}, "turn 2 sets `weight`"),
        ({"question": [{"type": "text", "text": "Hi"}]}, "turn 1 is a list"),
    ],
)
def test_a_row_that_would_teach_something_else_is_refused(read, row, cause):
    with pytest.raises(InputError, match=f"line 1: .*{cause}"):
        read(**row)
