"""What a model is sent for a file."""

import asyncio
import threading
from hashlib import sha256
from io import BytesIO
from random import Random

import numpy as np
import pytest
from PIL import Image, ImageOps, PngImagePlugin

from evolve.data.images.as_is import as_is
from evolve.data.images.decode import decode
from evolve.data.images.picture import Transform, transformed
from evolve.data.images.prepare import ImagePrep, ImageStore, picture_digest
from evolve.data.images.refs import EmbeddedImage
from evolve.data.images.transforms import rendered
from evolve.data.items import Item
from evolve.errors import InputError
from tests.data.test_images import held, saved

SECRET = b"Jane Patient"


def photo(size=(96, 64)):
    blobs = np.random.default_rng(0).integers(0, 256, (4, 6, 3), dtype=np.uint8)
    return Image.fromarray(blobs).resize(size, Image.Resampling.BICUBIC)


def sent(data, **prep):
    return ImageStore(ImagePrep(**prep)).picture(held(data))


def seen(picture):
    """Return the picture as a server decodes it."""
    return Image.open(BytesIO(picture.data)).convert("RGB")


def error(a, b):
    return np.abs(np.asarray(a, int) - np.asarray(b, int)).mean()


def exif(orientation=1):
    tags = Image.Exif()
    tags[0x0112], tags[0x010E] = orientation, SECRET.decode()
    return tags


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize(
    ("kind", "options"),
    [("jpeg", {}), ("jpeg", {"progressive": True}), ("jpeg", {"restart_marker_rows": 1}), ("png", {})],
)
def test_a_file_that_fits_is_sent_as_it_is(mode, kind, options):
    data = saved(photo().convert(mode), kind, **options)
    new = sent(data)
    assert (new.data, new.mime) == (data, f"image/{kind}")
    assert new.digest == picture_digest(sha256(data).hexdigest(), ImagePrep())
    assert sent(data).data == data, "from the disk cache"


def with_text():
    info = PngImagePlugin.PngInfo()
    info.add_text("PatientName", SECRET.decode())
    info.add(b"prVt", SECRET, after_idat=True)
    return saved(photo(), pnginfo=info, exif=exif()) + SECRET


def with_late_comment():
    data = saved(photo(), "jpeg", progressive=True)
    at = data.rindex(b"\xff\xda")
    return data[:at] + b"\xff\xfe" + (len(SECRET) + 2).to_bytes(2) + SECRET + data[at:]


@pytest.mark.parametrize(
    ("data", "plain"),
    [
        (
            saved(photo(), "jpeg", exif=exif(), comment=SECRET, icc_profile=SECRET, xmp=SECRET) + SECRET,
            saved(photo(), "jpeg"),
        ),
        (with_late_comment(), saved(photo(), "jpeg", progressive=True)),
        (saved(photo(), "mpo", save_all=True, append_images=[photo((32, 32))]), saved(photo(), "jpeg")),
        (with_text(), saved(photo())),
    ],
    ids=["jpeg", "between scans", "previews", "png"],
)
def test_metadata_stays_on_this_machine(data, plain):
    assert data != plain
    assert sent(data).data == plain


UNUSUAL = {
    "turned jpeg": saved(photo(), "jpeg", exif=exif(6)),
    "mirrored jpeg": saved(photo(), "jpeg", exif=exif(2)),
    "turned png": saved(photo(), exif=exif(8)),
    "turned by xmp": saved(photo(), "jpeg", xmp=b'<x tiff:Orientation="3"/>'),
    "alpha": saved(Image.merge("RGBA", [*photo().split(), photo().convert("L")])),
    "clear colour": saved(Image.new("RGB", (40, 40)), transparency=(0, 0, 0)),
    "cmyk": saved(photo().convert("CMYK"), "jpeg"),
    "16 bits": saved(Image.fromarray(np.asarray(photo().convert("L"), "<u2") * 4)),
    "1 bit": saved(Image.new("1", (40, 40), 1)),
    "palette": saved(photo().quantize()),
    "webp": saved(photo(), "webp"),
}


@pytest.mark.parametrize("name", UNUSUAL)
def test_a_file_that_a_server_might_see_differently_is_encoded_again(name):
    picture = sent(UNUSUAL[name])
    assert as_is(UNUSUAL[name], 768, ("jpeg", "png"), compact=True) is None
    assert (picture.mime, SECRET in picture.data) == ("image/jpeg", False)
    assert error(seen(picture), decode(UNUSUAL[name], name, max_side=768, background="white")) < 5


def test_different_pixels_never_share_a_digest():
    grey = np.asarray(photo().convert("L"), "<u2")
    files = [
        *UNUSUAL.values(),
        saved(photo(), "jpeg"),
        saved(photo(), "jpeg", icc_profile=SECRET),
        # These differ only in bits that Pillow would drop.
        saved(Image.fromarray(grey + 1024)),
        saved(Image.fromarray(255 - grey + 1024)),
    ]
    settings = [{}, {"format": "png"}, {"quality": 50}, {"max_side": 48}, {"background": "black"}]
    pictures = [sent(data, **prep) for data in files for prep in settings]
    assert len({picture.digest for picture in pictures}) == len(pictures)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (saved(photo(), "jpeg")[:-200], "damaged"),
        (saved(photo())[:-200], "damaged"),
        (saved(photo(), save_all=True, append_images=[ImageOps.flip(photo())]), "2 frames"),
    ],
    ids=["jpeg", "png", "animation"],
)
def test_a_file_that_is_cut_short_or_animated_is_refused(data, cause):
    with pytest.raises(InputError, match=cause):
        sent(data)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("data", [saved(photo(), "jpeg", exif=exif()), with_text()], ids=["jpeg", "png"])
def test_whatever_is_sent_of_a_damaged_file_decodes_to_the_pixels_that_we_see(data):
    rng, passed = Random(0), 0
    for _ in range(300):
        at = rng.randrange(rng.choice([300, 700, len(data)]))
        damaged = data[:at] + rng.randbytes(rng.randrange(3)) + data[at + rng.randrange(3) :]
        if bare := as_is(damaged, 768, ("jpeg", "png"), compact=True):
            passed += 1
            ours = decode(damaged, "damaged", max_side=768, background="white")
            assert Image.open(BytesIO(bare)).convert("RGB").tobytes() == ours.tobytes()
    assert 0 < passed < 300


def test_a_bulky_png_is_sent_as_it_is_only_if_lossless_images_are_asked_for():
    data = saved(Image.frombytes("RGB", (400, 300), Random(0).randbytes(360_000)))
    assert (sent(data).mime, sent(data, format="png").data) == ("image/jpeg", data)


def test_lossless_images_and_a_lower_quality_are_obeyed():
    data = saved(photo(), "jpeg", quality=95)
    lossless = sent(data, format="png")
    assert (lossless.mime, error(seen(lossless), Image.open(BytesIO(data)))) == ("image/png", 0)
    assert sent(data, quality=30).data == saved(Image.open(BytesIO(data)), "jpeg", quality=30)


def test_a_transform_has_the_format_of_the_settings_and_not_of_the_file():
    for format_ in ("jpeg", "png"):
        crop = rendered(transformed([sent(saved(photo()), format=format_)], Transform("crop", (1, 1, 3, 3))))
        assert (crop.mime, Image.open(BytesIO(crop.data)).format) == (f"image/{format_}", format_.upper())


@pytest.mark.parametrize("orientation", [1, 3, 6])
@pytest.mark.parametrize("kind", ["jpeg", "png", "tiff"])
def test_a_large_photograph_looks_as_it_does_with_exact_scaling(kind, orientation):
    data = saved(photo((1001, 667)), kind, exif=exif(orientation))
    fast, exact = (
        seen(sent(data, max_side=200, format="png")),
        decode(data, kind, max_side=200, background="white"),
    )
    assert fast.size == exact.size == ((133, 200) if orientation == 6 else (200, 133))
    assert error(fast, exact) < 2


@pytest.mark.parametrize(
    ("size", "max_side", "whole", "content"),
    [
        ((4000, 120), 768, (768, 28), (768, 23)),
        ((120, 4000), 768, (28, 768), (23, 768)),
        ((14, 7), 768, (56, 28), (56, 28)),
        ((600, 2), 768, (768, 28), (768, 3)),
        ((28, 28), 768, (28, 28), (28, 28)),
        ((100, 50), 8, (28, 28), (28, 14)),
        ((8000, 30), 8000, (8000, 40), (8000, 30)),
    ],
)
def test_no_image_is_too_small_or_too_thin_for_a_model(size, max_side, whole, content):
    image = seen(sent(saved(Image.new("RGB", size, "blue")), max_side=max_side, format="png"))
    left, top, right, bottom = ImageOps.invert(image).getbbox()
    assert (image.size, (right - left, bottom - top)) == (whole, content)


@pytest.mark.parametrize("size", [(4000, 120), (28, 28), (30, 700)])
@pytest.mark.parametrize("step", [("resize", 16), ("resize", 256), ("crop", 0, 0, 2, 2), ("montage",)])
def test_no_transform_makes_an_image_too_small_for_a_model(size, step):
    sources = [sent(saved(Image.new("RGB", size)))] * (2 if step[0] == "montage" else 1)
    assert min(seen(rendered(transformed(sources, Transform(step[0], step[1:])))).size) >= 28


def test_images_are_prepared_ahead_of_need_and_a_failure_waits_until_it_matters():
    reads, last, data = [], threading.Event(), saved(photo())
    good = Item("a", "g", images=(EmbeddedImage("a", lambda: reads.append(1) or last.set() or data),))
    bad, store = Item("b", "g", images=(held(b"<html>"),)), ImageStore(ImagePrep())
    with store.preparing([bad, good]):
        assert last.wait(30)
    assert (asyncio.run(store.pictures(good))[0].data, reads) == (data, [1])
    with pytest.raises(InputError, match="not an image"):
        asyncio.run(store.pictures(bad))
