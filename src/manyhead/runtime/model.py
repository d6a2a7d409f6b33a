"""The model that users load."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from manyhead import geometry
from manyhead.console import note
from manyhead.data.images import ImageLike, Picture, read_picture
from manyhead.data.scenes import Scene
from manyhead.errors import InputError, suggestion
from manyhead.geometry import Array
from manyhead.paths import PathLike
from manyhead.registry import part_of
from manyhead.runtime.aligning import upright_region
from manyhead.runtime.interest import masked, summed_uncertainty
from manyhead.runtime.manifest import model_folder, read_manifest
from manyhead.runtime.predictor import Options, Pair, Prediction, Predictor
from manyhead.runtime.result import ObjectAnswer, Result
from manyhead.tasks import FAMILIARITY, OBJECTS, Answer, Calibration, Estimate, Estimates, Task
from manyhead.tasks.boxes import Instances
from manyhead.tasks.drift import as_column
from manyhead.tasks.objects import Ranked

CANNOT_TELL = "This model cannot tell which inputs are unfamiliar: its folder is of format 1."


class Model:
    """A trained model. One instance can be used from several threads.

    Args:
        model: A model folder, or `faces`.
        threads: For each prediction; all cores by default.
        level: How often radii and intervals hold the truth, from 0.5 to 0.99.
        threshold: The least score of an object; by default the one chosen in training.
        thorough: Search for objects at more sizes, and read each proposal twice.
        keep: Mark answers as `doubtful`, so that about this share are not.
        max_error: Mark answers as `doubtful`, so that the others have at most this mean error.
            By task, in the units of its error.
    """

    def __init__(
        self,
        model: PathLike,
        *,
        threads: int | None = None,
        level: float | None = None,
        threshold: float | None = None,
        thorough: bool = False,
        keep: float | None = None,
        max_error: Mapping[str, float] | None = None,
    ) -> None:
        for option, value, low, high in (
            ("level", level, 0.5, 0.99),
            ("threshold", threshold, 0.001, 1),
            ("keep", keep, 0.01, 1),
        ):
            if value is not None and not low <= value <= high:
                raise InputError(f"{option}: expected {low} to {high}, found {value}")
        self.folder = model_folder(model)
        self.manifest = manifest = read_manifest(self.folder)
        kind: type[Predictor[Any]] = part_of(manifest.pipeline, "predict").PREDICTOR
        self.predictor = kind(self.folder, manifest, Options(threads, threshold, thorough))
        self.tasks: dict[str, Task] = {n: task for n, task in manifest.tasks.items() if task.answer}
        self.calibration = {
            name: manifest.calibration.get(name, Calibration()).but(level=level or manifest.level)
            for name in self.tasks
        }
        for name, task in self.tasks.items():
            if task.tuned and threshold is not None:
                self.calibration[name] = self.calibration[name].but(
                    threshold=threshold, thresholds=()
                )
        self.predictor.calibration = self.calibration
        self._with_error_bars = [name for name, task in self.tasks.items() if task.widens]
        self._most_uncertainty = self._uncertainty_limits(keep, max_error or {})

    @property
    def pictures_per_run(self) -> int:
        """How many pictures `answer_all` takes through the network at once."""
        return self.predictor.pictures_per_run

    def _uncertainty_limits(
        self, keep: float | None, max_error: Mapping[str, float]
    ) -> dict[str, float]:
        names = [name for name, task in self.tasks.items() if not isinstance(task, Ranked)]
        limits = {n: self.calibration[n].uncertainty_keeping(keep) for n in names} if keep else {}
        for name, error in max_error.items():
            if name not in names:
                raise InputError(f"max_error: no task {name!r}; {suggestion(name, names)}")
            if caveat := self.calibration[name].caveat_for(error):
                note(f"max_error: {name}: {caveat}")
            limits[name] = min(
                self.calibration[name].uncertainty_within(error), limits.get(name, np.inf)
            )
        return limits

    @overload
    def predict(self, image: ImageLike, boxes: ArrayLike | None = None) -> Result: ...

    @overload
    def predict(self, image: list[ImageLike] | tuple[ImageLike, ...]) -> list[Result]: ...

    def predict(self, image: Any, boxes: ArrayLike | None = None) -> Result | list[Result]:
        """Answer every task for an image, or for each of a list.

        An image is a path, a file's bytes, an open file, a PIL image or an array (RGB uint8 for
        photos). With `boxes`, rows of x0, y0, x1, y1, each box is answered as an object.
        """
        if isinstance(image, list | tuple):
            if boxes is not None:
                raise InputError("boxes: they belong to one image, but a list was given")
            results, count = list[Result](), self.pictures_per_run
            for start in range(0, len(image), count):
                some = image[start : start + count]
                results += self.answer_all([read_picture(one, self.manifest.input) for one in some])
            return results
        picture = read_picture(image, self.manifest.input)
        return self.answer(picture, None if boxes is None else self._checked(boxes, picture))

    def align(self, result: Result, side: int = 112, task: str | None = None) -> list[Array]:
        """An upright square crop of each object, by the points of `task` or of the first one."""
        shapes = {name: shape for name, shape in self.manifest.shapes.items() if name in self.tasks}
        if (task := task or next(iter(shapes), "")) not in shapes:
            raise InputError(
                f"align: expected a task of points among {list(shapes)}, found {task!r}"
            )
        pyramid = geometry.Pyramid(result.picture.planes[0])
        return [
            pyramid.crop(
                upright_region(one.points(task).xy, np.array(shapes[task]), side)[None],
                (side, side),
            )[0]
            for one in (result, *result.objects)
            if task in one
        ]

    def _checked(self, given: ArrayLike, picture: Picture) -> Array:
        if any(task.dense for task in self.tasks.values()):
            raise InputError("boxes: a model with per-pixel tasks answers whole images only")
        boxes = np.atleast_2d(np.asarray(given, float)) if np.size(given) else np.empty((0, 4))
        if boxes.shape[1:] != (4,) or not np.isfinite(boxes).all():
            raise InputError(f"boxes: expected rows of 4 finite numbers, found shape {boxes.shape}")
        if not geometry.shared_area(boxes, picture.box[None]).all():
            raise InputError("boxes: expected x0 < x1 and y0 < y1, at least partly in the image")
        return boxes

    def answer(self, picture: Picture, boxes: Array | None = None) -> Result:
        return self._result(picture, self.predictor.predict(picture, boxes), boxes is not None)

    def pairs(self, scene: Scene) -> Iterator[Pair]:
        """The model's estimates beside the scene's labels."""
        self.check_slices(scene.picture)
        return map(self.widened_pair, self.predictor.pairs(scene, self.calibration))

    def widened_pair(self, pair: Pair) -> Pair:
        """With its mark, and its error bars as wide as its distance makes them."""
        familiarity = self.manifest.familiarity
        if familiarity is None or not pair.distances:
            return pair
        pair = pair._replace(unfamiliar=bool(familiarity.marks(distance := pair.distance)))
        if pair.estimate is None:
            return pair
        return pair._replace(estimate=self._widened_one(pair.name, pair.estimate, distance))

    def widened(self, estimates: Estimates) -> Estimates:
        """Those of one image or object, with error bars as wide as its distance makes them."""
        if FAMILIARITY not in estimates:
            return estimates
        distance = estimates[FAMILIARITY]["distance"]
        return estimates | {
            name: self._widened_one(name, estimates[name], distance)
            for name in self._with_error_bars
            if name in estimates
        }

    def _widened_one(self, name: str, estimate: Estimate, distance: Array) -> Estimate:
        widening = self.calibration[name].widening
        if widening is None or (familiarity := self.manifest.familiarity) is None:
            return estimate
        return self.tasks[name].widened(estimate, *widening.at(distance, familiarity))

    def _mark(self, estimates: Estimates) -> bool | None:
        if FAMILIARITY not in estimates or self.manifest.familiarity is None:
            return None
        return bool(self.manifest.familiarity.marks(estimates[FAMILIARITY]["distance"]))

    def answer_all(self, pictures: Sequence[Picture]) -> Iterator[Result]:
        """Quicker than one by one, for up to `pictures_per_run`."""
        return map(self._result, pictures, self.predictor.predict_all(pictures), strict=True)

    def _result(
        self, picture: Picture, predictions: Iterable[Prediction], given: bool = False
    ) -> Result:
        """`given`: whether the objects' boxes were."""
        result = Result(picture, self.tasks, {})
        self.check_slices(picture)
        sums: dict[str, Array] = defaultdict(lambda: np.zeros(2))
        for prediction in predictions:
            if prediction.instances is not None:
                result.found = self._objects(prediction.instances, given)
            estimates = self.widened(prediction.tasks)
            result.answers |= self._answers(estimates)
            result.unfamiliar = None if given else self._mark(estimates)
            for name in (name for name, t in self.tasks.items() if t.dense and name in estimates):
                if (inside := prediction.inside) is not None:
                    fill = self.predictor.outside.get(name)
                    result.answers[name] = masked(result.answers[name], inside, fill)
                _store_plane(result, name, prediction.plane)
                if name in self._most_uncertainty:
                    task, estimate = self.tasks[name], estimates[name]
                    sums[name] += summed_uncertainty(task, estimate, self.calibration[name], inside)
        for name, (total, pixels) in sums.items():
            sure = pixels > 0 and total / pixels <= self._most_uncertainty[name]
            result.answers[name].doubtful = not sure
        return result

    def check_slices(self, picture: Picture) -> None:
        """One answer for several slices is a mixture, unless the model was trained to give it."""
        if len(picture.planes) == 1 or self.manifest.stacks:
            return
        if whole := [name for name, task in self.tasks.items() if not task.dense]:
            raise InputError(
                f"{picture.name or 'image'}: found a stack of {len(picture.planes)}, but the model "
                f"learned {whole[0]!r} from single images; give each by itself, or as a list"
            )

    def _objects(self, found: Instances, given: bool) -> list[ObjectAnswer]:
        """Those that reach their threshold, or all that were given."""
        calibration = Calibration() if given else self.calibration[OBJECTS]
        if not (reported := calibration.reports(found.scores, found.classes)).all():
            found = found[np.flatnonzero(reported)]
        scores = calibration.probabilities(found.scores).tolist()
        objects = [
            ObjectAnswer(box, score, self._answers(self.widened(own)), unfamiliar=self._mark(own))
            for box, score, own in zip(found.boxes, scores, found.tasks, strict=True)
        ]
        if objects and found.deviations is not None and calibration.factor is not None:
            distances = [own[FAMILIARITY]["distance"] for own in found.tasks if FAMILIARITY in own]
            batch = {FAMILIARITY: {"distance": np.array(distances)}} if distances else {}
            for one, radius in zip(objects, self.box_radius(found.deviations, batch), strict=True):
                one.box_radius = radius
        return objects

    def box_radius(self, deviations: Array, estimates: Estimates) -> Array:
        """From the (..., 4) deviations of objects' sides, and their own estimates."""
        radius: Array = self.calibration[OBJECTS].factor * deviations
        widening = self.widened(estimates | {OBJECTS: {}})[OBJECTS].get("widening")
        return radius if widening is None else radius * as_column(widening)

    def _uncertainty(self, name: str, estimates: Estimates) -> float:
        return self.tasks[name].uncertainty(estimates[name], self.calibration[name])

    def _answers(self, estimates: Estimates) -> dict[str, Answer]:
        answers = {}
        for name, task in self.tasks.items():
            if name in estimates:
                answers[name] = answer = task.to_answer(estimates[name], self.calibration[name])
                if name in self._most_uncertainty and not task.dense:
                    limit = self._most_uncertainty[name]
                    answer.doubtful = not self._uncertainty(name, estimates) <= limit
        return {name: self.tasks[name].beside(one, answers) for name, one in answers.items()}


def _store_plane(result: Result, name: str, plane: int) -> None:
    """Volumes are filled slice by slice, so that only the finished maps are ever whole."""
    maps = result.maps.setdefault(name, {})
    for key, value in result.answers[name].items():
        if isinstance(value, np.ndarray):
            if key not in maps:
                maps[key] = np.empty((len(result.picture.planes), *value.shape), value.dtype)
            maps[key][plane] = value


load = Model
