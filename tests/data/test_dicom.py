import json
from base64 import b64encode
from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from evolve.data.images.dicom import open_dicom, open_mask
from evolve.data.images.prepare import ImagePrep, ImageStore, file_digests
from evolve.data.images.refs import EmbeddedImage
from evolve.data.mapping.series import even_sample
from evolve.data.reader import read_items
from evolve.data.source import DataSource
from evolve.errors import InputError

pydicom = pytest.importorskip("pydicom")
imagecodecs = pytest.importorskip("imagecodecs")
uid = pydicom.uid
RAMP = np.repeat(np.arange(0, 256, 17, dtype=np.uint8)[None], 16, axis=0)
# Shows 8-bit values as they are.
PLAIN = {"WindowCenter": 128, "WindowWidth": 256}


def dataset(**tags):
    made = pydicom.Dataset()
    made.update(tags)
    return made


def dicom(pixels, kind="MONOCHROME2", bits=8, syntax=None, encode=None, **tags):
    file = dataset(SOPClassUID=uid.CTImageStorage)
    file.set_pixel_data(pixels, kind, bits)
    file.update(tags)
    if syntax:
        file.file_meta.TransferSyntaxUID = syntax
    if encode:
        frames = pixels if "NumberOfFrames" in file else [pixels]
        file.PixelData = pydicom.encaps.encapsulate([bytes(encode(frame)) for frame in frames])
        file["PixelData"].VR = "OB"
    buffer = BytesIO()
    pydicom.dcmwrite(buffer, file, enforce_file_format=True)
    return buffer.getvalue()


def shown(data):
    return np.asarray(open_dicom(data, "x.dcm")).astype(int)


def lossless_jpeg(pixels, **options):
    return imagecodecs.jpeg8_encode(pixels, lossless=True, predictor=1, **options)


@pytest.mark.parametrize(
    ("syntax", "encode", "error"),
    [
        (uid.JPEGLosslessSV1, lambda a: lossless_jpeg(a, bitspersample=12), 0),
        (uid.JPEGExtended12Bit, lambda a: imagecodecs.jpeg8_encode(a, 100, bitspersample=12), 1),
        (uid.JPEGLSLossless, imagecodecs.jpegls_encode, 0),
        (uid.JPEG2000Lossless, lambda a: imagecodecs.jpeg2k_encode(a, codecformat="j2k"), 0),
    ],
)
def test_twelve_bit_images_decode_in_each_compression(syntax, encode, error):
    data = dicom(RAMP.astype(np.uint16) * 16, bits=12, syntax=syntax, encode=encode)
    assert np.abs(shown(data) - RAMP).max() <= error


def test_rle_decodes():
    file, buffer = pydicom.dcmread(BytesIO(dicom(RAMP))), BytesIO()
    file.compress(uid.RLELossless)
    file.save_as(buffer)
    assert (shown(buffer.getvalue()) == RAMP).all()


@pytest.mark.parametrize(("kind", "stored"), [("YBR_FULL_422", "YCbCr"), ("RGB", "RGB"), ("YBR_FULL", "RGB")])
def test_a_colour_jpeg_is_converted_exactly_once(kind, stored):
    pixels = np.full((16, 16, 3), (200, 40, 90), np.uint8)
    data = dicom(
        pixels,
        "RGB",
        syntax=uid.JPEGBaseline8Bit,
        encode=lambda a: imagecodecs.jpeg8_encode(a, 100, outcolorspace=stored),
        PhotometricInterpretation=kind,
    )
    assert np.abs(shown(data) - pixels).max() <= 2


def palette(table, bits, syntax):
    tags = {}
    for colour in ("Red", "Green", "Blue"):
        tags[f"{colour}PaletteColorLookupTableDescriptor"] = [256, 0, bits]
        tags[f"{colour}PaletteColorLookupTableData"] = table.tobytes()
    return dicom(RAMP, "PALETTE COLOR", syntax=syntax, **tags)


@pytest.mark.parametrize(
    ("table", "bits", "syntax"),
    [
        ((np.arange(256) * 256).astype(">u2"), 16, uid.ExplicitVRBigEndian),
        ((np.arange(256) * 257).astype("<u2"), 16, uid.ExplicitVRLittleEndian),
        (np.arange(256).astype("<u2"), 8, uid.ExplicitVRLittleEndian),
        (np.arange(256).astype("u1"), 8, uid.ImplicitVRLittleEndian),
        (np.arange(256).astype("u1").view("<u2").astype(">u2"), 8, uid.ExplicitVRBigEndian),
    ],
)
def test_a_grey_palette_gives_a_ramp_however_it_is_stored(table, bits, syntax):
    assert np.abs(shown(palette(table, bits, syntax)) - RAMP[..., None]).max() <= 1


def test_a_flat_image_is_sent_with_its_own_grey():
    data = dicom(np.full((32, 32), 90, np.uint8))
    picture = ImageStore(ImagePrep(format="png")).picture(EmbeddedImage("x.dcm", lambda: data))
    assert np.unique(Image.open(BytesIO(picture.data))).tolist() == [90]


def test_a_mask_keeps_its_pixel_grid_and_is_black_if_it_is_empty():
    mask = open_mask(dicom(np.zeros((16, 16), np.int16), bits=16, PixelSpacing=[1.5, 0.5]), "x.dcm")
    assert (mask.size, mask.getbbox()) == ((16, 16), None)
    assert np.asarray(open_mask(dicom(np.array([[0, 1]], np.uint8)), "x.dcm")).tolist() == [[0, 255]]


@pytest.mark.parametrize(
    ("stored", "tags", "greys"),
    [
        ([0, 0, 0], {}, [128, 128, 128]),
        ([-2000, 100, 151, 355], {"PixelPaddingValue": -2000}, [0, 0, 51, 255]),
        ([0, 1, 1], {"PixelPaddingValue": 0}, [0, 255, 255]),
        ([0, 51, 255], {"PresentationLUTShape": "INVERSE"}, [255, 204, 0]),
        ([0, 255], {"PresentationLUTShape": "INVERSE", "PhotometricInterpretation": "MONOCHROME1"}, [255, 0]),
    ],
)
def test_grey_values_are_shown_as_the_header_asks(stored, tags, greys):
    assert shown(dicom(np.array([stored], np.int16), bits=16, **tags))[0].tolist() == greys


def test_pixels_are_made_square():
    assert shown(dicom(RAMP, PixelSpacing=[1.5, 0.5])).shape == (48, 16)


def test_an_old_file_without_preamble_and_meta_information_opens():
    file, buffer = dataset(**{e.keyword: e.value for e in pydicom.dcmread(BytesIO(dicom(RAMP)))}), BytesIO()
    pydicom.dcmwrite(buffer, file, implicit_vr=True)
    assert b"DICM" not in buffer.getvalue()
    assert (shown(buffer.getvalue()) == RAMP).all()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_any_damage_is_an_input_error():
    rng = np.random.default_rng(0)
    for data in (dicom(RAMP, **PLAIN), dicom(RAMP, syntax=uid.JPEGLosslessSV1, encode=lossless_jpeg)):
        refused = 0
        for at in range(132, len(data), 5):
            for damaged in (data[:at], data[:at] + rng.bytes(2) + data[at + 2 :]):
                try:
                    shown(damaged)
                except InputError as error:
                    refused += str(error).startswith("x.dcm: ")
        assert refused > len(data) / 10


def item(folder, images, question="What is seen?", **settings):
    row = {"id": "q", "question": question, "options": ["cyst", "stone"], "answer": "A", "images": images}
    (folder / "items.jsonl").write_text(json.dumps(row))
    return read_items(DataSource(path=str(folder / "items.jsonl"), **settings))[0]


def greys(item):
    def opened(data):
        return open_dicom(data, "x") if data[128:132] == b"DICM" else Image.open(BytesIO(data))

    return [opened(ref.read()).getpixel((0, 0)) for ref in item.images]


def flat(*values):
    return np.squeeze([np.full((4, 4), value, np.uint8) for value in values])


def test_a_sample_has_both_ends_and_even_steps():
    assert [list(even_sample(*sizes)) for sizes in ((3, 8), (10, 4), (9, 1))] == [
        [0, 1, 2],
        [0, 3, 6, 9],
        [4],
    ]


def test_only_the_sampled_frames_of_a_file_are_decoded(tmp_path, caplog):
    def encode(frame):
        return b"not a JPEG" if frame[0, 0] % 3 else lossless_jpeg(frame)

    (tmp_path / "cine.dcm").write_bytes(dicom(flat(*range(10)), syntax=uid.JPEGLosslessSV1, encode=encode))
    sampled = item(tmp_path, ["cine.dcm"], max_frames=4)
    assert greys(sampled) == [0, 3, 6, 9]
    assert len(set(file_digests([sampled])["q"])) == 4
    assert "more than 4 frames (up to 10)" in caplog.text
    with pytest.raises(InputError, match=r"cine\.dcm, frame 2: cannot decode"):
        file_digests([item(tmp_path, ["cine.dcm"], max_frames=10)])


def test_an_embedded_file_gives_its_frames_too(tmp_path):
    assert greys(item(tmp_path, [b64encode(dicom(flat(5, 6, 7))).decode()])) == [5, 6, 7]


def test_an_enhanced_file_has_its_own_place_and_window_for_each_frame(tmp_path):
    def groups(z, centre):
        return dataset(
            PlanePositionSequence=[dataset(ImagePositionPatient=[0, 0, z])],
            FrameVOILUTSequence=[dataset(WindowCenter=centre, WindowWidth=256)],
        )

    shared = dataset(
        PlaneOrientationSequence=[dataset(ImageOrientationPatient=[1, 0, 0, 0, 1, 0])],
        PixelValueTransformationSequence=[dataset(RescaleSlope=2, RescaleIntercept=0)],
    )
    own = [groups(5, 128), groups(-5, 118), groups(0, 138)]
    data = dicom(
        flat(50, 50, 50), SharedFunctionalGroupsSequence=[shared], PerFrameFunctionalGroupsSequence=own
    )
    (tmp_path / "ct.dcm").write_bytes(data)
    assert greys(item(tmp_path, ["ct.dcm"])) == [110, 90, 100]


def series(folder, tags):
    folder.mkdir(parents=True)
    for n, own in enumerate(tags):
        (folder / f"IM{n}").write_bytes(dicom(flat(n), **{"SeriesInstanceUID": "1.2"} | own))


@pytest.mark.parametrize(
    ("axes", "along"), [([1, 0, 0, 0, 1, 0], 2), ([-1, 0, 0, 0, 1, 0], 2), ([0, 1, 0, 0, 0, -1], 0)]
)
def test_slices_are_ordered_by_position_and_not_by_name_or_number(tmp_path, axes, along):
    places = [list(np.eye(3)[along] * depth) for depth in (10, -20, 2.5, -3)]
    tags = [{"ImageOrientationPatient": axes, "ImagePositionPatient": place} for place in places]
    series(tmp_path / "images/ct", [own | {"InstanceNumber": n} for n, own in enumerate(tags)])
    (tmp_path / "images/ct/notes.txt").write_text("not a slice")
    plan = dataset(SOPClassUID=uid.RTPlanStorage, SOPInstanceUID="1.9")
    plan.save_as(tmp_path / "images/ct/plan.dcm", implicit_vr=True, enforce_file_format=True)
    assert greys(item(tmp_path, ["ct"])) == [1, 3, 2, 0]


AXIAL, CORONAL = [1, 0, 0, 0, 1, 0], [1, 0, 0, 0, 0, -1]


def at(z, axes=AXIAL, **tags):
    return {"ImageOrientationPatient": axes, "ImagePositionPatient": [0, z, z], **tags}


@pytest.mark.parametrize(
    ("tags", "order"),
    [
        # Echoes that are numbered slice by slice, and b-values.
        ([at(z, EchoTime=t, InstanceNumber=z + t // 80) for z in (4, 0) for t in (80, 9)], [3, 1, 2, 0]),
        ([at(z, DiffusionBValue=b) for z in (0, 4) for b in (800.0, 0.0)], [1, 3, 0, 2]),
        ([at(z, KVP=volts) for z, volts in ((0, 140), (0, 80), (4, 80), (4, 140))], [1, 2, 0, 3]),
        # The second phase lies between the slices of the first.
        ([at(z, AcquisitionNumber=1 + (z % 5 > 0)) for z in (0, 2, 5, 7, 10, 12)], [0, 2, 4, 1, 3, 5]),
        # Two fields at once.
        (
            [
                at(z, TemporalPositionIdentifier=t, EchoNumbers=e)
                for z in (0, 4)
                for e in (1, 2)
                for t in (1, 2)
            ],
            [0, 4, 2, 6, 1, 5, 3, 7],
        ),
        # The second phase is longer, and the patient has moved.
        ([at(z, AcquisitionNumber=1 + (z != int(z))) for z in (0.5, 5, 5.5, 10, 10.5)], [1, 3, 0, 2, 4]),
        # Each slice has its own time, from the head down, or has only a number.
        ([at(8 - 4 * (n % 3), AcquisitionTime=f"10000{n}") for n in range(6)], [2, 1, 0, 5, 4, 3]),
        ([at(4 * (n % 2), InstanceNumber=9 - n) for n in range(4)], [2, 3, 0, 1]),
        # Any other field, where the numbers do not follow the passes.
        *(
            ([at(z, **{name: values[n]}) for z, n in ((0, 0), (0, 1), (4, 1), (4, 0))], [0, 3, 1, 2])
            for name, values in {"SequenceName": ("b0", "b900"), "RepetitionTime": (500, 3000)}.items()
        ),
        # Two planes.
        ([at(4 - 4 * (n // 2), (AXIAL, CORONAL)[n % 2]) for n in range(4)], [2, 0, 3, 1]),
    ],
)
def test_phases_echoes_and_planes_are_shown_one_after_the_other(tmp_path, caplog, tags, order):
    series(tmp_path / "mr", tags)
    assert greys(item(tmp_path, ["mr"])) == order
    assert "shown one after the other: mr." in caplog.text


def test_frames_of_one_slice_are_shown_in_the_order_of_their_times(tmp_path):
    series(tmp_path / "cine", [at(0, TriggerTime=time) for time in (80, 0, 40)])
    assert greys(item(tmp_path, ["cine"])) == [1, 2, 0]


def test_one_pass_whose_slices_were_taken_in_two_turns_stays_whole(tmp_path, caplog):
    series(tmp_path / "mr", [at(z, AcquisitionNumber=z % 2) for z in (0, 2, 1, 3)])
    assert greys(item(tmp_path, ["mr"])) == [0, 2, 1, 3]
    assert "one after the other" not in caplog.text


@pytest.mark.parametrize(
    "odd", [at(1, CORONAL), {}, at(1, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])], ids=range(3)
)
def test_a_scout_is_left_out_and_the_slices_keep_their_order(tmp_path, caplog, odd):
    series(tmp_path / "ct", [at(8), odd, at(0), at(4)])
    assert greys(item(tmp_path, ["ct"])) == [2, 3, 0]
    assert "scout or another single view beside their slices, which is LEFT OUT: ct." in caplog.text


def test_a_rotating_view_keeps_every_frame(tmp_path):
    turns = [[round(np.cos(a), 5), round(np.sin(a), 5), 0, 0, 0, -1] for a in (0, 0.4, 0.8, 1.2)]
    series(tmp_path / "mip", [at(0, axes, InstanceNumber=9 - n) for n, axes in enumerate(turns)])
    assert greys(item(tmp_path, ["mip"])) == [3, 2, 1, 0]


def test_version_2_keeps_its_own_order_of_frames(tmp_path):
    series(tmp_path / "phases", [at(z, AcquisitionNumber=n) for n in (1, 2) for z in (0, 4)])
    series(tmp_path / "scout", [at(8), at(1, CORONAL), at(0), at(4)])
    item(tmp_path, ["phases", "scout"])
    (path,) = tmp_path.glob("*.jsonl")
    assert greys(read_items(DataSource(path=path).at_version(2))[0]) == [0, 2, 1, 3, 0, 1, 2, 3]


def test_without_positions_the_order_is_by_number_and_then_by_name(tmp_path):
    series(tmp_path / "numbered", [{"InstanceNumber": n} for n in (10, 2, 1)])
    series(tmp_path / "named", [{}] * 11)
    (tmp_path / "video").mkdir()
    for n in (10, 9):
        Image.new("L", (4, 4), n).save(tmp_path / f"video/f{n}.png")
    found = item(tmp_path, ["numbered", "named/", "video"], max_frames=11)
    assert greys(found) == [2, 1, 0, *range(11), 9, 10]


def test_placeholders_follow_the_frames(tmp_path):
    (tmp_path / "a.dcm").write_bytes(dicom(flat(1, 2)))
    (tmp_path / "b.dcm").write_bytes(dicom(flat(3)))
    found = item(tmp_path, ["a.dcm", "b.dcm"], "Is <image 2> from <image 1>?")
    assert found.question == "Is <image 3> from <image 1> <image 2>?"


def test_a_folder_that_is_not_one_whole_series_is_refused(tmp_path):
    series(tmp_path / "study/mixed", [{}, {"SeriesInstanceUID": "1.3"}])
    series(tmp_path / "cut", [{}, {}])
    (tmp_path / "cut/IM2.dcm").write_bytes(b"")
    causes = {
        "study/mixed": "holds 2 series",
        "study": "folders in it: mixed",
        "cut": "IM2.dcm: cannot be read",
    }
    for name, cause in causes.items():
        with pytest.raises(InputError, match=f"item q: .*{cause}"):
            file_digests([item(tmp_path, [name])])
