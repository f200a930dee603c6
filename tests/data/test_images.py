import asyncio
import struct
import zlib
from hashlib import sha256
from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from evolve.data.images.decode import decode
from evolve.data.images.prepare import ImagePrep, ImageStore, file_digests, picture_digest
from evolve.data.images.refs import EmbeddedImage, FileImage
from evolve.data.items import Item
from evolve.data.v1.pictures import logged_digest
from evolve.errors import InputError


def saved(image, kind="png", **options):
    buffer = BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def held(data):
    return EmbeddedImage("picture", lambda: data)


def shown(data, max_side=768, background="white"):
    """Return the decoded pixels. An `ImageStore` would enlarge these tiny images."""
    return np.asarray(decode(data, "x", max_side=max_side, background=background))


@pytest.mark.parametrize(("kind", "dtype"), [("png", "<u2"), ("tiff", ">u2"), ("tiff", "f4")])
def test_deep_greys_stay_distinct(kind, dtype):
    data = saved(Image.fromarray(np.array([[0, 1000, 4000]], dtype)), kind)
    assert shown(data)[0, :, 0].tolist() == [0, 64, 255]


def test_deep_greys_keep_their_polarity_and_transparency():
    image = Image.fromarray(np.array([[0, 1000, 4000]], "<u2"))
    assert shown(saved(image, "tiff", tiffinfo={262: 0}))[0, :, 0].tolist() == [255, 191, 0]
    assert shown(saved(image, transparency=0))[0, :, 0].tolist() == [255, 64, 255]


def deep_png(pixels, clear=None):
    """Pillow cannot write 16-bit colour."""
    kind = {2: 4, 3: 2, 4: 6}[len(pixels[0])]
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", len(pixels), 1, 16, kind, 0, 0, 0)]
    chunks += [b"tRNS" + struct.pack(">3H", *clear)] if clear else []
    chunks += [b"IDAT" + zlib.compress(b"\0" + np.array(pixels, ">u2").tobytes()), b"IEND"]
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def tiff(body, tags):
    tags = {257: 1, 273: 122, 279: len(body)} | tags
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, n) for tag, n in sorted(tags.items()))
    return b"II*\0" + struct.pack("<IH", 8, 9) + entries + bytes(4) + body


def deep_tiff(pixel, *, planar=1, deflate=False):
    body = struct.pack("<3H", *pixel)
    body = zlib.compress(body) if deflate else body
    return tiff(body, {256: 1, 258: 16, 259: 8 if deflate else 1, 262: 2, 277: 3, 284: planar})


@pytest.mark.parametrize("dtype", ["i1", "<i2", "<u2", "<i4", "<u4"])
def test_a_grey_tiff_keeps_its_order_over_the_whole_range_of_its_type(dtype):
    kind = np.iinfo(dtype)
    body = np.array([kind.min + (kind.max - kind.min) // 3 * step for step in range(4)], dtype).tobytes()
    data = tiff(body, {256: 4, 258: kind.bits, 259: 1, 262: 1, 277: 1, 339: 2 if kind.min else 1})
    assert shown(data)[0, :, 0].tolist() == [0, 85, 170, 255]


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (deep_png([[200, 400, 1020]]), [[50, 100, 255]]),
        (deep_png([[30000] * 3, [31000] * 3, [34000] * 3]), [[0] * 3, [64] * 3, [255] * 3]),
        (deep_png([[0, 65535], [100, 65535], [400, 65535], [0, 0]]), [[n] * 3 for n in (0, 64, 255, 255)]),
        (deep_png([[200, 400, 1020, 65535], [0, 0, 0, 0]]), [[50, 100, 255], [255] * 3]),
        (deep_png([[20, 40, 255], [0, 0, 0]], clear=(0, 0, 0)), [[20, 40, 255], [255] * 3]),
        (deep_png([[65535] * 3]), [[255] * 3]),
        (deep_tiff([200, 400, 1020]), [[50, 100, 255]]),
        (deep_tiff([200, 400, 1020], deflate=True), [[50, 100, 255]]),
    ],
    ids=[
        "colour",
        "grey as colour",
        "grey with alpha",
        "alpha",
        "a clear colour",
        "white",
        "tiff",
        "deflated tiff",
    ],
)
def test_deep_colour_keeps_its_low_values(data, expected):
    assert shown(data)[0].tolist() == expected


def test_deep_colour_in_separate_planes_is_refused():
    with pytest.raises(InputError, match="separate planes"):
        shown(deep_tiff([200, 400, 1020], planar=2))


def test_transparency_is_laid_on_the_background():
    data = saved(Image.new("RGBA", (1, 1), (9, 9, 9, 0)))
    assert shown(data).tolist() == [[[255, 255, 255]]]
    assert shown(data, background="#ff0000").tolist() == [[[255, 0, 0]]]
    assert shown(saved(Image.new("P", (1, 1)), transparency=0)).tolist() == [[[255, 255, 255]]]


def test_palette_and_cmyk_become_rgb():
    assert shown(saved(Image.new("RGB", (1, 1), "blue").quantize())).tolist() == [[[0, 0, 255]]]
    assert shown(saved(Image.new("CMYK", (1, 1), (255, 0, 0, 0)), "tiff")).tolist() == [[[0, 255, 255]]]


def test_a_rotated_photograph_is_set_upright():
    exif = Image.Exif()
    exif[0x0112] = 6
    data = saved(Image.fromarray(np.array([[0, 255]], np.uint8)), exif=exif)
    assert shown(data)[:, :, 0].tolist() == [[0], [255]]


def test_the_longer_side_is_cut_and_never_enlarged():
    data = saved(Image.new("L", (40, 10)))
    assert (shown(data, max_side=20).shape, shown(data).shape) == ((5, 20, 3), (10, 40, 3))


@pytest.mark.parametrize(("kind", "greys"), [("MONOCHROME2", [0, 64, 255]), ("MONOCHROME1", [255, 191, 0])])
def test_dicom_is_rescaled_and_windowed(kind, greys):
    pydicom = pytest.importorskip("pydicom")
    file = pydicom.Dataset()
    file.SOPClassUID, file.SOPInstanceUID = pydicom.uid.CTImageStorage, "1.2.3"
    # -1000, -60 and 2000 HU, in a window from -160 to 240.
    file.set_pixel_data(np.array([[0, 940, 3000]], np.uint16), kind, 16)
    file.RescaleSlope, file.RescaleIntercept = 1, -1000
    file.WindowCenter, file.WindowWidth = [40, -600], [400, 1500]
    buffer = BytesIO()
    file.save_as(buffer, enforce_file_format=True)
    assert shown(buffer.getvalue())[0, :, 0].tolist() == greys


def test_the_digest_formula_never_changes():
    for version in (1, 2):
        recipe = b"picture/%d ab 768 jpeg 90 255,255,255" % version
        assert logged_digest("ab", ImagePrep(), version) == sha256(recipe).hexdigest()


def test_concurrent_requests_read_an_image_once_and_agree_with_the_preflight():
    reads, data = [], saved(Image.new("L", (4, 4)))
    item = Item("q", "g", images=(EmbeddedImage("x", lambda: reads.append(1) or data),))
    store = ImageStore(ImagePrep())

    async def many():
        return await asyncio.gather(*(store.pictures(item) for _ in range(20)))

    digests = {picture.digest for (picture,) in asyncio.run(many()) + asyncio.run(many())}
    assert len(reads) == 1
    assert digests == {picture_digest(file_digests([item])["q"][0], store.prep)}


def test_memory_is_bounded():
    reads, data = [], saved(Image.new("L", (4, 4)))
    ref, store = EmbeddedImage("x", lambda: reads.append(1) or data), ImageStore(ImagePrep(), memory=10)
    assert store.picture(ref) == store.picture(ref)
    assert len(reads) == 2


def test_a_corrupt_or_unwritable_cache_changes_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("EVOLVE_CACHE", str(tmp_path))
    data = saved(Image.new("L", (1, 1), 7))

    def sent():
        return ImageStore(ImagePrep()).picture(held(data)).data

    first = sent()
    (entry,) = tmp_path.glob("pictures-*/*/*")
    entry.write_bytes(entry.read_bytes()[:-20])
    assert sent() == first
    monkeypatch.setenv("EVOLVE_CACHE", str(entry))
    assert sent() == first


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_one_error_names_every_unusable_image_with_its_item(tmp_path):
    noise = Image.effect_noise((64, 64), 50)
    refs = {
        "no such image file": FileImage(str(tmp_path / "gone.png")),
        "not an image": held(b"<html>"),
        "damaged": held(saved(noise, "jpeg")[:900]),
        "limit of 80,000,000 pixels": held(b"P5 10000 9000 255 "),
        "2 frames": held(saved(noise, "tiff", save_all=True, append_images=[noise])),
    }
    with pytest.raises(InputError) as raised:
        file_digests([Item(f"q{n}", "g", images=(ref,)) for n, ref in enumerate(refs.values())])
    _, *lines, advice = str(raised.value).splitlines()
    assert "--skip-unreadable" in advice
    for n, (cause, line) in enumerate(zip(refs, lines, strict=True)):
        assert f"item q{n}" in line
        assert cause in line
