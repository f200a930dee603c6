"""Finding pictures that differ at most in size, compression, shading, orientation or a standard crop."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from hashlib import sha256
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageChops

from evolve.data.images.decode import decode
from evolve.data.images.prepare import survey
from evolve.data.items import ImageRef, Item

_SIDE = 32
# Two scans of one body part share their outline, so the fine detail has to agree as well.
_MIN_OUTLINE_CORRELATION, _MIN_DETAIL_CORRELATION, _MAX_TINT_DIFFERENCE = 0.97, 0.9, 24
# Locality-sensitive hashing: two pictures are compared only if they agree on all the bits of some band.
_BANDS, _BITS = 48, 16
_NEIGHBOURS = 64
# It is smooth, so that compression hardly changes how well a picture agrees with it.
_PATTERN = np.random.RandomState(0).standard_normal((4, 4)).repeat(_SIDE // 4, 0).repeat(_SIDE // 4, 1)

# A margin differs from the corner's colour by at most this, and a crop counts if it keeps such a share.
_MARGIN_NOISE, _LEAST_KEPT, _MOST_KEPT = 24, 0.25, 0.99

# The file's digest, and small copies of its picture: the whole of it, and then its standard crops.
HashedThumbnail = tuple[bytes, list[NDArray[np.uint8]]]


def picture_clusters(items: Iterable[Item]) -> dict[ImageRef, int]:
    """Return a number for each image that can be read. Copies and near copies have the same number."""
    return clusters_of(survey(items, thumbnail)[0])


def first_copies(items: Iterable[tuple[Item, Sequence[str]]]) -> dict[str, str]:
    """Map the digest of each near copy to the one that stands for its picture. Items come with theirs."""
    every = list(items)
    digests = {ref: digest for item, own in every for ref, digest in zip(item.images, own, strict=False)}
    clusters, first = picture_clusters(item for item, _ in every), dict[int, str]()
    found = sorted((digest, clusters[ref]) for ref, digest in digests.items() if ref in clusters)
    return {
        digest: first[cluster] for digest, cluster in found if first.setdefault(cluster, digest) != digest
    }


def thumbnail(ref: ImageRef) -> HashedThumbnail:
    """Return the digest of an image's file and small copies of the image, for comparison."""
    data = ref.read()
    image = decode(data, ref.name, max_side=8 * _SIDE, background="white", rough=True)
    parts = [image, *map(image.crop, _standard_crops(image))]
    small = [np.asarray(part.resize((_SIDE, _SIDE), Image.Resampling.LANCZOS)) for part in parts]
    return sha256(data).digest(), small


def _standard_crops(image: Image.Image) -> list[tuple[int, int, int, int]]:
    """Return the boxes to which tools cut a picture: its central square, and all but plain margins."""
    (width, height), side = image.size, min(image.size)
    left, top = (width - side) // 2, (height - side) // 2
    corner = Image.new(image.mode, image.size, image.getpixel((0, 0)))
    content = ImageChops.difference(image, corner).point(lambda value: value > _MARGIN_NOISE).getbbox()
    boxes = [(left, top, left + side, top + side), content or (0, 0, 0, 0)]
    return [b for b in boxes if _LEAST_KEPT <= (b[2] - b[0]) * (b[3] - b[1]) / (width * height) <= _MOST_KEPT]


def clusters_of(thumbnails: Mapping[ImageRef, HashedThumbnail]) -> dict[ImageRef, int]:
    """Return what `picture_clusters` does, from thumbnails that are already made."""
    # Sorted, so that the order of the rows cannot matter.
    small = dict(sorted(thumbnails.values(), key=lambda pair: pair[0]))
    cluster = dict(zip(small, _clusters(list(small.values())), strict=True))
    return {ref: cluster[digest] for ref, (digest, _) in thumbnails.items()}


def _clusters(thumbnails: list[list[NDArray[np.uint8]]]) -> list[int]:
    """Return a cluster number for each picture. Near copies get the same number."""
    if not (count := len(thumbnails)):
        return []
    # The whole pictures come first. Each crop starts in the cluster of its picture.
    pictures = [own[0] for own in thumbnails] + [crop for own in thumbnails for crop in own[1:]]
    parent = [*range(count), *(index for index, own in enumerate(thumbnails) for _ in own[1:])]
    # So does the negative of a grey one, since a radiograph is stored with either white or black bones.
    grey = [index for index, picture in enumerate(pictures) if _is_grey(picture)]
    pictures += [np.invert(pictures[index]) for index in grey]
    parent += [parent[index] for index in grey]

    def root(index: int) -> int:
        while parent[index] != index:
            parent[index] = parent[parent[index]]
            index = parent[index]
        return index

    # Noise can give two copies different standard orientations, so they are also compared as they are.
    for shown in pictures, list(map(_in_standard_orientation, pictures)):
        for a, b in _pairs_with_like_detail(shown):
            # Two crops that agree are no copies: the pictures may differ in what was cut, as in a position.
            if min(a, b) < count and root(a) != root(b) and _alike(shown[a], shown[b]):
                parent[root(a)] = root(b)
    return [root(index) for index in range(count)]


def _is_grey(picture: NDArray[np.uint8]) -> bool:
    return bool(np.percentile(np.ptp(picture, axis=2), 90) < _MAX_TINT_DIFFERENCE)


def _in_standard_orientation(picture: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Return the one of a picture's eight flips and turns that agrees best with a fixed pattern."""
    grey = picture.mean(axis=2)
    best = np.argmax([np.vdot(each, _PATTERN) for each in _orientations(grey)])
    return _orientations(picture)[best]


def _orientations(array: NDArray[Any]) -> list[NDArray[Any]]:
    return [
        side[::down, ::across]
        for side in (array, array.swapaxes(0, 1))
        for down in (1, -1)
        for across in (1, -1)
    ]


def _pairs_with_like_detail(pictures: list[NDArray[np.uint8]]) -> Iterator[list[int]]:
    detail = np.empty((len(pictures), (_SIDE - 2) ** 2), np.float32)
    for index, picture in enumerate(pictures):
        detail[index] = _detail(picture)
    for bucket in _buckets(detail):
        for start in range(0, len(bucket), _NEIGHBOURS):
            near = bucket[start : start + 2 * _NEIGHBOURS]
            alike = np.triu(detail[near] @ detail[near].T > _MIN_DETAIL_CORRELATION, 1)
            yield from near[np.argwhere(alike)].tolist()


def _buckets(detail: NDArray[np.float32]) -> Iterator[NDArray[np.intp]]:
    """Yield the indices of each set of pictures whose hashes agree on one band."""
    # RandomState's stream is the same in every numpy release, and a frozen split may depend on it.
    planes = np.random.RandomState(0).standard_normal((_BANDS, detail.shape[1], _BITS)).astype(np.float32)
    for band in planes:
        keys = (detail @ band > 0) @ (1 << np.arange(_BITS))
        order = np.argsort(keys, kind="stable")
        edges = np.flatnonzero(np.diff(keys[order], prepend=-1, append=-1))
        for index in np.flatnonzero(np.diff(edges) > 1):
            yield order[edges[index] : edges[index + 1]]


def _detail(picture: NDArray[np.uint8]) -> NDArray[np.float32]:
    """Return the picture's fine detail (its Laplacian) as a unit vector."""
    grey = picture.mean(axis=2, dtype=np.float32)
    around = grey[:-2, 1:-1] + grey[2:, 1:-1] + grey[1:-1, :-2] + grey[1:-1, 2:]
    return _unit(4 * grey[1:-1, 1:-1] - around)


def _alike(one: NDArray[np.uint8], other: NDArray[np.uint8]) -> bool:
    """Return whether two pictures agree in outline and in tint."""
    greys = [picture.mean(axis=2, keepdims=True, dtype=np.float32) for picture in (one, other)]
    tint = np.abs((one - greys[0]) - (other - greys[1])).max(axis=2)
    return bool(
        _unit(greys[0]) @ _unit(greys[1]) > _MIN_OUTLINE_CORRELATION
        and np.percentile(tint, 99) < _MAX_TINT_DIFFERENCE
    )


def _unit(values: NDArray[np.float32]) -> NDArray[np.float32]:
    centred = values.ravel() - values.mean()
    return np.asarray(centred / max(float(np.linalg.norm(centred)), 1e-3), np.float32)
