"""Teacher and student: a model learns alone, is then taught, and the better of the two is kept.

The teacher is the mean answer, over several warps, of the student so far and of any stronger
network. So without one, the student learns to give under any warp what it gives on average.
"""

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import batched, chain
from typing import Any

import numpy as np

from manyhead.console import note, progress
from manyhead.data.scenes import Scene
from manyhead.data.unlabelled import Unlabelled
from manyhead.recipe import Recipe, Teacher, Training
from manyhead.report.history import History
from manyhead.report.teaching import Teaching
from manyhead.runtime.manifest import PRIMARY
from manyhead.runtime.predictor import Predictor
from manyhead.training.answering import tried
from manyhead.training.decoded import DecodedDataset, Guesses
from manyhead.training.gaps import Filled, Filler, has_gaps, weights_of
from manyhead.training.live import LiveGraph, Member
from manyhead.training.trainer import Trainer

STUDENT_VIEWS = 4
SAY_POWER = 2  # as in a mean that is weighed by inverse variances
LEAST_SHORTFALL = 1e-6
TEACHER, ALONE, TAUGHT = "teacher", "student alone", "student taught"


def members_of(student: Trainer[Any], strong: Trainer[Any] | None, views: int) -> list[Member]:
    """Those whose mean answer teaches. Each has the more say, the better it validated."""
    if not student.answers_for_crops:
        return []
    members, stronger = [], [(strong, views)] if strong else []
    for trainer, own in [*stronger, (student, STUDENT_VIEWS)]:
        network, history = trainer.networks[PRIMARY], trainer.histories[PRIMARY]
        deciding = {name: network.tasks[name] for name in network.deciding if name in history.tasks}
        shortfalls = history.shortfalls(deciding)[history.chosen]
        logs = np.log(shortfalls[np.isfinite(shortfalls)].clip(LEAST_SHORTFALL))
        say = np.exp(-SAY_POWER * logs.sum() / max(len(logs), 1))
        members.append(Member(LiveGraph(network, trainer.hardware), own, float(say)))
    return members


def _histories(trainer: Trainer[Any]) -> dict[str, History]:
    return {f"{trainer.role}: {name}": one for name, one in trainer.histories.items()}


class Course:
    """All that `train` does for a recipe with a teacher. `plain` has not been trained."""

    def __init__(self, plain: Trainer[Any], unlabelled: Unlabelled) -> None:
        self.plain, self.unlabelled = plain, unlabelled
        self.settings: Teacher = plain.recipe.teacher
        self.record = Teaching(like_held_out=unlabelled.like_held_out)
        fit = plain.decoded.splits["fit"]
        self.gaps = [row for row, image in enumerate(fit) if has_gaps(image, plain.recipe.tasks)]
        self.fills = bool(self.gaps or unlabelled.names)

    @property
    def obstacle(self) -> str | None:
        """Why no teacher is worth training."""
        dataset = self.plain.decoded.dataset
        main = (name for name, task in dataset.tasks.items() if task.role == "main")
        if not any(dataset.label_count(name, "val") for name in main):
            return "no validation data could show whether it helps"
        if not (self.fills or self.settings.lessons):
            return "no label is missing, and no unlabelled image is left"
        return None

    def run(self) -> Trainer[Any]:
        """The trainer of the model that is kept, with its stages saved."""
        settings, tasks = self.settings, self.plain.recipe.tasks
        strong = self._strong(own) if (own := settings.recipe(self.plain.recipe)) else None
        alone = student = self._student(ALONE, self.plain.decoded, settings.alone, 0)
        histories = (_histories(strong) if strong else {}) | _histories(alone)
        for number in range(1, settings.rounds + 1):
            decoded = self._labelled_by(student, strong if number == 1 else None)
            role = TAUGHT if settings.rounds == 1 else f"{TAUGHT} in round {number}"
            share = (1 - settings.alone) / settings.rounds
            student = self._student(role, decoded, share, number, student, strong)
            histories |= _histories(student)
        _, before = tried(ALONE, alone)
        _, after = tried(TAUGHT, student)
        helped = after.is_no_worse_than(before, tasks)
        self.record.trials += [before, after]
        self.record.kept = TAUGHT if helped else ALONE
        self._tell(helped)
        kept = student if helped else alone
        kept.choose()
        kept.recipe, kept.histories = self.plain.recipe, histories | _histories(kept)
        return kept

    def _new(self, recipe: Recipe, decoded: DecodedDataset, role: str) -> Trainer[Any]:
        plain = self.plain
        return type(plain)(
            recipe, decoded, plain.hardware, plain.work, exports=plain.exports, role=role
        )

    def _strong(self, recipe: Recipe) -> Trainer[Any]:
        dataset = self.plain.decoded.dataset
        splits = {name: dataset.splits[name] for name in ("fit", "val")}
        own = replace(dataset, tasks=recipe.tasks, splits=splits, problems=[])
        decoded = self.plain.decode(recipe, own, self.plain.work.parent)
        with closing(decoded.cache):
            (trainer := self._new(recipe, decoded, TEACHER)).train_stages()
        return trainer

    def _student(
        self,
        role: str,
        decoded: DecodedDataset,
        share: float,
        number: int,
        earlier: Trainer[Any] | None = None,
        strong: Trainer[Any] | None = None,
    ) -> Trainer[Any]:
        def shortened(training: Training) -> Training:
            return training.but(epochs=share * training.epochs, seed=training.seed + 1000 * number)

        trainer = self._new(self.plain.recipe.with_each_training(shortened), decoded, role)
        trainer.start, trainer.earlier = self.plain.start, earlier.networks if earlier else {}
        trainer.teacher = strong.networks[PRIMARY] if strong and self.settings.lessons else None
        settings, rows = self.settings, self.settings.rows * self.fills
        later = (1 - settings.alone) * (1 - number / settings.rounds) / share
        trainer.work_after = later if number else later * (1 + rows)
        trainer.train_stages()
        return trainer

    def _labelled_by(self, student: Trainer[Any], strong: Trainer[Any] | None) -> DecodedDataset:
        """The data set, with the teacher's labels in its gaps and on the unlabelled images."""
        decoded, fills = self.plain.decoded, self.fills
        members = members_of(student, strong, self.settings.views) if fills else []
        if not fills and strong is None:
            return decoded
        teacher, trial = tried(TEACHER, strong or student, members)
        self.record.trials = self.record.trials or [trial]  # later teachers are students
        dataset, images = decoded.dataset, list(decoded.splits["fit"])
        rows = {images[row].samples[0].image: row for row in self.gaps}
        samples = [sample for row in self.gaps for sample in images[row].samples]
        scenes = chain(dataset.scenes(samples) if samples else (), self.unlabelled.scenes())
        taught, uncertainties = list[Guesses](), []
        for scene, filled in self._filled(teacher, scenes):
            if not filled.uncertainties:
                continue
            image, row = decoded.put(filled.scene(scene)), rows.get(scene.samples[0].image)
            image.guesses = Guesses({}, filled.chances, unlabelled=row is None)
            images[slice(len(images), None) if row is None else slice(row, row + 1)] = [image]
            taught.append(image.guesses)
            uncertainties.append({n: float(np.mean(u)) for n, u in filled.uncertainties.items()})
        for guesses, weights in zip(taught, weights_of(uncertainties, dataset.tasks), strict=True):
            guesses.weights = weights
        self.record.labelled = len(taught)
        return decoded.fitting_on(images)

    def _filled(
        self, teacher: Predictor[Any], scenes: Iterable[Scene]
    ) -> Iterator[tuple[Scene, Filled]]:
        """A few at a time. Each process asks the teacher about its share of them."""
        hardware, filler = self.plain.hardware, Filler(teacher)
        with progress() as bar:
            total = len(self.gaps) + len(self.unlabelled.names)
            tracked = bar.track(scenes, total, description="The teacher labels")
            for some in batched(tracked, teacher.pictures_per_run * hardware.processes):  # noqa: B911
                own = filler.fill(some[hardware.share(len(some))])
                yield from zip(some, hardware.gathered(own), strict=True)

    def _tell(self, helped: bool) -> None:
        if self.plain.hardware.rank:
            return
        header, rows = self.record.table(self.plain.recipe.tasks)
        for name, _, *cells in rows:
            figures = (f"{key} {cell}" for key, cell in zip(header[2:], cells, strict=True))
            note(f"Validation of the {name}: {', '.join(figures)}")
        if not helped:
            note("Teaching did not help, so the student is kept as it was before")
