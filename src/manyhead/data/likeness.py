"""Which images are copies of each other, or neighbouring frames, judged on thumbnails."""

import os
import re
import tempfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from manyhead.console import progress
from manyhead.data.images import read_values
from manyhead.data.listing import address_of
from manyhead.data.photos import DECODING_ERRORS, check_pixels, open_photo, orientation_of, turned
from manyhead.errors import InputError
from manyhead.geometry import Array
from manyhead.threads import ordered_map

SIDE = 32
"""Of a thumbnail. An animal of a twentieth of the image's side still fills a cell."""
SKETCH_SIDE = 8
"""Of the grey sketch by which candidates are searched."""
SMALL = 4 * SIDE
"""In an image with a shorter side, compression shows in the thumbnail, which is then blurred."""
LIGHT_BLUR, COLOUR_BLUR = 1.0, 3.0
"""Deviations, in cells."""
LEAST_CONTRAST = 1.0
"""A thumbnail with a smaller deviation, in grey values, shows nothing to compare."""

MOST_MEAN_GAP = 0.05
"""Between copies: the root mean square difference, in deviations of a thumbnail."""
MOST_LOCAL_GAP = 0.07
"""Between copies: the largest difference in any cell, as a share of a thumbnail's range."""
MOST_SKETCH_GAP = 0.3
NOISE = 1.0
"""In grey values: what rounding and compression add to the mean gap, and twice to the local."""
MOST_GAIN = 1.4
MOST_BRIGHTENING = 50

FAR_FRAMES = 8
"""Footage differs more over this many frames than over one. Other numbered files do not."""
FEWEST_FRAMES = 2 * FAR_FRAMES
MOST_USUAL_FRAME_GAP = 0.42
"""The median gap between neighbouring frames, as a share of that over `FAR_FRAMES`."""
MOST_FRAME_GAP = 0.6
"""A larger one is a change of scene."""

TREES, LEAF, CANDIDATES = 4, 512, 8
AT_ONCE = 256

ROBOFLOW_VERSION = re.compile(r"(.+_[a-z]{3,4})\.rf\.[0-9a-z]+\.\w+", re.IGNORECASE)
_CHANGE = r"aug(mented)?|[hv]?flip(ped)?(_?(h|v|lr|ud))?|mirror(ed)?|rot(ated?|ation)?|copy"
AUGMENTATION = re.compile(
    rf"([-_ ]+({_CHANGE})[-_ ]?\d*)+$|^(({_CHANGE})\d*[-_ ]+)+", re.IGNORECASE
)
LAST_NUMBER = re.compile(r"(.*?)(\d+)(\D*)", re.DOTALL)
THUMBNAIL = np.dtype([("cells", np.uint8, (SIDE, SIDE, 3)), ("small", bool)])

Preview = Callable[[str], Array | None]


class Link(NamedTuple):
    gap: float
    """How much the two images differ, from 0."""
    one: int
    other: int
    copy: bool
    """They show the same. Otherwise they are neighbouring frames, or named as versions."""


def links_between(images: Sequence[str]) -> list[Link]:
    """By the images' places in the sequence, the closest first. Time grows as n log n."""
    if len(images) < 2:
        return []
    with tempfile.TemporaryFile() as file:  # a million thumbnails are 3 GB
        thumbnails = np.asarray(np.memmap(file, THUMBNAIL, "w+", shape=len(images)))
        sketches = _fill(thumbnails, images, preview)
        shown = np.flatnonzero(sketches.any(1))
        links = [
            *_copies(thumbnails, shown[_candidates(sketches[shown])]),
            *(link for run in _numbered(images, shown) for link in _frames(sketches, run)),
            *_versions(images),
        ]
    return sorted(links)


def likenesses(images: Sequence[str], others: Sequence[str], read: Preview) -> tuple[Array, int]:
    """Which images are a copy, a version or a neighbouring frame of any of the `others`.

    Also returns a checksum of what the images show.
    """
    count, alike = len(images), np.zeros(len(images) + len(others), bool)
    if not images:
        return alike[:0], 0
    with tempfile.TemporaryFile() as file:
        thumbnails = np.asarray(np.memmap(file, THUMBNAIL, "w+", shape=len(alike)))
        sketches = _fill(thumbnails, [*images, *others], read)
        shown = np.flatnonzero(sketches[:count].any(1))
        footage = [run for run in _numbered(images, shown) if _is_footage(images, sketches, run)]
        for start in range(count, len(alike), AT_ONCE):
            products = sketches[start : start + AT_ONCE] @ sketches[:count].T / SKETCH_SIDE**2
            gaps = np.sqrt((2 - 2 * products).clip(0))
            nearest = np.argsort(gaps, kind="stable")[:, : CANDIDATES**2]
            rows, ranks = np.nonzero(np.take_along_axis(gaps, nearest, 1) <= MOST_SKETCH_GAP)
            pairs = np.column_stack([nearest[rows, ranks], start + rows])
            alike[[link.one for link in _copies(thumbnails, pairs)]] = True
            for run in footage:
                alike[_frames_near(images, sketches, run, gaps[:, run])] = True
        checksum = zlib.crc32(thumbnails[:count].view(np.uint8).data)
    for link in _versions([*others, *images]):
        alike[link.other - len(others)] |= link.one < len(others) <= link.other
    return alike[:count], checksum


def _is_footage(images: Sequence[str], sketches: Array, run: Array) -> bool:
    return address_of(images[run[0]]).frame is not None or any(_frames(sketches, run))


def _frames_near(images: Sequence[str], sketches: Array, run: Array, gaps: Array) -> Array:
    """The rows of a run that lie around where it shows one of some images, at (images, run) gaps.

    It shows one where a frame is as like it as like a frame beside it.
    """
    steps = np.diff(sketches[run], axis=0).std(1)
    reach, nearest = np.maximum(np.pad(steps, (0, 1)), np.pad(steps, (1, 0))), gaps.argmin(1)
    shown = nearest[gaps.min(1) <= np.minimum(reach[nearest], MOST_SKETCH_GAP)]
    numbers = np.array(
        [int(parts[2]) for row in run if (parts := LAST_NUMBER.fullmatch(images[row]))]
    )
    return np.asarray(run[(np.abs(numbers - numbers[shown, None]) <= FAR_FRAMES).any(0)])


def preview(image: str) -> Array | None:
    """(height, width, 1 or 3) uint8, of a volume's middle slice. None if it cannot be read."""
    try:
        if image.lower().endswith((".jpg", ".jpeg")):
            return _drafted(image)
        planes = read_values(image, colours=True).planes
    except (InputError, *DECODING_ERRORS):
        return None
    plane: Array = planes[len(planes) // 2][..., : 3 if planes.shape[3] >= 3 else 1]
    if plane.dtype != np.uint8:
        plane = np.nan_to_num(plane.astype(np.float32), posinf=0, neginf=0)
        plane = ((plane - plane.min()) * (255 / (np.ptp(plane) or 1))).round().astype(np.uint8)
    return plane


def _drafted(path: str) -> Array:
    """JPEG can be decoded at down to an eighth of its size, for a fraction of the work."""
    with open_photo(path) as photo:
        check_pixels(photo.width * photo.height)
        draft = photo.draft("RGB", (SMALL, SMALL))
        # The draft's last row and column can be padding.
        width, height = map(round, draft[1][2:]) if draft else photo.size
        pixels = np.asarray(photo.convert("RGB"))[None, :height, :width]
        return np.asarray(turned(pixels, orientation_of(photo))[0])


def _softened(cells: Array) -> Array:
    """Without the detail that resizing and JPEG change, which is more in colour than in light."""
    channels = cv2.cvtColor(cells, cv2.COLOR_RGB2YCrCb)
    soft = cv2.GaussianBlur(channels, (0, 0), COLOUR_BLUR)
    soft[..., 0] = cv2.GaussianBlur(channels[..., 0], (0, 0), LIGHT_BLUR)
    return cv2.cvtColor(soft, cv2.COLOR_YCrCb2RGB)


def _fill(thumbnails: Array, images: Sequence[str], read: Preview) -> Array:
    """Make the thumbnails. Returns their sketches, which are zero where nothing is shown."""

    def fill(start: int) -> Array:
        for row, image in enumerate(images[start : start + AT_ONCE], start):
            if (pixels := read(image)) is not None:
                cells = cv2.resize(pixels, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
                thumbnails[row] = np.atleast_3d(cells), min(pixels.shape[:2]) < SMALL
        return _sketches(thumbnails["cells"][start : start + AT_ONCE])

    starts = range(0, len(images), AT_ONCE)
    with progress() as bar:
        filled = bar.track(ordered_map(fill, starts), len(starts), description="Finding copies")
        return np.concatenate(list(filled))


def _sketches(thumbnails: Array) -> Array:
    """(N, cells), with a mean of 0 and a deviation of 1."""
    grey = thumbnails @ np.full(3, 1 / 3, np.float32)
    grey -= grey.mean((1, 2), keepdims=True)
    cell = SIDE // SKETCH_SIDE
    cells = grey.reshape(-1, SKETCH_SIDE, cell, SKETCH_SIDE, cell).mean((2, 4))
    cells = cells.reshape(len(grey), -1) * (grey.std((1, 2)) >= LEAST_CONTRAST)[:, None]
    return np.asarray(cells / cells.std(1, keepdims=True).clip(1e-6))


def _candidates(sketches: Array) -> Array:
    """(N, 2) rows: each sketch with the nearest few that are close enough for a copy."""
    rng, found = np.random.default_rng(0), [np.empty((0, 2), int)]
    reach = MOST_SKETCH_GAP**2
    for _ in range(TREES if len(sketches) > LEAF else len(sketches) > 1):
        for leaf in _leaves(sketches, np.arange(len(sketches)), rng):
            some = sketches[leaf]
            squared_gaps = 2 - 2 * (some @ some.T) / some.shape[1]
            np.fill_diagonal(squared_gaps, np.inf)
            rows = np.flatnonzero(squared_gaps.min(1) <= reach)
            nearest = np.argsort(squared_gaps[rows], kind="stable")[:, :CANDIDATES]
            pairs = np.stack(np.broadcast_arrays(rows[:, None], nearest), -1).reshape(-1, 2)
            found.append(leaf[pairs[squared_gaps[*pairs.T] <= reach]])
    return np.unique(np.sort(np.concatenate(found)), axis=0)


def _leaves(sketches: Array, rows: Array, rng: np.random.Generator) -> Iterator[Array]:
    """Of a random projection tree. Close sketches are in one leaf in most such trees."""
    if len(rows) <= LEAF:
        yield rows
        return
    one, other = sketches[rng.choice(rows, 2, replace=False)]
    ordered = rows[np.argsort(sketches[rows] @ (one - other), kind="stable")]
    for half in np.array_split(ordered, 2):
        yield from _leaves(sketches, half, rng)


def _copies(thumbnails: Array, candidates: Array) -> Iterator[Link]:
    """Those that agree in every cell, up to brightness.

    A mean alone would join all photos of a fixed camera, wherever its small subject is.
    """
    for start in range(0, len(candidates), AT_ONCE):
        pairs = candidates[start : start + AT_ONCE]
        cells = thumbnails["cells"][pairs]
        for row in np.flatnonzero(thumbnails["small"][pairs].any(1)):
            cells[row] = _softened(cells[row, 0]), _softened(cells[row, 1])
        values = cells.reshape(len(pairs), 2, -1)
        means, deviations = values.mean(2), values.std(2)
        rows, brighter = np.arange(len(pairs)), means.argmax(1)
        bright, dark = values[rows, brighter], values[rows, 1 - brighter]
        differences = _in_tones_of(bright, dark) - bright
        mean_gaps = differences.std(1) / deviations.max(1)
        same = (
            (np.abs(differences).max(1) <= MOST_LOCAL_GAP * np.ptp(bright, axis=1) + 2 * NOISE)
            & (differences.std(1) <= MOST_MEAN_GAP * deviations.max(1) + NOISE)
            & (deviations.max(1) <= MOST_GAIN * deviations.min(1))
            & (np.ptp(means, axis=1) <= MOST_BRIGHTENING)
        )
        gaps = mean_gaps[same].tolist()
        for gap, (one, other) in zip(gaps, pairs[same].tolist(), strict=True):
            yield Link(gap, one, other, copy=True)


def _in_tones_of(bright: Array, dark: Array) -> Array:
    """Each row of `dark` with the histogram of `bright`, which undoes gain, gamma and clipping."""
    matched = np.empty(dark.shape, np.float32)
    ranked = np.argsort(dark, kind="stable")
    np.put_along_axis(matched, ranked, np.sort(bright, kind="stable"), axis=1)
    return matched


def _numbered(images: Sequence[str], rows: Array) -> Iterator[Array]:
    """The rows whose paths differ only in their last number, in its order."""
    series = defaultdict(list)
    for row in rows.tolist():
        if parts := LAST_NUMBER.fullmatch(images[row]):
            series[parts[1], parts[3]].append((int(parts[2]), row))
    short = []
    for own in series.values():
        if len(own) >= FEWEST_FRAMES:
            yield np.array([row for _, row in sorted(own)])
        elif len(own) > 1:
            short += [row for _, row in sorted(own)]
    if len(short) >= FEWEST_FRAMES:  # short clips are judged together
        yield np.array(short)


def _frames(sketches: Array, run: Array) -> Iterator[Link]:
    """If the run is footage: each frame with the next, but not across a cut."""
    frames = sketches[run]
    near, far = ((frames[lag:] - frames[:-lag]).std(1) for lag in (1, FAR_FRAMES))
    if np.median(near) < MOST_USUAL_FRAME_GAP * np.median(far):
        for index in np.flatnonzero(near < MOST_FRAME_GAP * np.median(far)).tolist():
            yield Link(float(near[index]), int(run[index]), int(run[index + 1]), copy=False)


def _versions(images: Sequence[str]) -> Iterator[Link]:
    """Augmented versions of `cat.jpg` are named `cat_flip.jpg`, or `cat_jpg.rf.HASH.jpg`."""
    first: dict[str, int] = {}
    for row, image in enumerate(images):
        folder, name = os.path.split(image)
        if roboflow := ROBOFLOW_VERSION.fullmatch(name):
            original = roboflow[1]
        else:
            stem, suffix = os.path.splitext(name)
            plain = AUGMENTATION.sub("", stem)
            # `cat_rot90` may be the class and an angle, if the photo's own number is not in it.
            original = f"{folder}/{plain}{suffix}" if re.search(r"\d", plain) else image
        if first.setdefault(original, row) != row:
            yield Link(0, first[original], row, copy=False)
