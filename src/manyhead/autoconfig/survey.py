"""What the labels and a few dozen images say about a data set. Test data has no say."""

import importlib.util
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from manyhead import geometry
from manyhead.autoconfig.things import ThingSurvey, survey_things
from manyhead.console import note
from manyhead.data.guess_pixels import is_ct
from manyhead.data.images import Picture, read_values
from manyhead.data.samples import Reading, Sample
from manyhead.data.scenes import by_image
from manyhead.data.splits import group_of
from manyhead.errors import InputError
from manyhead.geometry import Array
from manyhead.recipe import Training
from manyhead.tasks import CATEGORY, Marks, Task

IMAGES_OPENED = 40
MOST_IMAGES_MEASURED = 2000
ASSUMED_SIZE = (256.0, 256.0)
ELONGATED = 2.5  # long side over short side
NESTED_SHARE = 0.8  # of a box's area that lies in another
FEWEST_IN_A_CLASS = 10


@dataclass(frozen=True)
class BoxSurvey:
    count: int
    small: float
    """The size of the small objects, or the usual size of the smallest class if that is less.
    Sizes are roots of areas, in pixels."""
    usual: float
    most_in_an_image: int = 1
    name: str | None = None
    """Of the class, if there is just one."""
    awkward: float = 0.0
    """The share of boxes that are long and thin, or lie within another."""
    shape_spread: float = 0.0
    """The deviation of log(width / height) within a class, which three classes in four exceed."""


@dataclass(frozen=True)
class PointSurvey:
    span: float
    """The usual extent of a sample's points, in pixels."""
    roaming: float = 0.0
    """The standard deviation of their centre over the samples, in pixels."""
    tilting: float = 0.0
    """The range of degrees, up to 180, in which nine in ten samples point up or down."""


@dataclass(frozen=True)
class Survey:
    images: int
    size: Array = field(default_factory=lambda: np.array(ASSUMED_SIZE))
    """The median width and height, in pixels."""
    photos: bool = True
    channels: int = 3
    slices: int = 1
    spacing: Array | None = None
    """Of volumes: the median millimetres between columns, rows and slices."""
    ct: bool = False
    boxes: BoxSurvey | None = None
    """Of the objects to find."""
    points: PointSurvey | None = None
    gpu: bool = False
    things: ThingSurvey | None = None
    groups: int | None = None
    axis: int = 2
    """That the slices are counted along."""
    gaps: int = 0
    """Of the images, those without a label for the main task that has the fewest."""
    unlabelled: int = 0
    """Further images and frames."""
    small: bool = False
    """Whether a small model is asked for."""
    detail: float = 1.0
    """The factor on a detector's input that suits the time."""

    @property
    def labelled(self) -> int:
        return self.images - self.gaps


def survey(reading: Reading, tasks: Mapping[str, Task]) -> Survey:
    images = by_image([s for s in reading.samples if s.split != "test"] or reading.samples)
    measured = images[:: 1 + len(images) // MOST_IMAGES_MEASURED]
    boxes = _boxes(measured, len(images)) if reading.boxes == "find" else None
    points, gpu = _points([sample for image in measured for sample in image]), _has_gpu()
    if not (pictures := _opened(images[:: 1 + len(images) // IMAGES_OPENED])):
        return Survey(len(images), boxes=boxes, points=points, gpu=gpu)
    spacings = [picture.grid.spacing for picture in pictures if picture.grid]
    photos = all(map(_is_photo, pictures))
    return Survey(
        images=len(images),
        size=np.median([picture.size for picture in pictures], 0),
        photos=photos,
        channels=pictures[0].planes.shape[3],
        slices=int(np.mean([len(picture.planes) for picture in pictures])),
        spacing=np.median(spacings, 0) if spacings else None,
        ct=not photos and is_ct(reading),
        boxes=boxes,
        points=points,
        gpu=gpu,
        things=survey_things([sample for image in measured for sample in image], tasks),
        gaps=_gaps(images, tasks, reading.boxes == "find"),
        groups=len({group_of(image[0]) for image in images}),
    )


def _gaps(images: Sequence[Sequence[Sample]], tasks: Mapping[str, Task], finds: bool) -> int:
    """An image in which there is nothing to find lacks no label."""
    if finds:
        images = [one for one in images if any(sample.box is not None for sample in one)]
    main = [name for name, task in tasks.items() if task.role == "main"]
    counts = (sum(all(name not in s.raw for s in image) for image in images) for name in main)
    return max(counts, default=0)


def _opened(images: Sequence[Sequence[Sample]]) -> list[Picture]:
    """Without their values, since forty volumes could fill the memory."""
    pictures, failure = [], None
    for first, *_ in images:
        try:
            picture = read_values(first.image, colours=True)
        except InputError as error:
            failure = f"{first.origin}: {error}"
            continue
        hollow = np.broadcast_to(picture.planes.dtype.type(0), picture.planes.shape)
        pictures.append(Picture(hollow, picture.name, picture.grid))
    if not pictures:
        note(f"No image could be read, so photos are assumed; `check` says more. {failure}")
    return _as_photos(pictures)


def _as_photos(pictures: list[Picture]) -> list[Picture]:
    """Among 8-bit photos, one of 16 bits is a photo too."""
    if not any(map(_is_photo, pictures)):
        return pictures
    return [one for one in pictures if one.grid or one.planes.dtype != np.uint16]


def _is_photo(picture: Picture) -> bool:
    slices, _, _, channels = picture.planes.shape
    plain = not picture.grid and slices == 1 and channels in (1, 3)
    return plain and picture.planes.dtype == np.uint8


def _boxes(images: Sequence[Sequence[Sample]], all_images: int) -> BoxSurvey | None:
    sizes, shapes, classes, awkward, counts = [], [], [], [], []
    for image in images:
        drawn = [s for s in image if s.box is not None and not s.crowd and _has_area(s.box)]
        boxes = np.reshape([sample.box for sample in drawn], (-1, 4))
        sides, shared = geometry.box_sides(boxes), geometry.shared_area(boxes, boxes)
        nested = (shared > NESTED_SHARE * sides.prod(-1)).sum(0) > 1
        awkward += (nested | (sides.max(-1) > ELONGATED * sides.min(-1))).tolist()
        sizes += np.sqrt(sides.prod(-1)).tolist()
        shapes += np.log(sides[:, 0] / sides[:, 1]).tolist()
        classes += [str(sample.raw.get(CATEGORY, "")) for sample in drawn]
        counts.append(len(drawn))
    if not sizes:
        return None
    _, which, members = np.unique(classes, return_inverse=True, return_counts=True)
    common = np.flatnonzero(members >= FEWEST_IN_A_CLASS)
    of_classes = [np.median(np.array(sizes)[which == index]) for index in common]
    spreads = [np.std(np.array(shapes)[which == index]) for index in common]
    return BoxSurvey(
        count=round(len(sizes) * all_images / len(images)),
        small=float(min([np.percentile(sizes, 10), *of_classes])),
        usual=float(np.median(sizes)),
        most_in_an_image=max(counts),
        name=names[0] if len(names := sorted(set(classes) - {""})) == 1 else None,
        awkward=float(np.mean(awkward)),
        shape_spread=float(np.percentile(spreads or [0], 25, method="lower")),
    )


def _has_area(box: Array) -> bool:
    return bool(np.isfinite(box).all() and (geometry.box_sides(box) > 0).all())


def _points(samples: Sequence[Sample]) -> PointSurvey | None:
    every = [raw for sample in samples for raw in sample.raw.values() if isinstance(raw, Marks)]
    alike = np.array([marks.rows[:, :2] for marks in every if marks.names == every[0].names])
    if not len(alike) or not len(xy := alike[np.isfinite(alike[..., 0]).sum(1) > 1]):
        return None
    low, high = np.nanmin(xy, 1), np.nanmax(xy, 1)
    return PointSurvey(
        span=float(np.median((high - low).max(-1))),
        roaming=float(np.linalg.norm(((low + high) / 2).std(0))),
        tilting=_tilting(xy @ (1, 1j)),
    )


def _tilting(points: Array) -> float:
    """Of the line between the two of the (samples, points) x + iy that lie farthest apart.

    Whether it points left or right does not count, since an upright animal may face either way.
    """
    some = points[:: 1 + len(points) // 100]
    apart = np.nansum(np.abs(some[:, :, None] - some[:, None]), 0)
    first, second = np.unravel_index(apart.argmax(), apart.shape)
    angles = np.angle(points[:, first] - points[:, second])
    slopes = np.degrees(np.arcsin(np.sin(angles[np.isfinite(angles)])))
    return float(np.ptp(np.percentile(slopes, [5, 95]))) if len(slopes) else 0.0


def _has_gpu() -> bool:
    if importlib.util.find_spec("torch") is None:
        return False
    from manyhead.training.hardware import choose_hardware

    return choose_hardware(Training(), together=False).device.type != "cpu"
