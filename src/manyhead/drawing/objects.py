"""Boxes in their classes' colours, and what became of each beside the labels."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from manyhead import geometry
from manyhead.drawing.colours import CONFUSED, FALSE, MISSED, RIGHT, SOFT, Colour
from manyhead.drawing.layer import Layer, Subject
from manyhead.drawing.panel import Panel
from manyhead.drawing.tags import MANY, Tag, place_tags
from manyhead.geometry import Array
from manyhead.tasks import CATEGORY, OUTLINE, Objects
from manyhead.tasks.objects import MATCHING_IOU
from manyhead.tasks.ranking import UNMATCHED, match

VERDICTS = {"right": RIGHT, "missed": MISSED, "false": FALSE, "confused": CONFUSED}
SMALL_BOX = 24  # thin lines; a box with a side under this many of them gets one
MOST_WITH_RADII = 5
CLASSES_WITH_ROOM = 12  # in the legend of a video


def _boxes(objects: Sequence[Subject]) -> Array:
    return np.array([one.box for one in objects], float).reshape(-1, 4)


def _is_doubtful(one: Subject) -> bool:
    return one.unfamiliar or any(answer.get("doubtful") for answer in one.answers.values())


def _colour(one: Subject) -> Colour:
    return SOFT if one.crowd else VERDICTS.get(one.verdict, one.colour)


def _heading(one: Subject, many: bool) -> str:
    """Among `many`, a crowd and the only class there is are left to the legend."""
    if one.crowd:
        return "" if many else "crowd"
    if one.verdict == "right":  # so that the mistakes stand out
        return ""
    words = [
        "" if one.track is None else f"#{one.track}",
        one.verdict if one.verdict in ("missed", "false") else "",
        one.name if CATEGORY in one.answers or one.verdict or not many else "",
        "" if one.score is None else f"{one.score:.2f}",
        "unfamiliar" if one.unfamiliar and not many else "?" * _is_doubtful(one),
    ]
    return " ".join(filter(None, words))


def draw(layer: Layer) -> None:
    if not (objects := [one for one in layer.subjects if one.box is not None]):
        return
    panel, boxes = layer.photo, _boxes(objects)
    sides = geometry.box_sides(placed := panel.window.place(boxes))
    for index in np.argsort(-sides.prod(1)).tolist():  # small ones lie on top
        one, box = objects[index], boxes[index]
        small = sides[index].min() < SMALL_BOX * panel.window.unit
        faint = one.crowd or one.from_points or one.verdict == "right"
        thin = faint or (not one.verdict and (small or OUTLINE in one.answers))
        dashed = one.crowd or one.from_points or one.verdict == "missed" or _is_doubtful(one)
        panel.box(box, _colour(one), 1 if thin else 2, dashed)
        if one.box_radius is not None and len(objects) <= MOST_WITH_RADII and not one.verdict:
            _draw_error_bars(panel, box, one.box_radius, one.colour)
    tags = [Tag(_heading(one, len(objects) >= MANY), _colour(one), one.details) for one in objects]
    place_tags(panel, placed, tags)


def _draw_error_bars(panel: Panel, box: Array, radii: Array, colour: Colour) -> None:
    """Across the middle of each side, as far as it may be off."""
    for side, radius in enumerate(np.broadcast_to(radii, 4)):
        ends = np.tile(geometry.box_centres(box), (2, 1))
        ends[:, side % 2] = box[side] - radius, box[side] + radius
        if np.isfinite(radius):
            panel.line(ends, colour)


def add_legend(layer: Layer, title: str, task: Objects) -> None:
    """It names the classes also where the tags find no room."""
    objects = [one for one in layer.subjects if one.box is not None]
    layer.photo  # noqa: B018  # it is shown also where nothing was found
    legend = layer.figure.legend(title, task.classes[:CLASSES_WITH_ROOM])
    kinds = Counter((one.name, one.colour) for one in objects if not one.crowd)
    for (name, colour), count in kinds.most_common():
        if layer.whole_result or name:
            legend[f"{count} {name or 'found'}" if layer.whole_result else name] = colour
    if layer.whole_result and not objects:
        legend["none found"] = None
    if any(one.crowd for one in objects):
        legend["dashed: a crowd, left out"] = SOFT
    if any(map(_is_doubtful, objects)):
        legend["dashed, ?: doubtful or unfamiliar"] = None


def judge(labels: Layer, answers: Layer, name: str, task: Objects) -> None:
    """Give each answered object its verdict, and add the missed ones.

    An answer that lies in a crowd counts neither way, and any class fits a label without one.
    """
    true = [one for one in labels.subjects if one.box is not None and not one.crowd]
    found = [one for one in answers.subjects if one.box is not None]
    crowds = _boxes([one for one in labels.subjects if one.crowd and one.box is not None])
    overlaps = geometry.iou(_boxes(found), _boxes(true))
    true_names, found_names = (
        np.array([one.answers.get(CATEGORY, {}).get("label", "") for one in some], str)
        for some in (true, found)
    )
    same_class = (found_names[:, None] == true_names) | (true_names == "")
    finds = match(overlaps * same_class, MATCHING_IOU)
    taken = np.isin(np.arange(len(true)), finds)
    mistakes = match(overlaps * (finds == UNMATCHED)[:, None] * ~taken, MATCHING_IOU)
    areas = geometry.box_sides(_boxes(found)).prod(1)
    excused = geometry.shared_area(_boxes(found), crowds).max(1, initial=0) >= MATCHING_IOU * areas
    for index, one in enumerate(found):
        if finds[index] != UNMATCHED:
            one.verdict = "right"
        elif mistakes[index] != UNMATCHED:
            one.verdict, one.name = "confused", f"{true_names[mistakes[index]]} as {one.name}"
        elif excused[index]:
            one.crowd = True
        else:
            one.verdict = "false"
    for index in np.setdiff1d(np.flatnonzero(~taken), mistakes).tolist():
        answers.subjects.append(
            Subject({}, true[index].box, name=true_names[index], verdict="missed")
        )
    counts = Counter(one.verdict for one in answers.subjects)
    answers.figure.legend("answers").update(
        {f"{counts[verdict]} {verdict}": colour for verdict, colour in VERDICTS.items()}
    )
