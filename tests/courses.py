"""Running a teacher and its student without exporting either."""

from contextlib import contextmanager
from pathlib import Path

from manyhead.data.dataset import open_dataset
from manyhead.data.unlabelled import Unlabelled, list_unlabelled
from manyhead.training.hardware import choose_hardware
from manyhead.training.teaching import Course
from manyhead.training.trainer import trainer_for


@contextmanager
def course_of(recipe, folder, dataset=None):
    dataset, kind = dataset or open_dataset(recipe, Path()), trainer_for(recipe.pipeline)
    folder.mkdir(exist_ok=True)
    decoded = kind.decode(recipe, dataset, folder)
    labelled = [sample for split in dataset.splits.values() for sample in split]
    listed = list_unlabelled(recipe.teacher.unlabelled, Path(), recipe.input, labelled)
    unlabelled = Unlabelled(listed, recipe.teacher.most, dataset, decoded.cache)
    hardware = choose_hardware(recipe.training)
    try:
        yield Course(kind(recipe, decoded, hardware, folder / "work", exports=False), unlabelled)
    finally:
        decoded.cache.close()
