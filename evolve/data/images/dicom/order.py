"""Putting the frames of a series, or of one file, in anatomical order."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from operator import mul

from evolve.files.notices import notice


@dataclass(frozen=True, slots=True)
class Place:
    """Where a frame lies in the patient, and when it was taken. None for what its file does not say."""

    # The direction at right angles to the frame, and the frame's distance along it in millimetres.
    normal: tuple[float, ...] | None
    depth: float | None
    instance: int | None
    # Its time point, echo and so on.
    fields: tuple[tuple[float, str], ...]
    scout: bool
    # The header's other values by tag, as they are stored.
    others: dict[int, bytes]

    def parallel(self, other: "Place") -> bool:
        if self.normal and other.normal:
            return bool(sum(map(mul, self.normal, other.normal)) > 0.999)
        return self.normal == other.normal


# Takes the frames' places, and returns the indices of those to show, in order.
FrameOrder = Callable[[Sequence[Place]], list[int]]


def anatomical_order(frames: Sequence[Place]) -> list[int]:
    """Return the frames' indices by plane, then by phase, and then by depth, without any scouts.

    Frames that none of these tells apart go by their instance numbers, or else keep their order.
    """
    numbered = all(frame.instance is not None for frame in frames)
    indices = sorted(range(len(frames)), key=lambda n: (frames[n].instance or 0) * numbered)
    planes: list[list[int]] = []
    for n in [n for n in indices if not frames[n].scout] or indices:
        # Only the latest planes are tried, since a rotating view has a new one in every frame.
        if plane := next((p for p in planes[-32:] if frames[p[0]].parallel(frames[n])), None):
            plane.append(n)
        else:
            planes.append([n])
    if max(map(len, planes)) > max(2, len(frames) / 2):
        planes = [plane for plane in planes if len(plane) > 1]
    volumes = [volume for plane in planes for volume in _volumes(frames, plane)]
    if sum(map(len, volumes)) < len(frames):
        notice("scouts", "hold a scout or another single view beside their slices, which is LEFT OUT")
    if 1 < len(volumes) < sum(map(len, volumes)):
        notice(
            "several_volumes", "hold several phases, echoes or planes, which are shown one after the other"
        )
    return [n for volume in volumes for n in volume]


def _volumes(frames: Sequence[Place], plane: list[int]) -> list[list[int]]:
    """Divide parallel frames into sets that each pass through the patient once, and sort those by depth."""
    depth = {n: frames[n].depth or 0 for n in plane}
    ordered = sorted(plane, key=depth.__getitem__)
    if len(positions := set(depth.values())) == 1:
        return [sorted(plane, key=lambda n: frames[n].fields) if frames[plane[0]].normal else plane]
    # The patient may have moved between two phases. Only evenly spaced slices are sure to be one pass.
    gaps = sorted(depth[b] - depth[a] for a, b in pairwise(ordered))
    twins = [(a, b) for a, b in pairwise(ordered) if depth[b] - depth[a] <= 0.9 * gaps[len(gaps) * 3 // 4]]
    for at in range(len(frames[0].fields)):
        if all(frames[a].fields[at] == frames[b].fields[at] for a, b in twins):
            continue
        parts: dict[tuple[float, str], list[int]] = {}
        for n in ordered:
            parts.setdefault(frames[n].fields[at], []).append(n)
        # A field that changes along one pass, as its time may, gives parts that do not all overlap.
        if max(depth[part[0]] for part in parts.values()) < min(depth[part[-1]] for part in parts.values()):
            return [volume for value in sorted(parts) for volume in _volumes(frames, parts[value])]
    # Any other value, even a maker's private one, divides the frames if each part has every position.
    ordered.sort(key=lambda n: (depth[n], frames[n].fields))
    for tag in frames[plane[0]].others if len(positions) < len(plane) else ():
        alike: dict[bytes | None, list[int]] = {}
        for n in ordered:
            alike.setdefault(frames[n].others.get(tag), []).append(n)
        if len(alike) > 1 and all({depth[n] for n in part} == positions for part in alike.values()):
            return [volume for part in alike.values() for volume in _volumes(frames, part)]
    # Failing that, the first frame in each position belongs to the first pass.
    passes: dict[int, list[int]] = {}
    seen: Counter[float] = Counter()
    for n in ordered:
        passes.setdefault(seen[depth[n]], []).append(n)
        seen[depth[n]] += 1
    return list(passes.values())
