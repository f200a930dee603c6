import numpy as np
import pytest
from PIL import Image

from evolve.apps.probe.answers import case_items
from evolve.apps.probe.cases.fundus import draw_fundus_cases
from evolve.apps.probe.cases.reader import read_cases
from evolve.errors import InputError

TABLE = "ID;Image;Fluid left;Fluid right;Drain left;Drain right\n007;a.png;YES;0;no;1\n"


def yeses(game, case):
    return {f"{c} {r}" for q, (c, r) in enumerate(game.questions) if case.answer(q) and r != "whole"}


def test_a_table_gives_the_regions_and_implies_the_whole(chest, tmp_path):
    (tmp_path / "cases.csv").write_text("My cases\n" + TABLE)
    [case] = read_cases(tmp_path / "cases.csv", chest)
    assert (case.id, case.truth, case.image.name) == ("007", 0b101_011, str(tmp_path / "a.png"))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (TABLE.replace("YES", ""), "line 2: fluid_left is empty"),
        (TABLE.replace("YES", "maybe"), "line 2: fluid_left is 'maybe'"),
        (TABLE.replace("Drain right", "Drain"), "no column drain_right"),
        (TABLE + "007;b.png;0;0;0;0", "line 3: an earlier row is also '007'"),
        (TABLE.replace("Image", "fluid_whole").replace("a.png", "no"), "fluid_whole is no, but fluid_left"),
    ],
)
def test_an_invalid_table_is_refused_with_its_row(chest, tmp_path, table, message):
    (tmp_path / "cases.csv").write_text(table)
    with pytest.raises(InputError, match=message):
        read_cases(tmp_path / "cases.csv", chest)


def picture(path, *pixels, size=(40, 20)):
    """With a palette whose second colour is red, as IDRiD's masks have."""
    image = Image.new("P", size)
    image.putpalette([0, 0, 0, 255, 0, 0])
    for pixel in pixels:
        image.putpixel(pixel, 1)
    path.parent.mkdir(parents=True, exist_ok=True)
    (image if path.suffix in (".tif", ".png") else image.convert("RGB")).save(path)


@pytest.fixture
def idrid(tmp_path):
    truths = tmp_path / "2. All Segmentation Groundtruths/a. Training Set"
    picture(tmp_path / "1. Original Images/a. Training Set/IDRiD_01.jpg")
    picture(truths / "1. Microaneurysms/IDRiD_01_MA.tif", (1, 1))
    picture(truths / "3. Hard Exudates/IDRiD_01_EX.tif", (20, 9), (19, 10))
    picture(truths / "4. Soft Exudates/IDRiD_01_SE.tif", (39, 19))
    picture(truths / "5. Optic Disc/IDRiD_01_OD.tif", (5, 9), (5, 10))
    (tmp_path / "IDRiD_Fovea_Center_Training Set_Markups.csv").write_text(
        "Image No,X- Coordinate,Y - Coordinate,,\nIDRiD_01,3.0E+01,4,,\n,,,,\n"
    )
    return tmp_path


@pytest.mark.parametrize(
    ("name", "groups"), [("patient{0}/{0}{1}", 8), ("E00004{0}/{0}{1}", 8), ("images/IDRiD_{0}{2}", 16)]
)
def test_the_images_of_one_patient_in_a_folder_are_one_group(simple, tmp_path, name, groups):
    for path in (tmp_path / name.format(n, "ab"[eye], eye) for n in range(8) for eye in range(2)):
        picture(path.with_suffix(".jpg"))
        for concept in "exudate", "disc", "fovea":
            picture(path.with_name(f"{path.name}_{concept}.png"), (5, 9))
    cases = read_cases(tmp_path, simple)
    assert (len(cases), len({case.group for case in cases})) == (16, groups)


def test_a_folder_laid_out_like_idrid_is_read(simple, idrid):
    [case] = read_cases(idrid, simple)
    assert yeses(simple, case) == {
        *("exudate upper_right", "exudate lower_left"),
        *("disc upper_left", "disc lower_left"),
        "fovea upper_right",
    }
    assert simple.true_grade(case.truth) == "grade 2"


def test_a_folder_laid_out_like_e_ophtha_is_read(simple, tmp_path):
    picture(tmp_path / "EX/E1/C1.jpg")
    picture(tmp_path / "healthy/E2/C2.JPG")
    picture(tmp_path / "Annotation_EX/E1/C1.png", (0, 0))
    (tmp_path / "fovea.csv").write_text("image,x,y\nC1.jpg,30,15\nC2,30,15\n")
    (tmp_path / "optic_disc.csv").write_text("image,x,y\nC1,3,15\nC2,3,15\n")
    grades = {case.id: simple.true_grade(case.truth) for case in read_cases(tmp_path, simple)}
    assert grades == {"C1": "grade 1", "C2": "grade 0"}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        # IDRiD numbers its two sets of images apart: IDRiD_001 is not IDRiD_01.
        ("IDRiD_001,30,4", r"no mask or position for IDRiD_01\.jpg"),
        ("IDRiD_01,4,30", "not a pixel position in the image"),
        ("IDRiD_01,0.7,0.2", "Give pixels"),
        ("IDRiD_01,30,", "not a clear position"),
        ("IDRiD_01,30,4\nIDRiD_01,3,4", "occurs once"),
    ],
)
def test_a_doubtful_position_is_refused(simple, idrid, row, message):
    next(idrid.glob("*.csv")).write_text(f"image,x,y\n{row}\n")
    with pytest.raises(InputError, match=message):
        read_cases(idrid, simple)


def test_a_mask_that_fits_no_image_is_refused_and_never_read_as_healthy(simple, idrid):
    mask = next(idrid.rglob("*_EX.tif"))
    picture(mask, size=(20, 10))
    with pytest.raises(InputError, match="the mask is 20 x 10"):
        read_cases(idrid, simple)
    mask = mask.rename(mask.with_name("IDRiD_1_EX.tif"))
    with pytest.raises(InputError, match="no image has the name"):
        read_cases(idrid, simple)
    mask.unlink()
    with pytest.raises(InputError, match="nothing marks exudate"):
        read_cases(idrid, simple)


@pytest.fixture
def eyes(tmp_path):
    """Of two images, only `b` has a mask of exudate."""
    for name in "a.png", "b.png":
        picture(tmp_path / name)
    picture(tmp_path / "masks/b_EX.png", (0, 0))
    for table in "fovea.csv", "disc.csv":
        (tmp_path / table).write_text("id,file,x,y\n1,a.png,30,15\n2,b.png,30,15\n")
    return tmp_path


@pytest.mark.parametrize("name", ["a_EX_mask.png", "a_EX (1).png", "EX_a.png"])
def test_a_mask_whose_name_is_nearly_right_is_never_read_as_healthy(simple, eyes, name):
    picture(eyes / "masks" / name, (0, 0))
    with pytest.raises(InputError, match=r"save it as a_exudate\.png"):
        read_cases(eyes, simple)
    picture(eyes / "masks/a_exudate.png", (30, 15))
    assert [simple.true_grade(case.truth) for case in read_cases(eyes, simple)] == ["grade 2", "grade 1"]


def test_a_mask_that_cannot_be_seen_is_never_read_as_healthy(simple, eyes):
    path, mask = eyes / "masks/a_EX.png", Image.new("RGBA", (40, 20))
    mask.save(path)
    assert simple.true_grade(read_cases(eyes, simple)[0].truth) == "grade 0"
    mask.putpixel((3, 3), (0, 0, 0, 255))
    mask.save(path)
    with pytest.raises(InputError, match="its marks are black"):
        read_cases(eyes, simple)
    for mode, mark in ("RGBA", (255, 255, 255, 0)), ("P", 1):
        mask = Image.new(mode, (40, 20))
        if mode == "P":
            mask.putpalette([0] * 6)
        mask.putpixel((3, 3), mark)
        mask.save(path)
        with pytest.raises(InputError, match="black or transparent"):
            read_cases(eyes, simple)
    path.unlink()
    path.symlink_to(eyes / "not-fetched")
    with pytest.raises(InputError, match=r"a_EX\.png: the link is broken"):
        read_cases(eyes, simple)


@pytest.mark.parametrize("suffix", [".npy", ".nii.gz"])
def test_a_mask_in_an_unread_format_is_never_read_as_healthy(simple, eyes, suffix):
    (eyes / f"masks/b_EX{suffix}").touch()
    (eyes / f"weights{suffix}").symlink_to(eyes / "not-fetched")
    assert len(read_cases(eyes, simple)) == 2
    (eyes / f"masks/a_EX_mask{suffix}").touch()
    with pytest.raises(InputError, match="looks like a mask of exudate"):
        read_cases(eyes, simple)
    (eyes / f"masks/a_EX{suffix}").touch()
    with pytest.raises(InputError, match=r"a_EX.*Save it as PNG"):
        read_cases(eyes, simple)


def test_positions_add_to_a_mask(simple, eyes):
    (eyes / "exudate.csv").write_text("image,x,y\nb,30,15\n")
    assert {"exudate upper_left", "exudate lower_right"} <= yeses(simple, read_cases(eyes, simple)[1])


def test_a_table_may_name_its_images_and_patients_as_other_data_does(chest, tmp_path):
    (tmp_path / "cases.csv").write_text(
        "image_path,Patient ID,fluid_left,fluid_right,drain_left,drain_right\n"
        "a.png,p1,1,0,0,0\nb.png,p1,0,0,0,0\n"
    )
    cases = read_cases(tmp_path / "cases.csv", chest)
    assert [(case.id, case.group) for case in cases] == [("a.png", "p1"), ("b.png", "p1")]
    with pytest.raises(
        InputError, match=r"a\.png is not a file\. Give a path relative to the table's folder"
    ):
        case_items(chest, cases[0])


def test_the_image_column_outranks_a_count_of_images(chest, tmp_path):
    (tmp_path / "cases.csv").write_text(
        "image,images,fluid_left,fluid_right,drain_left,drain_right\na.png,2,1,0,0,0\nb.png,2,0,0,0,0\n"
    )
    assert [case.id for case in read_cases(tmp_path / "cases.csv", chest)] == ["a.png", "b.png"]


def test_synthetic_pictures_masks_and_table_agree(simple, fundus):
    by_table, by_masks = read_cases(fundus.table, simple), read_cases(fundus.folder, simple)
    assert [(c.id, c.truth) for c in by_table] == [(c.id, c.truth) for c in by_masks]
    assert len({simple.true_grade(case.truth) for case in by_table}) == 3
    for case in by_table:
        pixels = np.asarray(Image.open(case.image.name))
        yellow = (pixels[..., 1] > 220) & (pixels[..., 2] < 110)
        seen = yellow.reshape(2, 256, 2, 256).any(axis=(1, 3)).ravel().tolist()
        assert seen == [case.answer(question) for question in range(1, 5)]


def test_the_generator_writes_over_nothing(fundus):
    with pytest.raises(InputError, match="not an empty folder"):
        draw_fundus_cases(fundus.folder)
